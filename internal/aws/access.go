package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/windlass-cd/windlass/internal/aws/incluster"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

// A connection is a client of the cluster that was last seen at an address.
type connection struct {
	address string
	client  *incluster.Client
}

func (s *scope) cluster(ctx context.Context, name string) (*incluster.Client, error) {
	config, err := s.restConfig(ctx, name)
	if err != nil {
		return nil, err
	}
	address := config.Host + string(config.CAData)
	if known, ok := s.clusters.get(name); ok && known.address == address {
		return known.client, nil
	}
	client, err := incluster.New(config)
	if err != nil {
		return nil, err
	}
	s.clusters.set(name, &connection{address, client})
	return client, nil
}

func (s *scope) nodes(ctx context.Context, name string) (*incluster.Client, []incluster.Node, error) {
	api, err := s.cluster(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := shared(ctx, s, "nodes of "+name, func() ([]incluster.Node, error) { return api.Nodes(ctx) })
	return api, nodes, err
}

func (s *scope) restConfig(ctx context.Context, name string) (*rest.Config, error) {
	found, err := runningCluster(ctx, s, name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, resource.ErrNotYet
	}
	authority, err := base64.StdEncoding.DecodeString(val(val(found.CertificateAuthority).Data))
	if err != nil || len(authority) == 0 || val(found.Endpoint) == "" {
		return nil, resource.Transient(errors.New("EKS has not published its endpoint and certificate authority"))
	}
	tokens := &tokens{session: s.session, cluster: name}
	return &rest.Config{
		Host: *found.Endpoint, TLSClientConfig: rest.TLSClientConfig{CAData: authority}, QPS: -1,
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return signer{tokens, next} },
	}, nil
}

// within runs use in the scope of a cluster's control plane.
func (p *Provider) within(ctx context.Context, target resource.EKS, use func(*scope) error) error {
	id := resource.ID{Provider: resource.AWS, Scope: target.Account + ":" + target.Region, Kind: spec.KindControlPlane, Name: target.Name}
	session, err := p.session(ctx, placeOf(id, target.RoleARN))
	if err == nil {
		err = use(&scope{session, p.batch(), id})
	}
	return p.explain(&resource.Resource{ID: id}, err)
}

// RESTConfig returns a configuration for an EKS cluster whose tokens renew
// themselves, or resource.ErrNotYet while there is no such cluster.
func (p *Provider) RESTConfig(ctx context.Context, target resource.Target) (config *rest.Config, err error) {
	err = p.within(ctx, target.EKS, func(s *scope) (err error) {
		config, err = s.restConfig(ctx, target.EKS.Name)
		return err
	})
	return config, err
}

// Token returns a bearer token for a cluster, and when to stop using it.
func (p *Provider) Token(ctx context.Context, target resource.EKS) (token string, expiry time.Time, err error) {
	err = p.within(ctx, target, func(s *scope) (err error) {
		token, expiry, err = s.presign(ctx, target.Name)
		return err
	})
	return token, expiry, err
}

// Kubeconfig returns a kubeconfig that holds no credential: it runs command,
// which must print an ExecCredential of client.authentication.k8s.io/v1.
func (p *Provider) Kubeconfig(ctx context.Context, target resource.Target, command string, args ...string) ([]byte, error) {
	config, err := p.RESTConfig(ctx, target)
	if err != nil {
		return nil, err
	}
	name := target.EKS.Name
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: command, Args: args, InteractiveMode: clientcmdapi.NeverExecInteractiveMode}}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

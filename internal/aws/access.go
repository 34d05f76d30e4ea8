package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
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

// presign makes a token, which is a request to STS that EKS sends for us. It is
// good for 15 minutes, or until the credentials that signed it expire.
func (s *session) presign(ctx context.Context, cluster string) (string, time.Time, error) {
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", time.Time{}, fmt.Errorf("getting AWS credentials: %w", err)
	}
	expiry := time.Now().Add(14 * time.Minute)
	if credentials.CanExpire && credentials.Expires.Before(expiry) {
		expiry = credentials.Expires
	}
	request, err := sts.NewPresignClient(s.sts()).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}, sts.WithPresignClientFromClientOptions(
		sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))))
	if err != nil {
		return "", time.Time{}, err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), expiry, nil
}

// tokens holds a cluster's current token.
type tokens struct {
	session *session
	cluster string

	mu     sync.Mutex
	token  string
	expiry time.Time
}

// get returns a token that is good for at least a minute.
func (t *tokens) get(ctx context.Context) (token string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	if time.Now().Round(0).Add(time.Minute).After(t.expiry) {
		t.token, t.expiry, err = t.session.presign(ctx, t.cluster)
	}
	return t.token, err
}

func (t *tokens) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expiry = time.Time{}
}

type signer struct {
	tokens *tokens
	next   http.RoundTripper
}

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := s.tokens.get(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := s.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		s.tokens.drop()
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections below.
func (s signer) WrappedRoundTripper() http.RoundTripper { return s.next }

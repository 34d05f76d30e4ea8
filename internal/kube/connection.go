package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// connectTimeout bounds finding out which cluster an address leads to.
	connectTimeout = 10 * time.Second
	// maxWarnings bounds the server's warnings on one step.
	maxWarnings = 20
)

// request is one call to the API server. Objects stay JSON from end to end.
type request struct {
	// method is GET if it is empty.
	method              string
	to                  address
	query               url.Values
	contentType, accept string
	body                []byte
}

// connection is one server address with one credential.
type connection struct {
	name, host string
	config     *rest.Config
	client     *rest.RESTClient
	sockets    *connrotation.Dialer
	// failures counts lost requests and closed sockets. After one, another
	// cluster may be answering at the address.
	failures atomic.Int64
	// answered is when a request last succeeded.
	answered atomic.Pointer[time.Time]
}

func newConnection(name string, config *rest.Config, count func(cluster, verb string, code int)) (*connection, error) {
	config = rest.CopyConfig(config)
	c := &connection{name: name, config: config}
	config.UserAgent, config.Timeout = cmp.Or(config.UserAgent, "windlass"), 0
	config.QPS, config.RateLimiter, config.WarningHandlerWithContext = -1, nil, rest.NoWarnings{}
	config.ContentConfig = rest.ContentConfig{ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: scheme.Codecs.WithoutConversion()}
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: connectTimeout, KeepAlive: 15 * time.Second}).DialContext
	}
	c.sockets = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		return countedSocket{socket, &c.failures}, err
	})
	config.Dial = c.sockets.DialContext
	var err error
	if c.client, err = rest.UnversionedRESTClientFor(config); err != nil {
		return nil, fmt.Errorf("cluster %s: %w", name, err)
	}
	c.host = c.client.Get().URL().Host
	// A redirect would carry the credential to wherever it points.
	c.client.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.client.Client.Transport = c.metered(c.client.Client.Transport, count)
	return c, nil
}

// countedSocket records a loss of contact even when no request is under way.
type countedSocket struct {
	net.Conn
	failures *atomic.Int64
}

func (s countedSocket) Close() error {
	s.failures.Add(1)
	return s.Conn.Close()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return r(req) }

func (c *connection) metered(next http.RoundTripper, count func(cluster, verb string, code int)) roundTripper {
	return func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		verb, code := req.Method, 0
		if err == nil {
			code = resp.StatusCode
		}
		if code/100 == 2 {
			c.answered.Store(new(time.Now()))
		}
		if verb == http.MethodGet && req.URL.Query().Has("watch") {
			verb = "WATCH"
		}
		if count != nil {
			count(c.name, verb, code)
		}
		return resp, err
	}
}

// close ends every request and watch in flight. A later request dials again.
func (c *connection) close() { c.sockets.CloseAll() }

// build returns a request that client-go sends only once. Its own retries would
// check neither the lease nor which cluster answers.
func (c *connection) build(r request) *rest.Request {
	req := c.client.Verb(cmp.Or(r.method, http.MethodGet)).MaxRetries(0).AbsPath(r.to.prefix()).
		NamespaceIfScoped(r.to.namespace, r.to.namespaced && r.to.namespace != "").Resource(r.to.plural).
		SetHeader("Accept", cmp.Or(r.accept, runtime.ContentTypeJSON))
	if r.to.name != "" {
		req.Name(r.to.name)
	}
	if r.to.as != "" {
		req.SetHeader("Impersonate-User", r.to.as)
	}
	if r.body != nil {
		req.SetHeader("Content-Type", cmp.Or(r.contentType, runtime.ContentTypeJSON)).Body(r.body)
	}
	for name := range r.query {
		req.Param(name, r.query.Get(name))
	}
	return req
}

// do returns the body of a successful reply. A refusal is a *StatusError.
func (c *connection) do(ctx context.Context, r request) ([]byte, error) {
	req := c.build(r)
	if err := req.Error(); err != nil {
		return nil, err
	}
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, c.failed(ctx, err)
	}
	for _, warning := range result.Warnings() {
		if all := r.to.warnings; all != nil && len(*all) < maxWarnings && !slices.Contains(*all, warning.Text) {
			*all = append(*all, warning.Text)
		}
	}
	return result.Raw()
}

// failed passes a refusal on, and makes any other error a transient one that names the cluster.
func (c *connection) failed(ctx context.Context, err error) error {
	status, refused := statusOf(err)
	switch {
	case err == nil, refused && status.Code != http.StatusUnauthorized:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	}
	c.failures.Add(1)
	var dial *net.OpError
	var call *url.Error
	switch {
	case refused:
		return resource.Transient(fmt.Errorf("cluster %s at %s refused the credentials (401 Unauthorized): check the token or certificate", c.name, c.host))
	case ctx.Err() != nil:
		err = errors.New("no answer in time")
	case errors.As(err, &dial):
		err = dial.Err
	case errors.As(err, &call):
		err = call.Err
	}
	return resource.Transient(fmt.Errorf("cluster %s is unreachable at %s: %w", c.name, c.host, err))
}

// get reads one object without checking which cluster answers.
func (c *connection) get(ctx context.Context, a address) (body []byte, err error) {
	err = retryRead(ctx, func() error {
		body, err = c.do(ctx, request{to: a})
		return err
	})
	return body, err
}

// identify returns the UID of the kube-system namespace.
func (c *connection) identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	body, err := c.get(ctx, builtin("v1", "namespaces", key{name: metav1.NamespaceSystem}))
	switch status, refused := statusOf(err); {
	case apierrors.IsForbidden(err):
		return "", resource.Transient(fmt.Errorf("cluster %s does not let these credentials read the namespace kube-system, which identifies it: %s", c.name, status.Message))
	case refused:
		return "", resource.Transient(fmt.Errorf("cluster %s at %s is not ready: %s", c.name, c.host, status.Message))
	case err != nil:
		return "", resource.Transient(err)
	}
	var namespace metav1.PartialObjectMetadata
	if json.Unmarshal(body, &namespace) != nil || namespace.UID == "" {
		return "", resource.Transient(fmt.Errorf("cluster %s: %s is not a Kubernetes API server", c.name, c.host))
	}
	return string(namespace.UID), nil
}

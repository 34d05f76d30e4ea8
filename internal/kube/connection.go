package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// connectTimeout bounds finding out which cluster an address leads to.
	connectTimeout = 10 * time.Second
	// requestTimeout is above the 30 seconds that a webhook may take.
	requestTimeout = 45 * time.Second
	// throttledRetries is how often a request waits out a Retry-After itself.
	throttledRetries = 4
	maxRetryAfter    = 30 * time.Second
)

// request is one call to the API server. Objects stay JSON from end to end,
// which the typed and dynamic clients do not offer.
type request struct {
	method, path        string
	query               url.Values
	contentType, accept string
	body                []byte
	// as is the user to impersonate.
	as string
}

// connection is one address with one credential.
type connection struct {
	name   string
	base   *url.URL
	client *http.Client
	count  func(cluster, verb string, code int)
	// doubts counts losses of contact. After one, another cluster may be
	// answering at the address.
	doubts atomic.Int64
}

func newConnection(name string, config *rest.Config, count func(string, string, int)) (*connection, error) {
	c := &connection{name: name, count: count}
	config = rest.CopyConfig(config)
	config.Timeout = 0
	if config.UserAgent == "" {
		config.UserAgent = "windlass"
	}
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: connectTimeout, KeepAlive: 15 * time.Second}).DialContext
	}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedSocket{socket, &c.doubts}, nil
	}
	var err error
	if c.base, _, err = rest.DefaultServerUrlFor(config); err == nil {
		c.client, err = rest.HTTPClientFor(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", name, err)
	}
	// A redirect would carry the credential to wherever it points.
	c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// watchedSocket notices a loss of contact even when no request is under way.
type watchedSocket struct {
	net.Conn
	doubts *atomic.Int64
}

func (s watchedSocket) Close() error {
	s.doubts.Add(1)
	return s.Conn.Close()
}

func (c *connection) close() { utilnet.CloseIdleConnectionsFor(c.client.Transport) }

// insist repeats a read on which the whole cluster is judged, so that one bad
// answer neither keeps an agent from starting nor blocks every unit.
func insist(ctx context.Context, read func() error) error {
	const retries = 6
	for try := 0; ; try++ {
		if err := read(); try == retries || !hiccup(err) || resource.Sleep(ctx, resource.Backoff(try, 400*time.Millisecond)) != nil {
			return err
		}
	}
}

// hiccup tells a server that stumbled from one that is not there or says no.
func hiccup(err error) bool {
	if status, ok := statusOf(err); ok {
		return status.Code >= http.StatusInternalServerError || status.Code == http.StatusTooManyRequests
	}
	return resource.IsTransient(err) && !utilnet.IsConnectionRefused(err)
}

// identify returns the UID of the kube-system namespace.
func (c *connection) identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var body []byte
	err := insist(ctx, func() (err error) {
		body, err = c.do(ctx, request{method: http.MethodGet, path: "/api/v1/namespaces/kube-system"})
		return err
	})
	var status *apierrors.StatusError
	switch {
	case apierrors.IsForbidden(err):
		return "", resource.Transient(fmt.Errorf("cluster %s does not let these credentials read the namespace kube-system, which identifies it: %v", c.name, err)) //nolint:errorlint // not a refusal of the caller's object
	case errors.As(err, &status):
		return "", resource.Transient(fmt.Errorf("cluster %s at %s is not ready: %s", c.name, c.base.Host, status.ErrStatus.Message))
	case err != nil:
		return "", resource.Transient(err)
	}
	var namespace metav1.PartialObjectMetadata
	if json.Unmarshal(body, &namespace) != nil || namespace.UID == "" {
		return "", resource.Transient(fmt.Errorf("cluster %s: %s is not a Kubernetes API server", c.name, c.base.Host))
	}
	return string(namespace.UID), nil
}

// do returns the body of a successful reply, waiting as the server asks.
func (c *connection) do(ctx context.Context, r request) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		body, err := c.once(ctx, r)
		seconds, asked := apierrors.SuggestsClientDelay(err)
		if !asked || attempt == throttledRetries || resource.Sleep(ctx, min(time.Duration(seconds)*time.Second, maxRetryAfter)) != nil {
			return body, err
		}
	}
}

func (c *connection) once(parent context.Context, r request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	stream, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	body, err := io.ReadAll(stream)
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	return body, nil
}

// open sends a request. A reply other than success is a *StatusError.
func (c *connection) open(ctx context.Context, r request) (io.ReadCloser, error) {
	address := strings.TrimSuffix(c.base.String(), "/") + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	for name, value := range map[string]string{"Accept": r.accept, "Content-Type": r.contentType, "Impersonate-User": r.as} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	resp, err := c.client.Do(req)
	if err != nil {
		c.record(r, 0)
		return nil, c.lost(ctx, err)
	}
	c.record(r, resp.StatusCode)
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized {
		c.doubts.Add(1)
		return nil, resource.Transient(fmt.Errorf("cluster %s at %s refused the credentials (401 Unauthorized): check the token or certificate", c.name, c.base.Host))
	}
	return nil, refusal(resp)
}

func (c *connection) record(r request, code int) {
	if c.count == nil {
		return
	}
	verb := r.method
	if r.query.Has("watch") {
		verb = "WATCH"
	}
	c.count(c.name, verb, code)
}

func (c *connection) lost(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	c.doubts.Add(1)
	var dial *net.OpError
	var call *url.Error
	switch {
	case ctx.Err() != nil:
		err = errors.New("no answer in time")
	case errors.As(err, &dial):
		err = dial.Err
	case errors.As(err, &call):
		err = call.Err
	}
	return resource.Transient(fmt.Errorf("cluster %s is unreachable at %s: %w", c.name, c.base.Host, err))
}

func refusal(resp *http.Response) error {
	var status metav1.Status
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<20)) // the code says enough by itself
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Message: "the server answered " + resp.Status}
	}
	status.Code = int32(resp.StatusCode)
	if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= http.StatusInternalServerError {
		if seconds, err := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32); err == nil {
			if status.Details == nil {
				status.Details = &metav1.StatusDetails{}
			}
			status.Details.RetryAfterSeconds = int32(seconds)
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

package sandbox

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// A Proxy stands in front of the API server, records requests and injects
// faults. It passes on each client's own bearer token.
type Proxy struct {
	cluster    *Cluster
	port       int
	kubeconfig string
	upstream   *http.Transport
	serving    sync.WaitGroup

	mu       sync.Mutex
	server   *http.Server
	requests []*Request
	rules    []*rule
	watches  map[*watchBody]struct{}
}

// Proxy starts a new proxy, which runs until its Close or the cluster's Stop.
func (c *Cluster) Proxy() (*Proxy, error) {
	port, err := programs.FreePort()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.credentials.certPEM)
	p := &Proxy{
		cluster:  c,
		port:     port,
		upstream: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true},
		watches:  map[*watchBody]struct{}{},
	}
	if p.kubeconfig, err = c.KubeconfigFor(p.Config()); err != nil {
		return nil, err
	}
	if err := p.Resume(); err != nil {
		return nil, err
	}
	c.onStop(p.Close)
	return p, nil
}

// Config returns a new administrator's configuration that uses the proxy.
func (p *Proxy) Config() *rest.Config {
	config := p.cluster.Config()
	config.Host = "https://" + programs.Address(p.port)
	return config
}

// Kubeconfig returns the path of an administrator's kubeconfig that uses the
// proxy. For another identity, change Config and call Cluster.KubeconfigFor.
func (p *Proxy) Kubeconfig() string { return p.kubeconfig }

// Refuse cuts every connection and refuses new ones until Resume.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	server := p.server
	p.server = nil
	p.mu.Unlock()
	if server != nil {
		server.Close()
		p.serving.Wait()
	}
}

// Resume accepts connections again, at the same address.
func (p *Proxy) Resume() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		return nil
	}
	cert, err := tls.X509KeyPair(p.cluster.credentials.certPEM, p.cluster.credentials.keyPEM)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", programs.Address(p.port))
	// A child that was forked while the port was last open holds it until its exec.
	for try := 0; err != nil && try < 50; try++ {
		time.Sleep(100 * time.Millisecond)
		listener, err = net.Listen("tcp", programs.Address(p.port))
	}
	if err != nil {
		return err
	}
	target := &url.URL{Scheme: "https", Host: programs.Address(p.cluster.port)}
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}},
		ErrorLog:  quiet,
		Handler: &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport: Send(p.exchange),
			ErrorLog:  quiet,
			// The client sees a broken stream, as from a network, not a 502.
			ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		},
	}
	p.server = server
	p.serving.Go(func() { _ = server.ServeTLS(listener, "", "") })
	return nil
}

// Close stops the proxy. What it recorded can still be read.
func (p *Proxy) Close() {
	p.Refuse()
	p.upstream.CloseIdleConnections()
}

// Requests returns the requests since the start or the last Reset, in the
// order in which they arrived.
func (p *Proxy) Requests() []Request { return p.Matching(Any) }

// Writes returns the Requests for which IsWrite holds, whatever their status.
func (p *Proxy) Writes() []Request { return p.Matching(Request.IsWrite) }

// Matching returns the Requests that match.
func (p *Proxy) Matching(match Match) []Request {
	p.mu.Lock()
	var requests []Request
	for _, request := range p.requests {
		requests = append(requests, *request)
	}
	p.mu.Unlock()
	return slices.DeleteFunc(requests, func(r Request) bool { return !match(r) })
}

// Reset forgets the recorded requests. Faults stay.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Send is the rest of a request's way to the API server.
type Send func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (s Send) RoundTrip(req *http.Request) (*http.Response, error) { return s(req) }

func (p *Proxy) exchange(req *http.Request) (*http.Response, error) {
	request, err := describe(req)
	if err != nil {
		return nil, err
	}
	record := new(request)
	p.mu.Lock()
	p.requests = append(p.requests, record)
	rules := slices.Clone(p.rules)
	p.mu.Unlock()

	// Every stage records its outcome, so that the API server's own status is
	// known even if a fault then drops the reply.
	recorded := func(stage Send) Send {
		return func(req *http.Request) (*http.Response, error) {
			resp, err := stage(req)
			p.mu.Lock()
			defer p.mu.Unlock()
			if record.Dropped = err != nil; err == nil {
				record.Status = resp.StatusCode
			}
			return resp, err
		}
	}
	chain := recorded(p.upstream.RoundTrip)
	if request.Verb == "watch" {
		chain = recorded(p.watch)
	}
	var faults []Fault
	for _, rule := range rules {
		if rule.match(request) {
			faults = append(faults, rule.faults...)
		}
	}
	for _, fault := range slices.Backward(faults) {
		next := chain
		chain = recorded(func(req *http.Request) (*http.Response, error) { return fault(req, next) })
	}
	return chain(req)
}

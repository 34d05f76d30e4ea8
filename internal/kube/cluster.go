package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// maxRequests bounds the requests in flight to one cluster, watches aside.
	maxRequests = 64
	minPause    = 100 * time.Millisecond
	maxPause    = 5 * time.Second
)

var errOtherCluster = errors.New("now leads to another cluster")

// Cluster is one API server, known by the UID of its kube-system namespace.
type Cluster struct {
	fleet     *Fleet
	scope     string
	slots     chan struct{}
	discovery discovery
	readings  readings

	mu      sync.Mutex
	targets []resource.Target
	conn    *connection
	// cleared is the connection's count of doubts when its identity was checked.
	cleared int64
	// checking is closed when the first check after a loss of contact ends.
	checking chan struct{}
	// down is why that check failed. It is then repeated in the background.
	down    error
	watches map[schema.GroupVersionKind]*watch
}

func newCluster(fleet *Fleet, scope string, conn *connection) *Cluster {
	return &Cluster{
		fleet: fleet, scope: scope, conn: conn,
		slots:     make(chan struct{}, maxRequests),
		discovery: discovery{turn: newTurn()},
		readings:  readings{latest: map[readingKey]map[string]*reading{}},
		watches:   map[schema.GroupVersionKind]*watch{},
	}
}

// Scope is the cluster's identity.
func (c *Cluster) Scope() string { return c.scope }

// alias records another way to the cluster, whose connection was just checked.
func (c *Cluster) alias(target resource.Target, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.targets, target) {
		c.targets = append(c.targets, target)
	}
	if c.down != nil {
		c.conn.close()
		c.conn, c.cleared, c.down = conn, 0, nil
	} else if conn != c.conn {
		conn.close()
	}
}

func (c *Cluster) connection() *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

// reach returns nil if the cluster is believed to be there, and to be itself.
func (c *Cluster) reach(ctx context.Context) error {
	c.mu.Lock()
	if c.down != nil || c.checking == nil && c.conn.doubts.Load() == c.cleared {
		defer c.mu.Unlock()
		return c.down
	}
	first := c.checking == nil
	if first {
		c.checking = make(chan struct{})
	}
	checking := c.checking
	c.mu.Unlock()
	if first {
		c.fleet.spawn(func() { c.regain(checking) })
	}
	select {
	case <-checking:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.fleet.ctx.Done():
		return c.fleet.ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.down
}

// regain checks the cluster's identity until it is confirmed.
func (c *Cluster) regain(checking chan struct{}) {
	ctx, log := c.fleet.ctx, c.fleet.options.Log
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		conn, cleared, err := c.find(ctx)
		c.mu.Lock()
		if checking == nil && c.down == nil {
			// An alias got there first.
			c.mu.Unlock()
			return
		}
		if err == nil {
			if conn != c.conn {
				c.conn.close()
			}
			c.conn, c.cleared = conn, cleared
		}
		name, wasDown := c.conn.name, c.down != nil
		c.down = err
		if checking != nil {
			close(checking)
			checking, c.checking = nil, nil
		}
		c.mu.Unlock()
		switch {
		case err == nil && wasDown:
			log.Info().Str("cluster", name).Msg("contact with the cluster is back")
		case err != nil && !wasDown && ctx.Err() == nil:
			log.Warn().Str("cluster", name).Err(err).Msg("lost contact with the cluster")
		}
		if err == nil || resource.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// find tries the present connection, and then each target's credentials afresh.
func (c *Cluster) find(ctx context.Context) (*connection, int64, error) {
	c.mu.Lock()
	conn, targets := c.conn, slices.Clone(c.targets)
	c.mu.Unlock()
	doubts := conn.doubts.Load()
	if scope, err := conn.identify(ctx); err == nil && scope == c.scope {
		return conn, doubts, nil
	}
	var failure error
	for _, target := range targets {
		conn, scope, err := c.fleet.dial(ctx, target)
		switch {
		case err == nil && scope == c.scope:
			return conn, 0, nil
		case err == nil:
			conn.close()
			failure = fmt.Errorf("cluster %s %w (kube-system UID %s, not %s), so nothing is read or written",
				target.Name, errOtherCluster, scope, c.scope)
		case failure == nil:
			// Not being able to see a known cluster says nothing of its objects.
			failure = errors.New(err.Error())
		}
	}
	return nil, 0, resource.Transient(failure)
}

func (c *Cluster) do(ctx context.Context, r request) ([]byte, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := c.reach(ctx); err != nil {
		return nil, err
	}
	if mayWrite := c.fleet.options.MayWrite; mayWrite != nil && r.method != http.MethodGet {
		if err := mayWrite(); err != nil {
			return nil, err
		}
	}
	return c.connection().do(ctx, r)
}

// typed returns a client for gathering evidence. The caller sets the deadline.
func (c *Cluster) typed(ctx context.Context, as string) (kubernetes.Interface, error) {
	if err := c.reach(ctx); err != nil {
		return nil, err
	}
	conn := c.connection()
	client := *conn.client
	client.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		if as != "" {
			req = req.Clone(req.Context())
			req.Header.Set("Impersonate-User", as)
		}
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
		resp, err := conn.client.Transport.RoundTrip(req)
		code := 0
		if err == nil {
			code = resp.StatusCode
		}
		conn.record(request{method: req.Method}, code)
		return resp, err
	})
	return kubernetes.NewForConfigAndClient(&rest.Config{Host: conn.base.String(), QPS: -1}, &client)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return r(req) }

// Lookup returns an object, or the list of its kind if name is empty, as the
// user as sees it. It returns nil if the object or the kind does not exist.
func (c *Cluster) Lookup(ctx context.Context, as, apiVersion, kind, namespace, name string) ([]byte, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	api, known, err := c.resolve(ctx, gvk, recently)
	if err != nil || !known || api.gvk != gvk {
		return nil, err
	}
	body, err := c.do(ctx, request{method: http.MethodGet, path: api.path(namespace, name), as: as})
	if isCode(err, http.StatusNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w", resource.ID{Kind: kind, Namespace: namespace, Name: name}, classify(err))
	}
	return body, nil
}

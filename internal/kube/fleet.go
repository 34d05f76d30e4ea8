// Package kube is the Kubernetes provider. A Fleet holds a Cluster for each API
// server that it was asked to reach. It observes from one watch per kind, plans
// with dry runs and writes with server-side apply.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Options configure a Fleet.
type Options struct {
	// Agent is the value of the label that marks managed objects.
	Agent string
	// Namespace is the agent's own, which holds the Secrets that targets name.
	Namespace string
	// Local is nil for an agent that has no cluster of its own.
	Local *rest.Config
	// EKS finds a cluster on AWS, or returns resource.ErrNotYet.
	EKS func(context.Context, resource.Target) (*rest.Config, error)
	// MayWrite, if set, is asked just before each request that is not a GET. One
	// step can take several requests and long waits, during which a lease can run out.
	MayWrite func() error
	Log      zerolog.Logger
	// OnRequest, if set, is told of each request. The code is 0 if no reply came.
	OnRequest func(cluster, verb string, code int)
}

// Fleet is the provider for all clusters. It routes by a resource's scope.
type Fleet struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	links     map[resource.Target]*link
	clusters  map[string]*Cluster
	listeners map[*func(resource.ID)]struct{}
}

var (
	_ resource.Provider = (*Fleet)(nil)
	_ resource.Watcher  = (*Fleet)(nil)
)

// link is where a target leads. Its fields are guarded by the fleet's mutex.
type link struct {
	// tried is closed after the first attempt.
	tried   chan struct{}
	cluster *Cluster
	err     error
	asked   time.Time
}

// forgetAfter is how long a target that nobody asks for is still retried.
const forgetAfter = 10 * time.Minute

// NewFleet returns a fleet that is connected to nothing yet.
func NewFleet(options Options) *Fleet {
	options.Agent = cmp.Or(options.Agent, "default")
	options.Namespace = cmp.Or(options.Namespace, "windlass-system")
	f := &Fleet{
		options:   options,
		links:     map[resource.Target]*link{},
		clusters:  map[string]*Cluster{},
		listeners: map[*func(resource.ID)]struct{}{},
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// Close ends all watches and waits for them.
func (f *Fleet) Close() {
	f.cancel()
	// Whoever saw the fleet open has now started its goroutine.
	clusters := f.all()
	f.running.Wait()
	for _, c := range clusters {
		c.connection().close()
	}
}

// spawn runs work until Close. The work must end when the fleet's context does.
func (f *Fleet) spawn(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() == nil {
		f.running.Go(work)
	}
}

// Connect returns the cluster that a target leads to. Only the first call for a
// target waits: a failure is remembered, and retried in the background. A
// cluster that was reached once is returned also while it is down.
func (f *Fleet) Connect(ctx context.Context, target resource.Target) (*Cluster, error) {
	target.Name = cmp.Or(target.Name, resource.Local)
	cluster, err := f.follow(ctx, target, nil)
	if err == nil && errors.Is(cluster.reach(ctx), errOtherCluster) {
		return f.follow(ctx, target, cluster)
	}
	return cluster, err
}

func (f *Fleet) follow(ctx context.Context, target resource.Target, former *Cluster) (*Cluster, error) {
	f.mu.Lock()
	l := f.links[target]
	// A cluster that did not exist may just have been made.
	fresh := l == nil || former != nil && l.cluster == former || errors.Is(l.err, resource.ErrNotYet)
	if fresh {
		l = &link{tried: make(chan struct{})}
		f.links[target] = l
	}
	l.asked = time.Now()
	f.mu.Unlock()
	if fresh {
		f.spawn(func() { f.establish(target, l) })
	}
	select {
	case <-l.tried:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return l.cluster, l.err
}

func (f *Fleet) establish(target resource.Target, l *link) {
	tried := sync.OnceFunc(func() { close(l.tried) })
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		conn, scope, err := f.dial(f.ctx, target)
		var cluster *Cluster
		f.mu.Lock()
		if err == nil {
			if cluster = f.clusters[scope]; cluster == nil {
				cluster = newCluster(f, scope, conn)
				f.clusters[scope] = cluster
			}
			cluster.alias(target, conn)
		}
		l.cluster, l.err = cluster, err
		unwanted := err != nil && time.Since(l.asked) > forgetAfter
		if unwanted {
			delete(f.links, target)
		}
		f.mu.Unlock()
		tried()
		if err == nil || unwanted || errors.Is(err, resource.ErrNotYet) || resource.Sleep(f.ctx, pause) != nil {
			return
		}
	}
}

// dial reads a target's credentials afresh and asks who answers to them.
func (f *Fleet) dial(ctx context.Context, target resource.Target) (*connection, string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	config, err := f.configure(ctx, target)
	if err != nil {
		return nil, "", fmt.Errorf("cluster %s: %w", target.Name, err)
	}
	conn, err := newConnection(target.Name, config, f.options.OnRequest)
	if err != nil {
		return nil, "", err
	}
	scope, err := conn.identify(ctx)
	if err != nil {
		conn.close()
		return nil, "", err
	}
	return conn, scope, nil
}

func (f *Fleet) configure(ctx context.Context, target resource.Target) (*rest.Config, error) {
	switch {
	case target.Secret != "":
		return f.configFromSecret(ctx, target)
	case target.EKS != resource.EKS{}:
		if f.options.EKS == nil {
			return nil, errors.New("it is on AWS, and this agent has no AWS provider")
		}
		return f.options.EKS(ctx, target)
	case f.options.Local == nil:
		return nil, ErrNoConfig
	}
	return f.options.Local, nil
}

func (f *Fleet) configFromSecret(ctx context.Context, target resource.Target) (*rest.Config, error) {
	where := "Secret " + f.options.Namespace + "/" + target.Secret
	conn, _, err := f.dial(ctx, resource.Target{Name: resource.Local})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", where, err)
	}
	// The local Cluster is not used: it may be the very one that is being reached.
	defer conn.close()
	body, err := conn.do(ctx, request{
		method: http.MethodGet,
		path:   "/api/v1/namespaces/" + url.PathEscape(f.options.Namespace) + "/secrets/" + url.PathEscape(target.Secret),
	})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s %w", where, resource.ErrNotYet)
	}
	var secret struct{ Data map[string][]byte }
	if err == nil {
		err = json.Unmarshal(body, &secret)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", where, classify(err))
	}
	keys := []string{target.Key}
	if target.Key == "" {
		keys = []string{"kubeconfig", "value", "value.yaml", "config"}
	}
	i := slices.IndexFunc(keys, func(key string) bool { return len(secret.Data[key]) > 0 })
	if i < 0 {
		return nil, fmt.Errorf("%s has no key %q", where, keys[0])
	}
	config, err := embeddedConfig(secret.Data[keys[i]], target.Context)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in %s: %w", where, err)
	}
	return config, nil
}

func (f *Fleet) all() []*Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.clusters))
}

func (f *Fleet) cluster(scope string) (*Cluster, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.clusters[scope]; c != nil {
		return c, nil
	}
	return nil, resource.Transient(fmt.Errorf("its cluster (kube-system UID %s) has not been reached", scope))
}

// Class implements resource.Provider.
func (f *Fleet) Class(id resource.ID) resource.Class {
	class := resource.Class{Watched: true}
	// The agent needs its namespace, its install and its state.
	own := id.Name == "windlass" || id.Name == "windlass-"+f.options.Agent
	class.Protected = id.Namespace == f.options.Namespace && (own || strings.HasPrefix(id.Name, "windlass."))
	switch id.Kind {
	case "Namespace":
		class.Namespace, class.Protected = true, id.Name == f.options.Namespace
	case "ClusterRole", "ClusterRoleBinding":
		class.Protected = own
	case "Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job":
		class.Workload = true
	case "KafkaTopic":
		class.Topic = true
	}
	return class
}

// Edges implements resource.Provider.
func (f *Fleet) Edges(resources []*resource.Resource) []resource.Edge { return object.Edges(resources) }

// Diff implements resource.Provider.
func (f *Fleet) Diff(ctx context.Context, in resource.Intent) (resource.Step, error) {
	c, err := f.cluster(in.Want.ID.Scope)
	var step resource.Step
	if err == nil {
		step, err = c.diff(ctx, in)
	}
	step.ID, step.Intent = in.Want.ID, in
	return step, explain(step.ID, in, err)
}

// Apply implements resource.Provider.
func (f *Fleet) Apply(ctx context.Context, step resource.Step) (resource.Observed, error) {
	if step.ID == (resource.ID{}) && step.Intent.Want != nil {
		step.ID = step.Intent.Want.ID
	}
	c, err := f.cluster(step.Scope)
	var seen resource.Observed
	if err == nil {
		seen, err = c.apply(ctx, step)
	}
	return seen, explain(step.ID, step.Intent, err)
}

// Wait implements resource.Provider.
func (f *Fleet) Wait(ctx context.Context, w resource.Waiting) (resource.Observed, error) {
	c, err := f.cluster(w.Want.ID.Scope)
	var seen resource.Observed
	if err == nil {
		seen, err = c.wait(ctx, w)
	}
	if errors.As(err, new(*resource.Unhealthy)) {
		return seen, err
	}
	return seen, explain(w.Want.ID, resource.Intent{Want: w.Want, Have: w.Have}, err)
}

// Watch implements resource.Watcher.
func (f *Fleet) Watch(ctx context.Context, changed func(resource.ID)) {
	f.mu.Lock()
	f.listeners[&changed] = struct{}{}
	f.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-f.ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listeners, &changed)
}

func (f *Fleet) notify(ids ...resource.ID) {
	f.mu.Lock()
	listeners := slices.Collect(maps.Keys(f.listeners))
	f.mu.Unlock()
	for _, changed := range listeners {
		for _, id := range ids {
			(*changed)(id)
		}
	}
}

// Recheck implements resource.Watcher.
func (f *Fleet) Recheck(ctx context.Context) {
	var clusters sync.WaitGroup
	for _, c := range f.all() {
		clusters.Go(func() { c.recheck(ctx) })
	}
	clusters.Wait()
}

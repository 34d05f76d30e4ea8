// Package desired turns one revision of a repository into units: it expands the
// manifests, joins them into a graph and renders each unit's content. It reads
// clusters and writes nothing.
package desired

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

const (
	defaultTimeout = 5 * time.Minute
	// parallelism bounds the units in work at once. Most of that work is waiting
	// for the renderer or a cluster, and both set tighter bounds of their own.
	parallelism = 16
)

// Renderer turns one source into objects.
type Renderer interface {
	Render(ctx context.Context, t tree.Tree, req render.Request) (render.Result, error)
}

// Cluster is what loading reads from a cluster. Every load calls Namespaced and
// Capabilities, so they should answer from a cache.
type Cluster interface {
	Scope() string
	Namespaced(ctx context.Context, group, kind string) (namespaced, known bool, err error)
	Capabilities(ctx context.Context) (kubeVersion string, apiVersions []string, err error)
	// Lookup returns an object, or a list if name is empty, as JSON. It returns
	// nil if there is none.
	Lookup(ctx context.Context, as, apiVersion, kind, namespace, name string) ([]byte, error)
}

// Options configure a Loader.
type Options struct {
	// Path is the folder that holds the manifests, from the repository's root.
	Path string
	// Namespace and Timeout are the defaults of Apps.
	Namespace string
	Timeout   time.Duration
	// StateNamespace is where a Cluster's varsFrom looks by default.
	StateNamespace string
	Renderer       Renderer
	// Connect reaches a cluster, or fails with resource.ErrNotYet. If it is nil,
	// loading is offline and each scope is "offline:<name>".
	Connect func(context.Context, resource.Target) (Cluster, error)
	// Select is a label selector on Clusters and Environments. The units of the
	// others are Foreign.
	Select string
	// Untrusted is for a revision that nobody has reviewed: its sources get
	// neither lookups nor the values of varsFrom.
	Untrusted bool
}

// Loader loads revisions, and redoes only the work whose inputs have changed.
type Loader struct {
	options  Options
	selector labels.Selector
	implicit *manifest.Instance

	mu     sync.Mutex
	finder manifest.Finder
	memos  map[api.UnitID]*memo
	sites  map[resource.Target]*site
	// claims are the tenants of the last revision; nil until they were known once.
	claims []claim
	// valid holds each App as it last was without a fault.
	valid map[api.UnitID]*node
	// checked holds the faults in each manifest's rules, which are slow to compile.
	checked map[*manifest.Common][]string
	// followed is what Follow last returned, for that revision and those facts.
	followed *resource.Desired
	revision string
	changed  time.Time
}

// New returns a Loader.
func New(o Options) (*Loader, error) {
	selector, err := labels.Parse(o.Select)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w", o.Select, err)
	}
	dir := path.Clean(strings.TrimLeft(o.Path, "/"))
	if manifest.Within(dir, "..") {
		return nil, fmt.Errorf("path %q %w", o.Path, tree.ErrOutside)
	}
	o.Path = dir
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.StateNamespace = cmp.Or(o.StateNamespace, "windlass-system")
	return &Loader{options: o, selector: selector, implicit: manifest.Implicit(dir)}, nil
}

// load is the work on one revision.
type load struct {
	*Loader
	tree     tree.Tree
	facts    resource.Facts
	started  time.Time
	checking map[*manifest.Common][]string
	*layout
}

// Load returns what a revision asks for. A fault in the repository or in a
// cluster is part of the result; the only errors are a damaged tree and the end
// of ctx. The graph has no cycle: the units on one are Invalid and lose its
// edges. A unit whose inputs are the same as in the last call gets the same
// *Content.
func (l *Loader) Load(ctx context.Context, t tree.Tree, facts resource.Facts) (*resource.Desired, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set, err := l.finder.Find(t, l.options.Path)
	if err != nil {
		return nil, err
	}
	run := &load{Loader: l, tree: t, facts: facts, started: time.Now(), checking: map[*manifest.Common][]string{}}
	if err := run.expand(set); err != nil {
		return nil, err
	}
	run.link()
	run.group()
	run.selectUnits()
	run.remember()
	if err := run.connect(ctx); err != nil {
		return nil, err
	}
	if err := run.each(ctx, run.produce); err != nil {
		return nil, err
	}
	run.index()
	if err := run.each(ctx, run.assemble); err != nil {
		return nil, err
	}
	if err := run.foreseeAll(ctx); err != nil {
		return nil, err
	}
	return run.result(), nil
}

// Follow is Load for the agent, which calls it at every poll and after every change
// that it makes to a cluster. It returns the same pointer if nothing has changed.
func (l *Loader) Follow(ctx context.Context, revision string, t tree.Tree, facts resource.Facts) (*resource.Desired, error) {
	if l.followed != nil && revision == l.revision && !l.followed.Polled && facts.Changed.Equal(l.changed) {
		return l.followed, nil
	}
	d, err := l.Load(ctx, t, facts)
	l.followed, l.revision, l.changed = d, revision, facts.Changed
	return d, err
}

// Peek is Load for a revision other than the one that the agent follows.
func (l *Loader) Peek(ctx context.Context, t tree.Tree, facts resource.Facts) (*resource.Desired, error) {
	return l.Load(ctx, t, facts)
}

// Rendered receives when a unit that was reported as Rendering has finished.
func (l *Loader) Rendered() <-chan struct{} { return nil }

// remember gives each unit what the last load knew of it, and drops the rest.
func (l *load) remember() {
	memos := make(map[api.UnitID]*memo, len(l.nodes))
	for _, n := range l.nodes {
		n.memo = cmp.Or(l.memos[n.ID], &memo{})
		memos[n.ID] = n.memo
	}
	l.memos, l.checked = memos, l.checking
}

func (l *load) each(ctx context.Context, work func(context.Context, *node) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, n := range l.nodes {
		group.Go(func() error {
			if err := inner.Err(); err != nil {
				return err
			}
			return work(inner, n)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (l *load) result() *resource.Desired {
	slices.Sort(l.errors)
	d := &resource.Desired{Errors: slices.Compact(l.errors), Declared: l.declared}
	for _, n := range l.nodes {
		if n.Foreign {
			// The agent that selects it reports on it.
			n.Errors, n.Blocked = nil, nil
		}
		if len(n.Errors) > 0 {
			n.Blocked, n.Deferred = nil, false
		}
		d.Units = append(d.Units, n.Unit)
		d.Polled = d.Polled || n.polled
	}
	for _, s := range l.sites {
		s.sweep()
	}
	return d
}

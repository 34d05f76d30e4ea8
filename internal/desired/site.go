package desired

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
)

// site is a cluster as loading sees it.
type site struct {
	// cluster is nil while offline, pending or down.
	cluster Cluster
	scope   string
	pending bool
	down    error
	// started is when the present load began, and changed when a unit last wrote.
	started, changed time.Time
	// capabilities are the last that were known.
	capabilities render.Capabilities

	mu      sync.Mutex
	answers map[query]*answer
	scopes  map[groupKind]bool
	// pins holds generated credentials as they were first seen live.
	pins map[query]*pin
}

type groupKind struct{ group, kind string }

// connect reaches the cluster of every unit that this agent selects.
func (l *load) connect(ctx context.Context) error {
	sites := map[resource.Target]*site{}
	var wg sync.WaitGroup
	for _, n := range l.nodes {
		if n.Foreign || !n.located() {
			continue
		}
		if sites[n.Target] == nil {
			s := cmp.Or(l.sites[n.Target], &site{})
			sites[n.Target], s.started, s.changed = s, l.started, l.facts.Changed
			wg.Go(func() { s.reach(ctx, n.Target, l.options.Connect) })
		}
		n.site = sites[n.Target]
	}
	wg.Wait()
	l.sites = sites
	for _, n := range l.nodes {
		if n.site == nil {
			continue
		}
		n.Scope = n.site.scope
		n.polled = n.site.pending || n.site.down != nil
		switch {
		case len(n.cloud.Resources) > 0:
			// It makes the cluster, or may be what mends it.
		case n.site.down != nil:
			n.block(api.ReasonClusterUnreachable, "%v", n.site.down)
		case n.site.pending:
			n.Deferred = true
		}
	}
	return ctx.Err()
}

// located reports whether the manifests say where the unit's cluster is.
func (n *node) located() bool {
	if n.cluster != nil {
		return len(n.cluster.Errors) == 0
	}
	// An Environment with a fault may have been meant for another cluster.
	return n.Target.Name == resource.Local && (n.env == nil || len(n.env.Errors) == 0)
}

func (s *site) reach(ctx context.Context, target resource.Target, connect func(context.Context, resource.Target) (Cluster, error)) {
	s.cluster, s.pending, s.down = nil, false, nil
	if connect == nil {
		s.scope = "offline:" + target.Name
		return
	}
	cluster, err := connect(ctx, target)
	switch {
	case errors.Is(err, resource.ErrNotYet):
		s.scope, s.pending, s.capabilities = resource.PendingScope+target.Name, true, render.Capabilities{}
		return
	case err != nil:
		s.scope, s.down = "", err
		return
	case cluster.Scope() != s.scope:
		s.scope, s.capabilities = cluster.Scope(), render.Capabilities{}
		s.answers, s.scopes, s.pins = map[query]*answer{}, map[groupKind]bool{}, map[query]*pin{}
	}
	version, apis, err := cluster.Capabilities(ctx)
	if err == nil {
		s.capabilities = render.Capabilities{KubeVersion: version, APIVersions: apis}
	} else if s.capabilities.KubeVersion == "" {
		s.down = err
		return
	}
	s.cluster = cluster
}

// namespaced asks the cluster for a kind's scope. An earlier answer stands in
// when it has none, so that an API that is down changes no identity.
func (s *site) namespaced(ctx context.Context, kind groupKind) (namespaced, known bool, err error) {
	if s.cluster == nil {
		return false, false, nil
	}
	namespaced, known, err = s.cluster.Namespaced(ctx, kind.group, kind.kind)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && known {
		s.scopes[kind] = namespaced
	} else if namespaced, known = s.scopes[kind]; known {
		err = nil
	}
	return namespaced, known, err
}

// unreadable records a failed read of the cluster.
func (n *node) unreadable(field string, err error) {
	n.polled = true
	if resource.IsTransient(err) {
		n.block(api.ReasonClusterUnreachable, "%v", err)
	} else {
		n.errorf(field, "%v", err)
	}
}

package desired

import (
	"context"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

func (n *node) secretID(namespace, name string) resource.ID {
	return resource.ID{Provider: resource.Kubernetes, Scope: n.Scope, Kind: "Secret", Namespace: namespace, Name: name}
}

func (n *node) lacksSecret() bool {
	return n.Blocked != nil && n.Blocked.Reason == api.ReasonSecretMissing && len(n.Errors) == 0
}

// foreseeVariables defers, and so previews, a unit whose varsFrom lacks only
// Secrets that this very revision creates. Otherwise its first plan would be an error.
func (l *load) foreseeVariables(ctx context.Context, n *node, coming map[resource.ID]bool) error {
	if !n.lacksSecret() || n.foreseen || len(n.awaited) == 0 || slices.ContainsFunc(n.awaited, func(id resource.ID) bool { return !coming[id] }) {
		return nil
	}
	n.Blocked, n.Deferred, n.foreseen = nil, true, true
	return l.produce(ctx, n)
}

// foreseeNeeds does the same for the Secrets of its providers.
func (l *load) foreseeNeeds(ctx context.Context, n *node, coming map[resource.ID]bool) {
	b := n.memo.built
	if !n.lacksSecret() || b == nil || n.Blocked.Message != b.Missing {
		return
	}
	if slices.ContainsFunc(b.reads, func(r reading) bool {
		return r.data == nil && r.read.Kind == "Secret" && !r.read.Generated && !coming[n.secretID(r.read.Namespace, r.read.Name)]
	}) {
		return
	}
	n.Blocked, n.Deferred = nil, true
	n.Info.Warnings = slices.DeleteFunc(n.Info.Warnings, func(w string) bool { return slices.Contains(b.Warnings, w) })
	l.generate(ctx, n, true)
}

// foreseeAll looks at the units that a missing Secret blocks, and again while
// one that was freed may create the Secret of the next.
func (l *load) foreseeAll(ctx context.Context) error {
	for slices.ContainsFunc(l.nodes, (*node).lacksSecret) {
		coming, blocked := map[resource.ID]bool{}, map[*node]bool{}
		for _, n := range l.nodes {
			if blocked[n] = n.lacksSecret(); n.Content == nil {
				continue
			}
			for _, r := range n.Content.Resources {
				coming[r.ID] = coming[r.ID] || r.Use == resource.Managed
			}
		}
		err := l.each(ctx, func(ctx context.Context, n *node) error {
			err := l.foreseeVariables(ctx, n, coming)
			l.foreseeNeeds(ctx, n, coming)
			return err
		})
		freed := func(n *node) bool { return blocked[n] && n.ready() }
		if err != nil || !slices.ContainsFunc(l.nodes, freed) {
			return err
		}
		l.index()
		err = l.each(ctx, func(ctx context.Context, n *node) error {
			if !freed(n) {
				return nil
			}
			return l.assemble(ctx, n)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

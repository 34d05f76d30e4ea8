package desired

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// selectUnits marks the units of other agents. An Environment has its Cluster's
// labels under its own, and an App goes with the place that it is deployed to.
func (l *load) selectUnits() {
	if l.selector.Empty() {
		return
	}
	for _, n := range l.nodes {
		set := labels.Set{}
		if n.cluster != nil {
			maps.Copy(set, n.cluster.Metadata.Labels)
		}
		if n.env != nil {
			maps.Copy(set, n.env.Metadata.Labels)
		}
		n.Foreign = n.app != l.implicit && !l.selector.Matches(set)
	}
	for _, n := range l.nodes {
		for _, d := range n.Needs {
			if other := l.byID[d.Unit]; other.Foreign != n.Foreign {
				n.crossing, other.crossing = true, true
			}
		}
	}
}

// digestSources sums up a unit's inputs in git. It leaves out whatever an agent
// would need a cluster or a key for, so that every agent gets the same sum.
func (l *load) digestSources(ctx context.Context, n *node) error {
	var specs struct {
		Cluster     *manifest.ClusterSpec
		Environment *manifest.EnvironmentSpec
		App         manifest.AppSpec
	}
	parts := []string{string(n.ID)}
	if n.cluster != nil {
		specs.Cluster = &n.cluster.Spec
	}
	if n.env != nil {
		specs.Environment = &n.env.Spec
	}
	if n.app != nil && len(n.app.Errors) == 0 && !n.refused {
		specs.App = n.app.Spec
		sources, fields := n.app.Spec.EachSource()
		n.memo.offline = resize(n.memo.offline, len(sources))
		for i, s := range sources {
			req := l.request(n, s, fields[i])
			req.Substitute = false
			r, err := l.render(ctx, nil, req, n.memo.offline[i])
			if ctx.Err() != nil || errors.Is(err, tree.ErrBroken) {
				return cmp.Or(ctx.Err(), err)
			}
			if err != nil {
				n.polled = true
				return nil // with no digest, nothing that waits for it goes ahead
			}
			n.memo.offline[i], n.polled = r, n.polled || len(r.result.Remotes) > 0
			for _, name := range r.result.Files {
				entry, err := l.tree.Stat(name)
				if errors.Is(err, tree.ErrBroken) {
					return err
				}
				parts = append(parts, name, entry.Hash)
			}
			for _, remote := range r.result.Remotes {
				parts = append(parts, remote.URL, remote.Resolved)
			}
		}
	}
	text, _ := json.Marshal(specs) // a decoded manifest cannot fail to encode
	n.SourceDigest = resource.Sum(append(parts, string(text))...)
	return nil
}

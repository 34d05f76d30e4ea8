package desired

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/platform"
)

// built is what the platform generated for a unit, and from what.
type built struct {
	inputs buildInputs
	apps   []platform.App
	reads  []reading
	*platform.Output
}

// buildInputs compares manifests by address, as an unchanged file is not parsed again.
type buildInputs struct {
	cluster    *manifest.Cluster
	env        *manifest.Environment
	scope, key string
	accounts   string
	restoring  bool
	preview    bool
}

// reading is one read of the cluster and its answer.
type reading struct {
	read platform.Read
	data map[string][]byte
}

// reader reads the cluster for the platform, and keeps a record.
type reader struct {
	node  *node
	since time.Time
	reads []reading
}

func (r *reader) Read(ctx context.Context, read platform.Read) (data map[string][]byte, err error) {
	s := r.node.site
	q := query{read.As, read.APIVersion, read.Kind, read.Namespace, read.Name}
	switch {
	case read.Kind != "Secret":
		var body []byte
		if body, err = s.lookup(ctx, q, r.since); body != nil {
			data = platform.Specs(body)
		}
	case read.Generated:
		data, err = s.generated(ctx, q, r.since)
	default:
		data, err = s.secret(ctx, q, r.since)
	}
	r.node.polled = r.node.polled || !read.Generated || data == nil
	r.reads = append(r.reads, reading{read, data})
	return data, err
}

// build generates the unit's workloads and needs, unless nothing changed.
func (l *load) build(ctx context.Context, n *node) { l.generate(ctx, n, false) }

// generate is build; for a preview it reads nothing from the cluster.
func (l *load) generate(ctx context.Context, n *node, preview bool) {
	inputs := buildInputs{cluster: n.cluster, env: n.env, scope: n.Scope, key: string(l.facts.Key), preview: preview}
	// A backup brings the credentials that its volumes were set up with, so none
	// is settled until it has been restored.
	if restore := l.restoreOn(n); restore != nil && n.env != nil && l.facts.Installed != nil {
		inputs.restoring = !l.facts.Installed(restore.ID) && !l.facts.Installed(n.ID)
		n.Deferred, n.polled = n.Deferred || inputs.restoring, n.polled || inputs.restoring
	}
	for _, r := range n.memo.sources {
		if r != nil && len(r.accounts) > 0 {
			inputs.accounts += strings.Join(r.accounts, " ") + " "
		}
	}
	apps := n.setting.Inputs(n.member)
	b := n.memo.built
	if b == nil || b.inputs != inputs || !slices.Equal(b.apps, apps) || !b.current(ctx, n) {
		r := &reader{node: n, since: l.started}
		options := platform.Options{Key: l.facts.Key, Accounts: inputs.accounts}
		if n.site.cluster != nil && !preview {
			options.Live = r
		}
		output, err := n.setting.Build(ctx, n.member, options)
		if err != nil {
			n.unreadable("", err)
			return
		}
		b = &built{inputs, apps, r.reads, output}
		n.memo.built = b
	}
	n.Errors = append(n.Errors, b.Errors...)
	n.Info.Warnings = append(n.Info.Warnings, b.Warnings...)
	n.Deferred = n.Deferred || b.Preview
	if b.Missing != "" {
		n.Blocked = &api.Block{Reason: api.ReasonSecretMissing, Message: b.Missing}
	}
}

// current reports whether every read still has the same answer.
func (b *built) current(ctx context.Context, n *node) bool {
	r := &reader{node: n}
	return !slices.ContainsFunc(b.reads, func(old reading) bool {
		data, err := r.Read(ctx, old.read)
		return err != nil || (data == nil) != (old.data == nil) || !maps.EqualFunc(data, old.data, bytes.Equal)
	})
}

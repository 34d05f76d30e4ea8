package desired

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// memo is what a load remembers of a unit for the next one.
type memo struct {
	sources []*rendered
	// offline holds the same sources as any agent renders them.
	offline []*rendered
	built   *built
	made    *made
}

// rendered is the outcome of rendering one source.
type rendered struct {
	result render.Result
	faults []string
	survey
	// polled is true if it depends on more than the commit.
	polled bool
}

// produce gathers a unit's objects: those of its sources, then the generated ones.
func (l *load) produce(ctx context.Context, n *node) error {
	if n.crossing {
		if err := l.digestSources(ctx, n); err != nil {
			return err
		}
	}
	if n.ready() && n.app != nil {
		if err := l.renderSources(ctx, n); err != nil {
			return err
		}
	}
	// An App with a fault in a source is built too, to report all faults together.
	if (n.ready() || n.sourceFaults) && n.Blocked == nil && (n.app != nil || n.env != nil) {
		l.build(ctx, n)
	}
	return ctx.Err()
}

// request asks for a source as far as the manifests decide it.
func (l *load) request(n *node, s manifest.Source, field string) render.Request {
	req := render.Request{
		Path: s.Path, Repo: s.Repo, Ref: s.Ref, Chart: s.Chart, Version: s.Version,
		ReleaseName: s.ReleaseName, Namespace: n.namespace, Values: json.RawMessage(s.Values),
		Origin: n.place.At(field), Substitute: s.Vars, Confine: n.folder, Untrusted: l.options.Untrusted,
	}
	if n.tenant != nil {
		req.Keys, req.Sources = n.tenant.Keys, n.tenant.Sources
	}
	if n.app != l.implicit {
		req.ReleaseName = cmp.Or(s.ReleaseName, n.app.Name)
	}
	switch {
	case s.Repo == "" && s.Chart != "":
		req.Chart = n.place.Path(s.Chart)
	case s.Repo == "":
		req.Path = n.place.Path(s.Path)
	case s.Chart == "":
		req.Path = path.Clean(s.Path)
	}
	for _, name := range s.ValuesFiles {
		req.ValuesFiles = append(req.ValuesFiles, n.place.Path(name))
	}
	if s.Repo == "" && n.tenant == nil {
		// A tenant's files must not be applied with another App's rights.
		for _, folder := range l.folders {
			if folder != req.Path && manifest.Within(folder, req.Path) {
				req.Exclude = append(req.Exclude, folder)
			}
		}
	}
	return req
}

func (l *load) renderSources(ctx context.Context, n *node) error {
	sources, fields := n.app.Spec.EachSource()
	var vars variables
	if slices.ContainsFunc(sources, func(s manifest.Source) bool { return s.Vars }) {
		if vars = l.variables(ctx, n); !n.ready() {
			return nil
		}
	}
	n.memo.sources = resize(n.memo.sources, len(sources))
	for i, s := range sources {
		req := l.request(n, s, fields[i])
		req.Capabilities = n.site.capabilities
		req.Upgrade = l.facts.Installed != nil && l.facts.Installed(n.ID)
		if s.Vars {
			req.Vars, req.SecretVars = vars.plain, vars.secret
		}
		r, err := l.render(ctx, n, req, n.memo.sources[i])
		for s.Vars && vars.incomplete && err == nil && len(r.faults) > 0 && l.assume(&req, r.result.Files) {
			r, err = l.render(ctx, n, req, nil)
		}
		if ctx.Err() != nil || errors.Is(err, tree.ErrBroken) {
			return cmp.Or(ctx.Err(), err)
		}
		if err != nil {
			n.polled = true
			reason := api.ReasonSourceUnavailable
			if isWithheld(err) {
				reason = api.ReasonSourceWithheld
			}
			n.block(reason, "%v", err)
			return nil
		}
		n.memo.sources[i] = r
		n.polled = n.polled || r.polled
		n.Errors, n.sourceFaults = append(n.Errors, r.faults...), n.sourceFaults || len(r.faults) > 0
		n.Deferred = n.Deferred || s.Vars && vars.unknown && r.showsUnknown
		n.Info.Warnings = append(append(n.Info.Warnings, r.result.Notes...), r.warnings...)
		for _, remote := range r.result.Remotes {
			n.Info.Sources = append(n.Info.Sources, api.Resolved{Source: strings.TrimSuffix(remote.URL+"@"+remote.Ref, "@"), Revision: remote.Resolved})
		}
	}
	return nil
}

func isWithheld(err error) bool { return errors.As(err, new(*render.WithheldError)) }

func resize(sources []*rendered, length int) []*rendered {
	if len(sources) == length {
		return sources
	}
	resized := make([]*rendered, length)
	copy(resized, sources)
	return resized
}

// render returns the last outcome if its inputs are the same. Its errors are
// those that say nothing about the source.
func (l *load) render(ctx context.Context, n *node, req render.Request, last *rendered) (*rendered, error) {
	var looked atomic.Bool
	var failure atomic.Pointer[error]
	lookup := func(since time.Time) render.Lookup {
		if n == nil || n.site.cluster == nil || l.options.Untrusted {
			return nil
		}
		return func(ctx context.Context, q render.Query) (json.RawMessage, error) {
			looked.Store(true)
			body, err := n.site.lookup(ctx, query{n.as(), q.APIVersion, q.Kind, q.Namespace, q.Name}, since)
			if resource.IsTransient(err) {
				failure.Store(&err)
			}
			if err != nil || body == nil || q.LabelSelector == "" || q.Name != "" {
				return body, err
			}
			return filter(body, q.LabelSelector)
		}
	}
	if req.Lookup = lookup(time.Time{}); last != nil && last.result.Fresh(ctx, l.tree, req) {
		return last, nil
	}
	// A new content is worth asking the cluster again.
	req.Lookup = lookup(l.started)
	failure.Store(nil)
	result, err := l.options.Renderer.Render(ctx, l.tree, req)
	if down := failure.Load(); down != nil && err != nil {
		n.block(api.ReasonClusterUnreachable, "%v", *down)
		return nil, *down
	}
	if resource.IsTransient(err) || isWithheld(err) || errors.Is(err, tree.ErrBroken) || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	r := &rendered{result: result, faults: causes(err), survey: surveyOf(result.Objects)}
	// A chart reads the cluster's capabilities, and a failure may be for want of a key.
	chart := req.Chart != "" || slices.ContainsFunc(result.Files, func(f string) bool { return path.Base(f) == "Chart.yaml" })
	r.polled = err != nil || chart || looked.Load() || len(result.Remotes) > 0 || len(result.Secrets) > 0
	return r, nil
}

// filter keeps the items of a list that match a label selector.
func filter(list []byte, selector string) (json.RawMessage, error) {
	match, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("lookup: %w", err)
	}
	var all struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(list, &all); err != nil {
		return nil, fmt.Errorf("lookup: %w", err)
	}
	all.Items = slices.DeleteFunc(all.Items, func(item json.RawMessage) bool {
		var head struct{ Metadata struct{ Labels labels.Set } }
		return json.Unmarshal(item, &head) != nil || !match.Matches(head.Metadata.Labels)
	})
	return json.Marshal(all)
}

// causes takes a joined error apart.
func causes(err error) (all []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, e := range joined.Unwrap() {
			all = append(all, causes(e)...)
		}
		// An error with several %w has words of its own, which must not be lost.
		if strings.Join(all, "\n") == err.Error() {
			return all
		}
	}
	if err == nil {
		return nil
	}
	return []string{err.Error()}
}

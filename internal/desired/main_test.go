package desired_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox"
)

var (
	pool   *render.Pool
	shared = sandbox.Shared{Options: sandbox.Options{APIOnly: true}}
)

func TestMain(m *testing.M) {
	render.ServeIfChild()
	pool = render.NewPool(render.Options{})
	code := m.Run()
	pool.Close()
	shared.Stop()
	os.Exit(code)
}

type files = map[string]string

// doc writes a manifest on one line.
func doc(kind, name, spec string) string {
	return fmt.Sprintf("--- {apiVersion: windlass.dev/v1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

func app(name, spec string) string     { return doc("App", name, spec) }
func env(name, spec string) string     { return doc("Environment", name, spec) }
func cluster(name, spec string) string { return doc("Cluster", name, "kubeconfig: "+name+", "+spec) }

func obj(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("--- {apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, metadata, rest)
}

func configMap(name, data string) string {
	return obj("v1", "ConfigMap", "name: "+name, "data: {"+data+"}")
}

// rig is a loader over the real renderer, which counts and can fail.
type rig struct {
	*testing.T
	loader  *desired.Loader
	facts   resource.Facts
	renders atomic.Int64
	failure error
	// gates holds, by a source's path, a channel that its renders wait for.
	gates sync.Map
}

func newRig(t *testing.T, o desired.Options) *rig {
	t.Helper()
	r := &rig{T: t, facts: resource.Facts{Key: []byte("first key")}}
	o.Renderer = r
	var err error
	if r.loader, err = desired.New(o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.loader.Close)
	return r
}

func (r *rig) Render(ctx context.Context, t tree.Tree, req render.Request) (render.Result, error) {
	r.renders.Add(1)
	if gate, ok := r.gates.Load(req.Path); ok {
		select {
		case <-gate.(chan struct{}):
		case <-ctx.Done():
			return render.Result{}, ctx.Err()
		}
	}
	if r.failure != nil {
		return render.Result{}, r.failure
	}
	return pool.Render(ctx, t, req)
}

// loaded is a result with the means to check it.
type loaded struct {
	*resource.Desired
	t *testing.T
}

// commit has the files, and a folder src with one ConfigMap.
func commit(f files) tree.Tree {
	all := files{"src/a.yaml": configMap("a", "")}
	maps.Copy(all, f)
	return tree.Map(all)
}

// accept stores what the loader asks to have remembered, as the agent does.
func (r *rig) accept(d *resource.Desired, err error) loaded {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
	r.facts.LastValid = d.LastValid
	return loaded{d, r.T}
}

func (r *rig) load(f files) loaded {
	r.Helper()
	return r.accept(r.loader.Load(r.Context(), commit(f), r.facts))
}

func (r *rig) follow(revision string, f files) loaded {
	r.Helper()
	return r.accept(r.loader.Follow(r.Context(), revision, commit(f), r.facts))
}

// settle follows a revision until the units that are Rendering are the given ones.
func (r *rig) settle(revision string, f files, rendering ...string) loaded {
	r.Helper()
	for {
		d := r.follow(revision, f)
		if !slices.ContainsFunc(d.Units, func(u *resource.Unit) bool { return u.Rendering != slices.Contains(rendering, string(u.ID)) }) {
			return d
		}
		select {
		case <-r.loader.Rendered():
		case <-time.After(time.Minute):
			r.Fatalf("want %q rendering, got %q", rendering, d.states())
		}
	}
}

// hang makes the renders of a source wait until release is called.
func (r *rig) hang(path string) (release func()) {
	gate := make(chan struct{})
	r.gates.Store(path, gate)
	return func() { close(gate) }
}

func offline(t *testing.T, f files) loaded {
	t.Helper()
	return newRig(t, desired.Options{}).load(f)
}

func (l loaded) unit(id string) *resource.Unit {
	l.t.Helper()
	i := slices.IndexFunc(l.Units, func(u *resource.Unit) bool { return string(u.ID) == id })
	if i < 0 {
		l.t.Fatalf("no unit %s in %q; errors: %q", id, l.states(), l.Errors)
	}
	return l.Units[i]
}

func (l loaded) content(id string) *resource.Content {
	l.t.Helper()
	u := l.unit(id)
	if u.Content == nil {
		l.t.Fatalf("%s has no content: %q %v", id, u.Errors, u.Blocked)
	}
	return u.Content
}

// states says of each unit what kept it from having a real content.
func (l loaded) states() map[string]string {
	states := map[string]string{}
	for _, u := range l.Units {
		switch {
		case (u.Content == nil) != (len(u.Errors) > 0 || u.Blocked != nil || u.Foreign || u.Rendering):
			l.t.Errorf("%s has the content %v, the errors %q and the block %v", u.ID, u.Content, u.Errors, u.Blocked)
		case len(u.Errors) > 0:
			states[string(u.ID)] = strings.Join(u.Errors, "\n")
		case u.Blocked != nil:
			states[string(u.ID)] = string(u.Blocked.Reason)
		case u.Rendering:
			states[string(u.ID)] = "rendering"
		case u.Foreign:
			states[string(u.ID)] = "foreign"
		case u.Deferred:
			states[string(u.ID)] = "deferred"
		default:
			states[string(u.ID)] = "ok"
		}
	}
	return states
}

// list names a unit's resources, with how far each is managed.
func (l loaded) list(id string) (names []string) {
	l.t.Helper()
	for _, r := range l.content(id).Resources {
		names = append(names, strings.TrimSpace(r.ID.String()+" "+string(r.Use)))
	}
	return names
}

func (l loaded) find(id, name string) *resource.Resource {
	l.t.Helper()
	for _, r := range l.content(id).Resources {
		if r.ID.String() == name {
			return r
		}
	}
	l.t.Fatalf("no %s in %q", name, l.list(id))
	return nil
}

func (l loaded) holds(id, name, text string) {
	l.t.Helper()
	if body := string(l.find(id, name).Body); !strings.Contains(body, text) {
		l.t.Errorf("%s lacks %s:\n%s", name, text, body)
	}
}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

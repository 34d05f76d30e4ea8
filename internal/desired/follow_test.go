package desired_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox/chartserver"
)

// unreadable is a tree that fails the test, with a panic, if it is read at all.
type unreadable struct{ tree.Tree }

func TestFollowDoesNothingWhileNothingChanges(t *testing.T) {
	server := chartserver.New(t, chartserver.Options{})
	server.AddFiles(t, files{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/a.yaml": configMap("web", "")[4:]})
	f := files{"m.yaml": app("a", "source: src") + app("web", "source: {repo: '"+server.URL+"', chart: web, version: 1.0.0}")}
	r := newRig(t, desired.Options{})
	first := r.settle("one", f)
	equal(t, map[string]string{"app/local/a": "ok", "app/local/web": "ok"}, first.states())
	r.facts.Declared = true
	for range 3 {
		r.facts.Changed = time.Now()
		equal(t, true, first.Desired == r.accept(r.loader.Follow(t.Context(), "one", unreadable{}, r.facts)).Desired)
	}
	equal(t, 0, len(r.loader.Rendered()))
}

func TestFollowChecksOnlyTheUnitsThatReadACluster(t *testing.T) {
	live := &onlySecrets{}
	r := newRig(t, desired.Options{Connect: func(context.Context, resource.Target) (desired.Cluster, error) { return live, nil }})
	f := files{"m.yaml": app("a", "source: src") + app("b", "source: {path: b, vars: true}, varsFrom: [s]"), "b/a.yaml": configMap("b", `a: "${A}"`)}
	live.Store("s", []byte(`{"data": {"A": "b25l"}}`))
	first := r.settle("one", f)
	equal(t, true, first.Desired == r.settle("one", f).Desired)

	live.Store("s", []byte(`{"data": {"A": "dHdv"}}`))
	r.facts.Changed = time.Now()
	second := r.settle("one", f)
	second.holds("app/local/b", "ConfigMap default/b", `"a":"two"`)
	equal(t, true, first.unit("app/local/a") == second.unit("app/local/a"))
}

func TestFollowRendersAChartAgainOnceItIsInstalled(t *testing.T) {
	f := files{
		"m.yaml": app("web", "source: chart"), "chart/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
		"chart/templates/a.yaml": configMap("a", `a: "{{ .Release.IsUpgrade }}"`)[4:],
	}
	r := newRig(t, desired.Options{})
	r.settle("one", f).holds("app/local/web", "ConfigMap default/a", "false")
	r.facts.Installed = func(api.UnitID) bool { return true }
	r.settle("one", f).holds("app/local/web", "ConfigMap default/a", "true")
}

func TestSlowSourcesDelayOnlyTheirUnits(t *testing.T) {
	f := files{"m.yaml": app("quick", "source: src"), "slow/a.yaml": configMap("slow", "")}
	var slow []string
	for i := range 40 {
		f["m.yaml"] += app(fmt.Sprint("a", i), "source: slow")
		slow = append(slow, fmt.Sprint("app/local/a", i))
	}
	r := newRig(t, desired.Options{})
	release := r.hang("slow")
	first := r.settle("one", f, slow...)
	equal(t, true, first.Desired == r.follow("one", f).Desired)

	// The slow renders are left to finish, because the commit does not touch them.
	r.renders.Store(0)
	f["src/a.yaml"] = configMap("a", "a: new")
	r.settle("two", f, slow...).holds("app/local/quick", "ConfigMap default/a", "new")
	release()
	r.settle("two", f).content(slow[0])
	equal(t, 1, r.renders.Load())
}

func TestCommitThatMendsASlowSourceDoesNotWaitForIt(t *testing.T) {
	r := newRig(t, desired.Options{})
	r.hang("slow")
	r.settle("one", files{"m.yaml": app("a", "source: slow")}, "app/local/a")
	r.settle("two", files{"m.yaml": app("a", "source: src")}).content("app/local/a")
}

func TestUnitStaysBlockedWhileItsSourceIsRetried(t *testing.T) {
	r, f := newRig(t, desired.Options{}), files{"m.yaml": app("a", "source: src")}
	r.failure = resource.Transient(errors.New("registry: 503"))
	blocked := r.settle("one", f)
	equal(t, string(api.ReasonSourceUnavailable), blocked.states()["app/local/a"])
	release := r.hang("src")
	r.failure, r.facts.Changed = nil, time.Now()
	equal(t, true, blocked.Desired == r.follow("one", f).Desired)
	release()
	<-r.loader.Rendered()
	r.settle("one", f).content("app/local/a")
}

func TestUnitsThatNeedASlowUnitsContentAreRenderingToo(t *testing.T) {
	f := files{
		"m.yaml": env("prod", "namespace: made") + app("slow", "environments: prod, source: slow") + app("other", "source: src") +
			app("kind", "source: kind") + app("reader", "source: {path: src, vars: true}, varsFrom: [s]"),
		"slow/a.yaml": crd("Widget", "Cluster") + secret("default", "s", "") + obj("v1", "Namespace", "name: made", ""),
		"kind/a.yaml": obj("example.com/v1", "Widget", "name: w", ""),
	}
	options := desired.Options{Connect: func(context.Context, resource.Target) (desired.Cluster, error) { return &onlySecrets{}, nil }}
	r := newRig(t, options)
	release := r.hang("slow")
	r.settle("one", f, "app/prod/slow", "env/prod", "app/local/kind", "app/local/reader")
	release()
	d := r.settle("one", f)
	equal(t, []any{[]string{"Widget w"}, []string(nil), "deferred"}, []any{d.list("app/local/kind"), d.list("env/prod"), d.states()["app/local/reader"]})

	// After a restart, its CRD and its namespace are known from the state.
	restarted := newRig(t, options)
	restarted.facts = r.facts
	restarted.hang("slow")
	again := restarted.settle("one", f, "app/prod/slow", "app/local/reader")
	for _, id := range []string{"env/prod", "app/local/kind"} {
		equal(t, d.content(id).Digest, again.content(id).Digest)
	}
}

func TestSlowClusterDelaysOnlyItsUnits(t *testing.T) {
	var exists atomic.Bool
	answer := make(chan struct{})
	r := newRig(t, desired.Options{Connect: func(ctx context.Context, target resource.Target) (desired.Cluster, error) {
		if target.Name == "far" {
			select {
			case <-answer:
			case <-ctx.Done():
			}
			if !exists.Load() {
				return nil, resource.ErrNotYet
			}
		}
		return &onlySecrets{}, nil
	}})
	f := files{"m.yaml": cluster("far", "") + app("a", "clusters: [far, local], source: src")}
	r.settle("one", f, "cluster/far", "app/far/a").content("app/local/a")
	close(answer)
	equal(t, "deferred", r.settle("one", f).states()["app/far/a"])
	exists.Store(true)
	r.facts.Changed = time.Now()
	equal(t, "ok", r.settle("one", f).states()["app/far/a"])
}

func TestLoadWaitsForASlowSourceUntilItsContextEnds(t *testing.T) {
	r, f := newRig(t, desired.Options{}), files{"m.yaml": app("a", "source: src")}
	release := r.hang("src")
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	if _, err := r.loader.Load(ctx, commit(f), r.facts); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	release()
	r.load(f).content("app/local/a")
}

func TestPeekLeavesTheFollowedRevisionAlone(t *testing.T) {
	head := files{"m.yaml": app("a", "source: src") + app("b", "source: b"), "b/a.yaml": configMap("b", "a: new")}
	r := newRig(t, desired.Options{})
	followed := r.settle("head", head)
	r.renders.Store(0)
	d, err := r.loader.Peek(t.Context(), commit(files{"m.yaml": head["m.yaml"], "b/a.yaml": configMap("b", "a: old")}), r.facts)
	equal(t, nil, err)
	loaded{d, t}.holds("app/local/b", "ConfigMap default/b", "old")
	equal(t, true, followed.Desired == r.follow("head", head).Desired)
	equal(t, true, followed.content("app/local/b") == r.settle("next", head).content("app/local/b"))
	equal(t, 1, r.renders.Load())
}

func TestCommitRendersTheSameAfterARestart(t *testing.T) {
	const server = "environments: prod, timeout: 90s, needs: {topics: [{name: t, config: {a: '1'}}], database: {storage: 2Gi}, cache: true}, " +
		"workloads: [{name: w, image: i, expose: public, resources: {limits: {cpu: 500m}}}]"
	platform := teams("providers: {kafka: strimzi, database: local, cache: local}", "", "")
	valid := files{
		"env.yaml": platform, "server.yaml": "# The server.\n" + app("server", server), "team/m.yaml": worker("mine", ""),
		"client.yaml": worker("client", "uses: [server, mine], needs: {database: {app: server}, cache: {app: server}}"),
	}
	digests := func(d loaded) map[string]string {
		all := d.states()
		for _, u := range d.Units {
			if u.Content != nil {
				all[string(u.ID)] = u.Content.Digest
			}
		}
		all["errors"] = strings.Join(d.Errors, "\n")
		return all
	}
	for name, c := range map[string]struct {
		broken    files
		unchanged []string
	}{
		"a typo":                   {files{"server.yaml": app("server", strings.Replace(server, "needs", "neds", 1))}, []string{"env/prod", "app/prod/client"}},
		"a file that is cut short": {files{"server.yaml": "{apiVers"}, []string{"env/prod"}},
		"a tenant's broken file":   {files{"team/m.yaml": worker("mine", "["), "rival/m.yaml": worker("mine", "")}, []string{"app/prod/client"}},
		"a broken Environment":     {files{"env.yaml": strings.Replace(platform, "tenants", "tenents", 1), "team/b.yaml": app("b", "source: ../src")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, f := newRig(t, desired.Options{}), files{}
			before := digests(r.load(valid))
			maps.Copy(f, valid)
			maps.Copy(f, c.broken)
			running := digests(r.load(f))
			for _, id := range c.unchanged {
				equal(t, before[id], running[id])
			}
			restarted := newRig(t, desired.Options{})
			restarted.facts = r.facts
			equal(t, running, digests(restarted.load(f)))

			// Without the state, the process that saw the valid commit knows no more than a new one.
			r.facts.LastValid, f["server.yaml"] = nil, app("server", server+", [")
			equal(t, digests(offline(t, f)), digests(r.load(f)))
		})
	}
}

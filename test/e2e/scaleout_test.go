package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func tier(name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: windlass.dev/v1\nkind: Environment\nmetadata: {name: %s, labels: {tier: %[1]s}}\nspec: {%s}\n", name, strings.Join(spec, ", "))
}

func TestTwoAgentsPromoteThroughOneStatusBranch(t *testing.T) {
	t.Parallel()
	staging, prod := newScene(t), newSceneOn(t, sandbox.New(t, sandbox.Options{}))
	prod.repo, prod.url, prod.name = staging.repo, staging.url, "prod"
	staging.write("environments.yaml", tier("staging", "namespace: "+staging.ns)+tier("prod", "namespace: "+prod.ns, "after: staging"))
	release := func(image string, spec ...string) string {
		staging.write("web.yaml", app("web", append(spec, "environments: [staging, prod]")...))
		staging.write("web/web.yaml", deployment("web", image))
		return staging.push("Release " + image)
	}
	prodRuns := func(image string) {
		t.Helper()
		if got := prod.field("deployment/web", imagePath); got != image {
			t.Fatalf("prod runs %q, want %s", got, image)
		}
	}
	// heldAt waits until staging has reported a commit, and prod has seen that and is waiting.
	heldAt := func(commit string, stagingState api.State) {
		t.Helper()
		sandbox.Eventually(t, func(context.Context) error {
			text, _ := staging.repo.Show("windlass/status", staging.name+"/status.json")
			return containing(text, `"revision": "`+commit, `"state": "`+string(stagingState))
		})
		after := staging.push("Change nothing")
		prod.await(func(status *api.Status) error {
			return containing(status.Revision+" "+string(status.Units["app/prod/web"].Reason), after+" UpstreamNotReady")
		})
	}

	release("web:1")
	staging.start("--select", "tier=staging")
	prodAgent := prod.start("--select", "tier=prod")
	prod.reaches("app/prod/web", api.Healthy)
	prodRuns("web:1")
	for s, foreign := range map[*scene]string{staging: "app/prod/web", prod: "app/staging/web"} {
		if _, has := must(s.status(t.Context()))(t).Units[api.UnitID(foreign)]; has {
			t.Errorf("%s reports %s", s.name, foreign)
		}
	}

	slow := "web:slow-" + staging.ns
	prod.cluster.Release(slow)
	heldAt(release(slow), api.Progressing)
	prodRuns("web:1")
	staging.cluster.Release(slow)
	prod.reaches("app/prod/web", api.Healthy)
	prodRuns(slow)

	heldAt(release("web:broken", "timeout: 5s"), api.RolledBack)
	prodRuns(slow)

	t.Log("a name is refused twice, in one cluster and across two")
	twin := prod.replica()
	elsewhere := *staging.replica()
	elsewhere.name = prod.name
	for _, s := range []*scene{twin, &elsewhere} {
		if o := s.try("run", "--select", "tier=staging"); o.code != 1 || !strings.Contains(o.stderr, "two agents with one name") || len(s.writes()) > 0 {
			t.Errorf("it wrote %v, and ended with %s", s.writes(), o)
		}
	}
	if o := elsewhere.try("run", "--select", "tier=prod"); o.code != 1 || !strings.Contains(o.stderr, "delete prod/claim.json") || len(elsewhere.writes()) > 0 {
		t.Errorf("with the same selector it wrote %v, and ended with %s", elsewhere.writes(), o)
	}

	t.Log("what an agent no longer selects is forgotten, not removed")
	prodAgent.Stop()
	uid := prod.uid("deployment/web")
	prod.windlass("run", "--once", "--select", "tier=none", "--approval", "never")
	if units := must(prod.status(t.Context()))(t).Units; len(units) > 0 || prod.uid("deployment/web") != uid {
		t.Errorf("the agent still has %v, and the Deployment's UID went from %s to %q", units, uid, prod.uid("deployment/web"))
	}
}

func TestAClusterThatHangsHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	s, far := newScene(t), newSceneOn(t, sandbox.New(t, sandbox.Options{APIOnly: true}))
	if err := s.cluster.Apply(t.Context(), "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+state.Namespace+"}\n"); err != nil {
		t.Fatal(err)
	}
	s.kubectl("-n", state.Namespace, "create", "secret", "generic", s.ns, "--from-file=kubeconfig="+far.proxy.Kubeconfig())
	s.write("far.yaml", "apiVersion: windlass.dev/v1\nkind: Cluster\nmetadata: {name: far}\nspec: {kubeconfig: {secret: $NS, key: kubeconfig}}\n")
	s.write("web.yaml", app("web", "clusters: [local, far]", "namespace: $NS"))
	s.write("web/web.yaml", configMap("web", "1"))
	s.start()
	s.sync("Version 1")

	// Requests are held for as long as the agent waits for them, and none is answered.
	hung := make(chan struct{})
	var abandoned atomic.Int64
	resume := far.proxy.Inject(sandbox.Any, func(req *http.Request, next sandbox.Send) (*http.Response, error) {
		select {
		case <-hung:
			return next(req)
		case <-req.Context().Done():
			abandoned.Add(1)
			return nil, req.Context().Err()
		}
	})
	far.proxy.Reset()
	for _, version := range []string{"2", "3"} {
		s.write("web/web.yaml", configMap("web", version))
		s.push("Version " + version)
		sandbox.Eventually(t, func(context.Context) error { return containing(s.field("configmap/web", ".data.key"), version) })
		// Newer content cancels requests too, so only the first round can tell.
		if version == "2" && abandoned.Load() > 0 {
			t.Error("the local cluster was written only after a request to the far one had timed out")
		}
	}
	if len(far.proxy.Requests()) == 0 {
		t.Error("no request to the far cluster was held")
	}
	resume()
	close(hung)
	sandbox.Eventually(t, func(context.Context) error {
		return containing(far.kubectl("-n", s.ns, "get", "configmap/web", "-o", "jsonpath={.data.key}"), "3")
	})
}

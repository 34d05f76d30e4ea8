package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestOnlyATrackedReadSubscribes(t *testing.T) {
	r := newRig(t)
	var named sync.Map
	var watching sync.WaitGroup
	watching.Go(func() { r.fleet.Watch(t.Context(), func(id resource.ID) { named.Store(id.Name, true) }) })
	t.Cleanup(watching.Wait)
	noticed := r.notices()
	previewed, tracked := r.res(configMap("previewed", "")), r.res(configMap("tracked", ""))
	r.ok(r.fleet.Observe(t.Context(), []*resource.Resource{previewed}, resource.ObserveOptions{})[0].Err)
	r.ok(r.observe(tracked).Err)

	// One stream shows both, in this order.
	for _, name := range []string{"previewed", "tracked"} {
		r.pipe(configMap(name+", labels: {windlass.dev/agent: $NS}", ""), "create", "-f-")
	}
	noticed(tracked)
	_, ok := named.Load("previewed")
	r.equal("the previewed object was named", ok, false)
}

func TestAWatchForgetsWhatIsGoneWithoutFullChecks(t *testing.T) {
	r := newRig(t)
	for i := range 5 {
		task := r.res(strings.Replace(job("", "suspend: true,", "task:1"), "name: task", fmt.Sprint("name: task", i), 1))
		r.sync(task, api.Create)
		r.apply(resource.Step{Action: api.Delete, ID: task.ID, Intent: resource.Intent{Applied: task, Have: r.observe(task)}})
		r.ok(r.observe(r.res(configMap(fmt.Sprint("absent", i), ""))).Err)
	}
	kept := r.res(configMap("kept", "a: git"))
	r.sync(kept, api.Create)
	r.eventually(func() error {
		r.cluster.Sweep()
		// What stays is one object and the subscription to it.
		if watches, entries := r.cluster.Remembered(); watches != 1 || entries != 2 {
			return fmt.Errorf("%d watches hold %d entries", watches, entries)
		}
		return nil
	})
	noticed := r.notices()
	r.kubectl("patch", "configmap/kept", "-p", `{"data":{"a":"edit"}}`)
	noticed(kept)
}

func TestAVersionThatIsNoLongerServedIsALastingError(t *testing.T) {
	r := newRig(t)
	noticed := r.notices()
	definition := r.res(crd(crdVersion("v1", "a: {type: string}"), crdVersion("v2", "a: {type: string}")))
	r.sync(definition, api.Create)
	r.healthy(definition)
	want := r.res(widget("v2", "a: git"))
	r.sync(want, api.Create)
	// A version that the same commit may add is no error.
	r.ok(r.observe(r.res(widget("v3", "a: git"))).Err)

	serve := func(served bool) (seen resource.Observed) {
		r.kubectl("patch", "crd", definition.ID.Name, "--type=json", "-p", fmt.Sprintf(`[{"op":"replace","path":"/spec/versions/1/served","value":%t}]`, served))
		for {
			noticed(want)
			if seen = r.observe(want); !resource.IsTransient(seen.Err) && (seen.Err == nil) == served {
				return seen
			}
		}
	}
	seen := serve(false)
	r.refused(seen.Err, r.expand("$NS.example.com/v1, which the cluster serves"))
	r.is(seen.Err, resource.ErrNotServed)
	r.equal("exists", seen.Exists, true)
	r.kubectl("patch", "widgets."+want.ID.Group, "one", "--type=merge", "-p", `{"spec":{"a":"edit"}}`)
	noticed(want)
	r.is(r.observe(want).Err, resource.ErrNotServed)
	r.ok(r.observe(r.res(widget("v1", "a: git"))).Err)

	r.is(r.observe(want).Err, resource.ErrNotServed)
	serve(true)
	r.sync(want, api.Update)
}

// limit makes the rig's fleet act as an account with those verbs in the rig's
// namespace, and no other right than to identify the cluster.
func (r *rig) limit(verbs string) {
	r.Helper()
	r.kubectl("create", "serviceaccount", "agent")
	r.kubectl("create", "role", "agent", "--verb="+verbs, "--resource=configmaps")
	r.kubectl("create", "rolebinding", "agent", "--role=agent", "--serviceaccount="+r.ns+":agent")
	r.kubectl("create", "clusterrole", r.ns, "--verb=get", "--resource=namespaces", "--resource-name=kube-system")
	r.kubectl("create", "clusterrolebinding", r.ns, "--clusterrole="+r.ns, "--serviceaccount="+r.ns+":agent")
	config := r.proxy.Config()
	var err error
	config.BearerToken, err = r.box.ServiceAccountToken(r.Context(), r.ns, "agent")
	r.ok(err)
	r.fleet = kube.NewFleet(kube.Options{Agent: r.ns, Namespace: r.ns, Local: config})
	r.Cleanup(r.fleet.Close)
	r.eventually(func() error { r.cluster, err = r.fleet.Connect(r.Context(), resource.Target{}); return err })
}

func TestWithRightsInOneNamespaceThatNamespaceIsWatched(t *testing.T) {
	r := newRig(t)
	r.limit("*")
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	noticed := r.notices()
	r.kubectl("patch", "configmap/c", "-p", `{"data":{"a":"edit"}}`)
	noticed(want)
	r.equal("data", r.at(r.caughtUp(want).Live, "data.a"), `"edit"`)

	reads := r.count("get", "configmaps")
	r.equal("warning", r.observe(want).Health.Warning, "")
	r.equal("reads", r.count("get", "configmaps"), reads)
	r.equal("watches of the namespace", len(r.proxy.Matching(func(q sandbox.Request) bool { return isWatch(q) && q.Namespace == r.ns })), 1)
}

func TestAnObjectThatMayNotBeWatchedSaysSo(t *testing.T) {
	r := newRig(t)
	r.limit("get,create,patch")
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	if health := r.observe(want).Health; !health.Ready || !strings.Contains(health.Warning, "cannot be watched") || !strings.Contains(health.Warning, "forbidden") {
		t.Errorf("got %+v, want a ready object with a warning", health)
	}
}

func TestTheLiveObjectCanAskToBeKept(t *testing.T) {
	r := newRig(t)
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	for _, c := range []struct {
		annotation string
		keep       bool
	}{
		{"windlass.dev/prune=false", true},
		{"windlass.dev/prune-", false},
		{"helm.sh/resource-policy=keep", true},
		{"windlass.dev/prune=true", false},
	} {
		r.kubectl("annotate", "configmap/c", c.annotation)
		r.equal("kept after "+c.annotation, r.caughtUp(want).Keep, c.keep)
	}
}

func TestTheServersWarningsReachThePlanAndTheWrite(t *testing.T) {
	r := newRig(t)
	r.kubectl("label", "namespace", r.ns, "pod-security.kubernetes.io/warn=restricted")
	r.eventually(func() error {
		if len(r.plan(r.res(deployment("", "image: web:1"))).Warnings) == 0 {
			return errors.New("the server does not warn yet")
		}
		return nil
	})
	for _, image := range []string{"web:1", "web:2"} {
		step := r.plan(r.res(deployment("", "image: "+image)))
		if len(step.Warnings) != 1 || !strings.HasPrefix(step.Warnings[0], "would violate PodSecurity") {
			t.Fatalf("the dry run of the %s warned %q", step.Action, step.Warnings)
		}
		r.equal("warnings of the write", r.apply(step).Warnings, step.Warnings)
	}
	r.equal("warnings of another object", r.plan(r.res(configMap("c", ""))).Warnings, []string{})

	// The warning quotes the name of the container.
	quoted := r.res(deployment("", "image: web:3"),
		func(t *resource.Traits) { t.Sensitive = []string{"spec.template.spec.containers[0].name"} })
	warnings := strings.Join(r.plan(quoted).Warnings, "\n")
	if strings.Contains(warnings, `"web"`) || !strings.Contains(warnings, "(redacted)") {
		t.Errorf("a secret value is shown in %q", warnings)
	}
}

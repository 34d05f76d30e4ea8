package kube_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func (r *rig) observeSince(since time.Time, want *resource.Resource) resource.Observed {
	r.Helper()
	seen := r.fleet.Observe(r.Context(), []*resource.Resource{want}, resource.ObserveOptions{Track: true, SharedSince: since})[0]
	r.ok(seen.Err)
	return seen
}

func (r *rig) count(verb, kind string) int {
	return len(r.proxy.Matching(func(q sandbox.Request) bool { return q.Verb == verb && q.Resource == kind }))
}

func TestOneListAnswersForManyNewObjects(t *testing.T) {
	r := newRig(t)
	r.kubectl("create", "configmap", "theirs")
	since := time.Now()
	const many = 200
	for i := range many {
		r.equal("exists", r.observeSince(since, r.res(configMap(fmt.Sprint("c", i), ""))).Exists, false)
	}
	if asked := r.count("get", "configmaps") + r.count("list", "configmaps"); asked > many/10 {
		t.Errorf("%d new objects took %d requests", many, asked)
	}
	r.equal("what the list names exists", r.observeSince(since, r.res(configMap("theirs", ""))).Exists, true)
}

func TestWhatAppearsAfterTheListIsNeverOverwritten(t *testing.T) {
	r := newRig(t)
	since := time.Now()
	for i := range 10 {
		r.observeSince(since, r.res(configMap(fmt.Sprint("c", i), "")))
	}
	for _, name := range []string{"c9", "late", "exact", "next"} {
		r.kubectl("create", "configmap", name, "--from-literal=a=theirs")
	}
	r.equal("asked about again", r.observeSince(since, r.res(configMap("c9", ""))).Exists, true)
	r.equal("asked about with no sharing", r.observe(r.res(configMap("exact", ""))).Exists, true)

	late := r.res(configMap("late", "a: git"))
	_, err := r.fleet.Apply(t.Context(), resource.Step{Action: api.Create, Intent: resource.Intent{Want: late}})
	r.is(err, resource.ErrStale)
	r.equal("data", r.field(late, "data.a"), `"theirs"`)
	r.equal("after the refused create", r.observeSince(since, late).Exists, true)

	r.equal("for a later commit", r.observeSince(time.Now(), r.res(configMap("next", ""))).Exists, true)
}

func TestASharedReadShowsTheAgentsOwnWrites(t *testing.T) {
	r := newRig(t)
	since := time.Now()
	namespace := object.EnsuredNamespace(r.cluster.Scope(), r.ns+"-new", "", "")
	r.equal("exists", r.observeSince(since, namespace).Exists, false)
	r.apply(resource.Step{Action: api.Create, Intent: resource.Intent{Want: namespace}})
	r.equal("exists", r.observeSince(since, namespace).Exists, true)
}

func TestAWatchThatTheServerEndsGoesOnWithoutAList(t *testing.T) {
	r := newRig(t)
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	for i := range 3 {
		value := fmt.Sprintf(`"edit%d"`, i)
		r.kubectl("patch", "configmap/c", "-p", `{"data":{"a":`+value+`}}`)
		r.eventually(func() error {
			if got := r.at(r.observe(want).Live, "data.a"); got != value {
				return fmt.Errorf("observed %s", got)
			}
			return nil
		})
		r.equal("watches", r.proxy.CloseWatches(), 1)
	}
	r.equal("lists", r.count("list", "configmaps"), 1)
}

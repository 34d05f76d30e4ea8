package kube_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func (r *rig) evidence(err error) api.Evidence {
	r.Helper()
	var unhealthy *resource.Unhealthy
	if !errors.As(err, &unhealthy) {
		r.Fatalf("got %v, want evidence", err)
	}
	return unhealthy.Evidence
}

func (r *rig) podIs(reason string) {
	r.Helper()
	r.eventually(func() error {
		if r.kubectl("get", "pods", "-o=jsonpath={.items[*].status.containerStatuses[0].state.waiting.reason}") != reason {
			return errors.New("no pod is in " + reason)
		}
		return nil
	})
}

func TestAFailedWaitNamesTheContainerAndTheReason(t *testing.T) {
	r := newRig(t)
	web := r.res(deployment("", "image: web:broken"))
	have := r.apply(r.plan(web))
	r.podIs("ImagePullBackOff")
	_, err := r.fleet.Wait(t.Context(), resource.Waiting{Want: web, Have: have, Timeout: time.Millisecond})
	evidence := r.evidence(err)
	r.equal("evidence", []string{evidence.Object, evidence.Container, evidence.Reason}, []string{web.ID.String(), "web", "ImagePullBackOff"})

	invalid := r.res(deployment("", "image: 'WEB::1'"))
	_, err = r.fleet.Wait(t.Context(), resource.Waiting{Want: invalid, Have: r.apply(r.plan(invalid)), Timeout: 24 * time.Hour})
	r.equal("reason", r.evidence(err).Reason, "InvalidImageName")
}

func TestAnOutageDoesNotFailAWait(t *testing.T) {
	r := newRig(t)
	image := "web:slow-" + r.ns
	web := r.res(deployment("", "image: "+image))
	have := r.apply(r.plan(web))
	r.proxy.Refuse()
	r.eventually(func() error {
		if r.observe(web).Err == nil {
			return errors.New("the outage is not noticed")
		}
		return nil
	})
	mend := sync.OnceFunc(func() {
		r.box.Release(image)
		r.kubectl("rollout", "status", "deployment/web")
		r.ok(r.proxy.Resume())
	})
	_, err := r.fleet.Wait(t.Context(), resource.Waiting{Want: web, Have: have, Timeout: time.Nanosecond, Progress: func(string) { mend() }})
	r.ok(err)
}

func TestJobsAreWaitedForAndReplacedWhenChanged(t *testing.T) {
	r := newRig(t)
	image := "task:slow-" + r.ns
	slow := r.res(job("", "", image))
	have := r.apply(r.plan(slow))
	r.equal("ready while running", have.Health.Ready, false)
	_, err := r.fleet.Wait(t.Context(), resource.Waiting{Want: slow, Have: have, Timeout: 3 * time.Minute, Progress: func(string) { r.box.Release(image) }})
	r.ok(err)
	r.settled(slow)

	crash := r.res(job("", "", "task:crash"))
	step := r.sync(crash, api.Replace)
	r.equal("reversible or destructive", step.Reversible || step.Destructive, false)
	seen, err := r.wait(crash, r.observe(crash))
	r.equal("object", r.evidence(err).Object, crash.ID.String())

	step.Intent = r.intent(crash)
	r.equal("a retry keeps the failed Job", r.apply(step).UID == seen.UID, false)
}

func TestAJobRemovedByItsTTLIsJudgedByHowItEnded(t *testing.T) {
	r := newRig(t)
	for image, succeeds := range map[string]bool{"task:1": true, "task:crash": false} {
		task := r.res(job("", "ttlSecondsAfterFinished: 0,", image))
		have := r.apply(r.plan(task))
		r.kubectl("wait", "--for=delete", "job/task", "--timeout=3m")
		if _, err := r.wait(task, have); succeeds {
			r.ok(err)
		} else {
			r.equal("reason", r.evidence(err).Reason, "Failed")
		}
	}
}

func TestUndoReplacesAPodStuckOnTheBadRevision(t *testing.T) {
	r := newRig(t)
	good := r.res(workload("StatefulSet", "", "image: web:1"))
	r.apply(r.plan(good))
	r.healthy(good)
	r.apply(r.plan(r.res(workload("StatefulSet", "", "image: web:broken"))))
	r.podIs("ImagePullBackOff")
	_, err := r.fleet.Wait(t.Context(), resource.Waiting{Want: good, Have: r.apply(r.plan(good, undo)), Timeout: 3 * time.Minute, Undo: true})
	r.ok(err)
	r.equal("image", r.kubectl("get", "pod/web-0", "-o=jsonpath={.spec.containers[0].image}"), "web:1")
}

func TestCountedObjectsMustExistAndBeReady(t *testing.T) {
	r := newRig(t)
	pods := object.Counted(r.cluster.Scope(), "v1", "Pod", r.ns, "app=web", "", "")
	r.equal("ready with no match", r.observe(pods).Health.Ready, false)
	r.apply(r.plan(r.res(deployment("", "image: web:1"))))
	r.equal("message", r.healthy(pods).Health.Message, "1/1 ready")
	r.kubectl("run", "bad", "--image=web:broken", "--labels=app=web")
	r.equal("ready with one that is not", r.observe(pods).Health.Ready, false)
	r.equal("writes", len(r.proxy.Matching(func(q sandbox.Request) bool { return q.IsWrite() && q.Resource == "pods" })), 0)
}

package agent_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
)

func one(u api.UnitID, value string) commit {
	return commit{units: map[api.UnitID]objects{u: {plain: value}}}
}

func TestSecondRollbackDoesNotRedeployTheBadVersion(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.commit(one(a, "g2"))
		rollback := api.Request{Verb: api.VerbRollback, Unit: string(a)}
		h.now(func() { h.request(rollback) })
		h.pass(200 * time.Millisecond) // g1 is written, and not ready yet
		h.send(rollback)
		h.expect(a, api.RolledBack, plain, "g1")
	})
}

func TestResumingAllLeavesAForgottenUnitForgotten(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.send(api.Request{Verb: api.VerbForget, Unit: string(a)})
		h.do(func() { h.set(plain, &object{UID: h.objects[plain].UID, Value: "g-theirs"}) })
		h.send(api.Request{Verb: api.VerbPause, Unit: "*"})
		h.send(api.Request{Verb: api.VerbResume, Unit: "*"})
		h.expect(a, api.Paused, plain, "g-theirs")
		h.send(api.Request{Verb: api.VerbResume, Unit: string(a)})
		h.expect(a, api.Healthy, plain, "g1")
	})
}

func TestForgetReportsWhatItCannotHandBack(t *testing.T) {
	for _, force := range []bool{false, true} {
		scenario(t, func(h *history) {
			h.commit(one(a, "g1"))
			h.do(func() { h.outage = errors.New("forbidden") })
			h.send(api.Request{Verb: api.VerbForget, Unit: string(a)})
			h.pass(time.Hour)
			h.expect(a, api.Blocked, plain, "g1")
			h.expectMessage(a, "forbidden")
			if force {
				h.send(api.Request{Verb: api.VerbForget, Unit: string(a), Force: true})
			} else {
				h.do(func() { h.outage = nil })
			}
			h.expect(a, api.Paused, plain, "g1")
			h.now(func() {
				if marked := h.objects[plain].Marked; marked != force {
					t.Errorf("with force=%v, marked is %v", force, marked)
				}
			})
		})
	}
}

func TestKeptListDropsDeletedObjects(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1", other: "g2"}}})
		h.send(api.Request{Verb: api.VerbForget, Unit: string(a)})
		h.do(func() { h.set(plain, nil) })
		h.pass(time.Hour)
		h.do(func() {
			if kept := h.status.Units[a].Kept; !slices.Equal(kept, []string{other.String()}) {
				t.Errorf("kept: %v, want only %s", kept, other)
			}
		})
	})
}

func TestPausingAllCoversAUnitThatArrivesWithIt(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		// The new unit comes while the pause waits for a write of the old one.
		for _, next := range []func(){
			func() { h.slow, h.commits = 5*time.Second, append(h.commits, one(a, "g2")) },
			func() { h.request(api.Request{Verb: api.VerbPause, Unit: "*"}) },
			func() {
				h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g2"}, b: {other: "g3"}}})
			},
		} {
			h.now(next)
			h.running().Poke()
			h.pass(time.Second)
		}
		h.settle()
		h.expect(b, api.Paused, other, "")
	})
}

func TestOnlyResumeEndsAPauseOfAll(t *testing.T) {
	scenario(t, func(h *history) {
		h.send(api.Request{Verb: api.VerbPause, Unit: "*"})
		for _, verb := range []api.Verb{api.VerbRetry, api.VerbApprove, api.VerbPromote, api.VerbRollback, api.VerbForget} {
			h.send(api.Request{Verb: verb, Unit: "*"})
		}
		h.commit(one(a, "g1"))
		h.expect(a, api.Paused, plain, "")
		h.send(api.Request{Verb: api.VerbResume, Unit: "*"})
		h.expect(a, api.Healthy, plain, "g1")
	})
}

func TestEachOfManyQueuedRequestsRunsOnce(t *testing.T) {
	scenario(t, func(h *history) {
		for _, value := range []string{"g1", "g2", "g3"} {
			h.commit(one(a, value))
		}
		// No request is deleted while the state cannot be written.
		h.now(func() {
			h.unwritable = true
			h.request(api.Request{Verb: api.VerbPause, Unit: string(a)})
			for range 150 {
				h.request(api.Request{Verb: api.VerbRetry, Unit: string(a)})
			}
		})
		h.pass(5 * time.Second)
		h.send(api.Request{Verb: api.VerbResume, Unit: string(a)})
		h.expect(a, api.Healthy, plain, "g3")
		if n := strings.Count(h.log.String(), `"message":"pause"`); n != 1 {
			t.Errorf("the first request ran %d times", n)
		}
	})
}

func TestForgetSaysThatItWaitsForTheState(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.now(func() { h.unwritable = true; h.request(api.Request{Verb: api.VerbForget, Unit: string(a)}) })
		h.pass(time.Minute)
		h.expectMessage(a, "have not all been handed back")
	})
}

package agent_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// now changes something, or reads it, without letting time pass.
func (h *history) now(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) expectMessage(u api.UnitID, part string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.status.Units[u]; !strings.Contains(string(s.Reason)+": "+s.Message, part) {
		h.t.Errorf("%s says %s: %q, want %q", u, s.Reason, s.Message, part)
	}
}

func (h *history) restart() {
	h.stop()
	h.boot()
}

func TestUnwritableStateIsReportedAndHealingGoesOn(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1"}, b: {other: "g2"}}})
		h.now(func() {
			h.unwritable, h.commits = true, append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g3"}, b: {other: "g2"}}})
		})
		for range 2 {
			h.pass(20 * time.Second)
			h.now(func() { h.set(other, nil); h.set(plain, nil) })
			h.pass(20 * time.Second)
			h.expect(a, api.Blocked, plain, "g1")
			h.expectMessage(a, "StateUnwritable: the state cannot be written: denied")
			h.expect(b, api.Healthy, other, "g2")
			h.now(func() {
				if s := h.status; s.State != api.Blocked || len(s.Errors) != 1 {
					t.Errorf("the status is %s with the errors %q", s.State, s.Errors)
				}
			})
			h.restart()
		}
		h.settle()
		h.pass(time.Minute)
		h.expect(a, api.Healthy, plain, "g3")
	})
}

func TestChangeThatLocksTheAgentOutIsUndone(t *testing.T) {
	for name, before := range map[string]objects{"a new policy": {plain: "g1"}, "a changed policy": {plain: "g1", policyID: "g-allow"}} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " crash=", crash), func(t *testing.T) {
				scenario(t, func(h *history) {
					h.commit(commit{units: map[api.UnitID]objects{a: before}})
					h.now(func() {
						h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g2", policyID: locksOut}}})
					})
					h.running().Poke()
					h.pass(time.Second)
					if crash {
						h.restart()
					}
					h.settle()
					h.expect(a, api.RolledBack, plain, "g1")
					h.expect(a, api.RolledBack, policyID, before[policyID])
					h.expectMessage(a, "LockedOut")
				})
			})
		}
	}
}

func TestRestoredStateHealsNothingUntilACommitIsApplied(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1", other: "g1"}}})
		var backup record
		h.now(func() { backup = h.records["private/head"] })
		h.commit(one(a, "g2"))
		h.stop()
		h.now(func() { h.records["private/head"], h.gitDown = record{backup.data, "restored/1"}, true })
		for range 2 {
			h.boot()
			h.pass(time.Minute)
			h.expect(a, api.Blocked, plain, "g2")
			h.expect(a, api.Blocked, other, "")
			h.expectMessage(a, "StateRestored")
			h.stop()
		}
		h.boot()
		h.settle()
		h.do(func() { h.set(plain, nil) })
		h.expect(a, api.Healthy, plain, "g2")
	})
}

func TestTimeOutOfSightDoesNotCountTowardASoak(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.now(func() { h.setOutage(resource.Transient(errors.New("connection refused"))) })
		h.pass(5 * time.Minute)
		h.expect(a, api.Blocked, plain, "g1")
		h.expectMessage(a, "ClusterUnreachable: connection refused")
		back := time.Now().Truncate(time.Second)
		h.do(func() { h.setOutage(nil) })
		h.expect(a, api.Healthy, plain, "g1")
		h.now(func() {
			if since := h.status.Units[a].HealthySince; since.Before(back) {
				t.Errorf("healthy since %s, and unseen until %s", since, back)
			}
		})
	})
}

func TestFirstErrorOfAUnitWithComponentsIsNoBlock(t *testing.T) {
	scenario(t, func(h *history) {
		components := id("Counted", "", "pods")
		h.do(func() { h.set(components, &object{Value: good}) })
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1", components: ""}}})
		h.pass(10 * time.Minute)
		h.now(func() { h.faults = 2 })
		h.pass(20 * time.Second)
		h.now(func() { h.faults = 0 })
		h.settle()
		h.now(func() {
			if story := strings.Join(h.story, "\n"); strings.Contains(story, "is Blocked") || !strings.Contains(h.log.String(), "will try again") {
				t.Error("want an error that is retried, and no block")
			}
		})
	})
}

func TestPendingApprovalWakesNoOtherUnit(t *testing.T) {
	scenario(t, func(h *history) {
		units := map[api.UnitID]objects{a: {plain: "g1"}, b: {other: "g2"}}
		h.commit(commit{units: units, blocked: b, approves: true, approval: resource.ApproveAlways})
		h.commit(commit{units: units, blocked: b, approval: resource.ApproveAlways})
		h.now(func() { clear(h.observations); clear(h.loads) })
		h.pass(5 * time.Minute)
		h.now(func() {
			if len(h.observations) > 0 || h.loads["1"] > 0 {
				t.Errorf("while idle it observed %v, and loaded %v", h.observations, h.loads)
			}
		})
		h.now(func() { h.commits[1].blocked, h.commits[2].blocked = "", "" })
		h.settle()
		h.expect(b, api.Healthy, other, "g2")
	})
}

func TestPollsBackOffAndObeyRetryAfter(t *testing.T) {
	for retryAfter, most := range map[time.Duration]int{0: 20, 5 * time.Minute: 2} {
		scenario(t, func(h *history) {
			h.commit(one(a, "g1"))
			h.now(func() { h.gitDown, h.retryAfter, h.polls = true, retryAfter, nil })
			for range 59 { // as many as there would be polls
				h.pass(10 * time.Second)
				if retryAfter > 0 {
					h.running().Poke()
				}
			}
			h.now(func() {
				if n := len(h.polls); n < 2 || n > most {
					t.Errorf("with Retry-After %s it polled %d times in ten minutes, want 2 to %d", retryAfter, n, most)
				}
			})
		})
	}
}

func TestClusterIsDisconnectedOnceItsUnitsAreGone(t *testing.T) {
	scenario(t, func(h *history) {
		eu := resource.Target{Name: "eu"}
		retains := func(want bool) {
			t.Helper()
			h.now(func() {
				if got := slices.Contains(h.life.retained, eu); got != want {
					t.Errorf("it stays connected to %v", h.life.retained)
				}
			})
		}
		h.commit(commit{units: map[api.UnitID]objects{a: {data: "g1"}}, cluster: eu.Name})
		h.commit(commit{})
		h.expect(a, api.AwaitingApproval, data, "g1")
		retains(true)
		h.commit(commit{approves: true})
		retains(false)
	})
}

func TestLockoutIsUndoneWithRollbackOff(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1"}}, noRollback: true})
		h.now(func() {
			h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g1", policyID: locksOut}}, noRollback: true})
		})
		h.pass(time.Minute)
		h.now(func() {
			h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g1"}}, noRollback: true})
		})
		h.pass(time.Hour)
		h.expect(a, api.Healthy, policyID, "")
	})
}

func TestUnitIsNotHealthyWithoutAnObjectThatItShares(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1"}, b: {plain: "g1", other: "g2"}}})
		h.send(api.Request{Verb: api.VerbPause, Unit: string(a)})
		h.now(func() { h.set(plain, nil) })
		h.pass(time.Minute)
		h.expect(b, api.Degraded, plain, "")
		h.send(api.Request{Verb: api.VerbResume, Unit: string(a)})
		h.expect(b, api.Healthy, plain, "g1")
	})
}

func TestUnitIsNotHealthyWhileItsHealWaits(t *testing.T) {
	scenario(t, func(h *history) {
		inside := id("Plain", "ns", "p5")
		h.do(func() { h.set(namespaceID, &object{UID: h.next()}) })
		h.commit(commit{units: map[api.UnitID]objects{a: {inside: "g1"}}})
		h.now(func() { h.set(namespaceID, nil); h.set(inside, nil) })
		h.pass(2 * time.Second)
		h.expect(a, api.Progressing, inside, "")
		h.expectMessage(a, "Healing")
		h.settle()
		h.expect(a, api.Drifted, inside, "")
	})
}

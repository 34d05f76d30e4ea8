package agent_test

import (
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
)

func TestStatusIsPublishedAfterARestartWhileAUnitWaits(t *testing.T) {
	units := map[api.UnitID]objects{a: {plain: "g1"}, b: {other: "g2"}}
	for name, c := range map[string]commit{"soak": {units: units, chained: true, soak: 24 * time.Hour}, "rendering": {units: units, rendering: b}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(h *history) {
				h.now(func() { h.commits = append(h.commits, c) })
				h.pass(time.Minute)
				h.restart()
				h.now(func() {
					h.set(plain, &object{UID: h.objects[plain].UID, Value: "g1", Marked: true, sick: name == "rendering"})
				})
				h.pass(time.Minute)
				h.now(func() { h.request(api.Request{Verb: api.VerbPause, Unit: string(a)}) })
				h.pass(time.Hour)
				h.now(func() {
					if h.status == nil {
						t.Error("no status was published in the hour after a restart")
					}
				})
			})
		})
	}
}

func (h *history) restore(backup record) {
	h.stop()
	h.now(func() { h.records["private/head"] = record{backup.data, "restored/1"} })
	h.boot()
	h.pass(5 * time.Minute)
}

func TestRollbackInABackupDoesNotDowngrade(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.commit(one(a, "g2"))
		h.send(api.Request{Verb: api.VerbRollback, Unit: string(a)})
		var backup record
		h.now(func() { backup = h.records["private/head"] })
		h.send(api.Request{Verb: api.VerbRetry, Unit: string(a)})
		h.expect(a, api.Healthy, plain, "g2")
		h.restore(backup)
		h.now(func() {
			if v := h.objects[plain].Value; v != "g2" {
				t.Errorf("git and the cluster had g2, and the restore healed it to %s", v)
			}
		})
		h.send(api.Request{Verb: api.VerbRetry, Unit: string(a)})
		h.expect(a, api.Healthy, plain, "g2")
	})
}

func TestBackupThatGitConfirmsIsHealedAgain(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(one(a, "g1"))
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "c2", data: "g2"}}}) // fails; undo keeps the data
		var backup record
		h.now(func() { backup = h.records["private/head"] })
		revert := one(a, "g1")
		h.commit(revert)
		h.do(func() { h.set(data, nil) })
		h.restore(backup)
		h.now(func() { h.set(plain, nil) })
		h.pass(time.Hour)
		h.now(func() {
			if h.objects[plain] == nil {
				t.Errorf("p1 was deleted an hour ago and is not healed; the unit is %s", h.status.Units[a].State)
			}
		})
	})
}

func TestOneRefusalAtARestartFailsNoAttempt(t *testing.T) {
	scenario(t, func(h *history) {
		h.commit(commit{units: map[api.UnitID]objects{a: {plain: "g1", policyID: "g-a"}}})
		h.now(func() {
			h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {plain: "g2", policyID: "g-b"}}})
		})
		h.running().Poke()
		h.pass(300 * time.Millisecond)
		h.stop()
		h.now(func() { h.unwritable = true })
		h.boot()
		h.pass(time.Second)
		h.now(func() { h.unwritable = false })
		h.settle()
		h.expect(a, api.Healthy, plain, "g2")
	})
}

func TestSlowRenderAtAStartDoesNotHealToOldContent(t *testing.T) {
	for rendering, want := range map[time.Duration]string{10 * time.Second: "g-hand", time.Minute: "g1"} {
		scenario(t, func(h *history) {
			h.commit(one(a, "g1"))
			h.stop()
			h.now(func() {
				h.set(plain, &object{UID: h.next(), Value: "g-hand"})
				h.commits = append(h.commits, commit{units: map[api.UnitID]objects{a: {other: "g2"}}, rendering: a})
			})
			h.boot()
			h.pass(rendering)
			h.now(func() {
				if got := h.objects[plain].Value; got != want {
					t.Errorf("after %s the object is %s, want %s", rendering, got, want)
				}
			})
		})
	}
}

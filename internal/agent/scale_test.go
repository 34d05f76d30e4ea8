package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// crowd is a commit of many units with one object each.
func crowd(units int, value func(i int) string) commit {
	c := commit{units: map[api.UnitID]objects{}}
	for i := range units {
		c.units[api.AppID("local", fmt.Sprintf("u%04d", i))] = objects{id("Plain", "", fmt.Sprint(i)): value(i)}
	}
	return c
}

// unchecked turns off the model's checks, which read the whole state at every
// write, and returns the number of times that the state is written.
func (h *history) unchecked() *int {
	writes := new(0)
	h.do(func() { h.inspect, h.stored = func(resource.Step, *object) {}, func() { *writes++ } })
	return writes
}

func TestALargeCommitWritesTheStateInFewBatches(t *testing.T) {
	scenario(t, func(h *history) {
		const units = 1000
		writes := h.unchecked()
		h.commit(crowd(units, func(int) string { return good }))
		h.expect("app/local/u0999", api.Healthy, id("Plain", "", "999"), good)
		if *writes == 0 || *writes > units/20 {
			t.Errorf("%d units wrote the state %d times", units, *writes)
		}
	})
}

func TestACommitLooksOnlyAtTheUnitsThatItChanges(t *testing.T) {
	scenario(t, func(h *history) {
		h.unchecked()
		h.commit(crowd(50, func(int) string { return good }))
		h.do(func() { clear(h.observations) })
		h.commit(crowd(50, func(i int) string { return good + map[int]string{7: "2"}[i] }))
		h.expect("app/local/u0007", api.Healthy, id("Plain", "", "7"), "g2")
		if len(h.observations) != 1 {
			t.Errorf("observed %v, want only the object that changed", h.observations)
		}
	})
}

func TestUnitsThatWaitForHealthHoldUpNoOthers(t *testing.T) {
	scenario(t, func(h *history) {
		const units = 600 // more than plan and write at once
		h.unchecked()
		written := 0
		h.do(func() {
			h.inspect = func(resource.Step, *object) {
				written++
				for unit, s := range h.status.Units {
					if s.State == api.Failed {
						t.Errorf("write %d waited until %s had timed out", written, unit)
						return
					}
				}
			}
		})
		h.commit(crowd(units, func(int) string { return stuck }))
		if written != units || !strings.Contains(string(h.status.Units["app/local/u0599"].Reason), "Unhealthy") {
			t.Errorf("%d of %d were written, and the last is %+v", written, units, h.status.Units["app/local/u0599"])
		}
	})
}

func TestAHealGoesAheadOfALargeCommit(t *testing.T) {
	scenario(t, func(h *history) {
		const units = 1000
		h.unchecked()
		first, second := crowd(units, func(int) string { return good }), crowd(units, func(int) string { return "g2" })
		const last = "app/local/z"
		first.units[last], second.units[last] = objects{plain: good}, objects{plain: good}
		h.commit(first)
		var written []resource.ID
		h.do(func() {
			h.inspect = func(step resource.Step, _ *object) {
				if written = append(written, step.ID); len(written) == 1 {
					h.set(plain, nil)
				}
			}
		})
		h.commit(second)
		if at := slices.Index(written, plain); at < 0 || at > units*2/3 {
			t.Errorf("the heal was write %d of %d", at, len(written))
		}
	})
}

func TestManyUnitsThatShareAnObjectChangeAndLeave(t *testing.T) {
	scenario(t, func(h *history) {
		h.unchecked()
		for _, value := range []string{good, "g2"} {
			c := crowd(300, func(int) string { return value })
			for _, own := range c.units {
				own[plain] = good
			}
			h.commit(c)
			h.expect("app/local/u0299", api.Healthy, id("Plain", "", "299"), value)
		}
		h.commit(commit{approves: true})
		if len(h.objects)+len(h.status.Units) > 0 {
			t.Errorf("%d objects and %d units are left", len(h.objects), len(h.status.Units))
		}
	})
}

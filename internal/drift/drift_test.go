package drift

import (
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

func edit(manager string) []api.Step {
	return []api.Step{{
		Action: api.Update, ObjectID: resource.ID{Kind: "Deployment", Name: "web"}, Reversible: true,
		Changes: []api.Change{{Path: "spec.replicas", Manager: manager}},
	}}
}

func TestOnlyAControllerThatKeepsAtItWinsAField(t *testing.T) {
	for name, c := range map[string]struct {
		manager     string
		every       time.Duration
		heals       int
		fight, wait bool
	}{
		"a controller":           {"operator", time.Second, fightRounds, true, true},
		"a controller, rarely":   {"operator", time.Hour, 100, false, false},
		"a person":               {"kubectl-edit", time.Second, 100, false, false},
		"a script in a hot loop": {"kubectl-patch", time.Millisecond, burstHeals, false, true},
	} {
		var tracker Tracker
		var v Verdict
		now, heals := time.Now(), 0
		for ; heals < 100; heals++ {
			if v = tracker.Judge(edit(c.manager), resource.DriftHeal, now); len(v.Leave) > 0 {
				break
			}
			tracker.Healed(edit(c.manager), now)
			now = now.Add(c.every)
		}
		if heals != c.heals || (len(v.Fights) > 0) != c.fight || (v.Again > 0) != c.wait {
			t.Errorf("%s: healed %d times, then %+v", name, heals, v)
		}
	}
}

func TestWhatHealingMustNotDoIsReported(t *testing.T) {
	destructive := edit("kubectl-edit")
	destructive[0].Destructive = true
	for mode, steps := range map[resource.DriftMode][]api.Step{resource.DriftReport: edit("kubectl-edit"), resource.DriftHeal: destructive} {
		v := new(Tracker).Judge(steps, mode, time.Now())
		if !v.Leave[steps[0].ObjectID] || len(v.Reported) != 1 || v.Reported[0].Manager != "kubectl-edit" || v.Reported[0].Field != "spec.replicas" {
			t.Errorf("%s: got %+v", mode, v)
		}
	}
}

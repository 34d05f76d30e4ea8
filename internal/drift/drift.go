// Package drift classifies changes made outside git: who made them, and whether
// to heal them, report them, or give up a fight over a field.
package drift

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

const (
	// A controller that takes a field back this often within the window is in a
	// fight. People get no such allowance.
	fightRounds = 5
	fightWindow = 10 * time.Minute
	// Past this many heals of one object within the burst window, each further
	// one waits, so that a loop that is no fight cannot flood the API server.
	burstHeals  = 20
	burstWindow = 10 * time.Second
	// maxRecords bounds what status keeps of one object.
	maxRecords = 10
)

type field struct {
	id   resource.ID
	path string
}

// Tracker remembers one unit's recent heals. The zero value is ready to use.
type Tracker struct {
	heals map[field][]time.Time
}

// Verdict is what to do about a plan toward the last good content.
type Verdict struct {
	// Leave has the objects not to write now.
	Leave map[resource.ID]bool
	// Reported is the drift that stays, and Fights the fields to give up.
	Reported []api.Drift
	Fights   []unit.Fight
	// Again, if not zero, is how soon to look again at what was left.
	Again time.Duration
}

// Judge sorts the steps of such a plan.
func (t *Tracker) Judge(steps []api.Step, mode resource.DriftMode, now time.Time) Verdict {
	t.forget(now)
	v := Verdict{Leave: map[resource.ID]bool{}}
	for _, step := range steps {
		if mode == resource.DriftReport || step.Destructive || !step.Reversible {
			v.Leave[step.ObjectID] = true
			v.Reported = append(v.Reported, Describe(step, api.Reported, now)...)
			continue
		}
		for _, c := range step.Changes {
			if step.Action == api.Update && controller(c.Manager) && t.since(field{step.ObjectID, c.Path}, now.Add(-fightWindow)) >= fightRounds {
				v.Fights = append(v.Fights, unit.Fight{ID: step.ObjectID, Drift: record(step, c, api.Fight, now)})
				v.Leave[step.ObjectID], v.Again = true, time.Millisecond
				delete(t.heals, field{step.ObjectID, c.Path}) // so that a retry starts the count afresh
			}
		}
		if !v.Leave[step.ObjectID] && t.since(field{id: step.ObjectID}, now.Add(-burstWindow)) >= burstHeals {
			v.Leave[step.ObjectID], v.Again = true, time.Second
			v.Reported = append(v.Reported, Describe(step, api.Reported, now)...)
		}
	}
	return v
}

// Healed notes the steps that were made, and describes them.
func (t *Tracker) Healed(steps []api.Step, now time.Time) []api.Drift {
	if t.heals == nil {
		t.heals = map[field][]time.Time{}
	}
	var records []api.Drift
	for _, step := range steps {
		t.heals[field{id: step.ObjectID}] = append(t.heals[field{id: step.ObjectID}], now)
		for _, c := range step.Changes {
			if f := (field{step.ObjectID, c.Path}); step.Action == api.Update && controller(c.Manager) {
				t.heals[f] = append(t.heals[f], now)
			}
		}
		records = append(records, Describe(step, api.Healed, now)...)
	}
	return records
}

func (t *Tracker) since(f field, start time.Time) int {
	n := 0
	for _, at := range t.heals[f] {
		if at.After(start) {
			n++
		}
	}
	return n
}

func (t *Tracker) forget(now time.Time) {
	for f, times := range t.heals {
		t.heals[f] = slices.DeleteFunc(times, func(at time.Time) bool { return now.Sub(at) > fightWindow })
	}
	maps.DeleteFunc(t.heals, func(_ field, times []time.Time) bool { return len(times) == 0 })
}

// controller tells a program's field manager from the tools that people type into.
func controller(manager string) bool {
	return manager != "" && !strings.HasPrefix(manager, "kubectl") && manager != "k9s"
}

// Describe says what a drift step found: each field, who wrote it and when.
func Describe(step api.Step, outcome api.DriftOutcome, now time.Time) []api.Drift {
	if step.Action == api.Create {
		return []api.Drift{record(step, api.Change{}, outcome, now)}
	}
	changes := step.Changes
	if len(changes) == 0 { // only its ownership differs
		changes = []api.Change{{Path: "metadata"}}
	}
	var records []api.Drift
	for _, c := range changes[:min(len(changes), maxRecords)] {
		records = append(records, record(step, c, outcome, now))
	}
	return records
}

func record(step api.Step, c api.Change, outcome api.DriftOutcome, now time.Time) api.Drift {
	d := api.Drift{Object: step.String(), Field: c.Path, Manager: c.Manager, Time: c.Time, Outcome: outcome}
	if d.Time.IsZero() {
		d.Time = now
	}
	d.Time = d.Time.UTC().Truncate(time.Second)
	return d
}

// KeepTimes gives drift that was reported before the time it was first seen,
// so that looking again does not change the status.
func KeepTimes(reported, earlier []api.Drift) []api.Drift {
	for i, d := range reported {
		for _, e := range earlier {
			if d.Manager == "" && e.Manager == "" && e.Object == d.Object && e.Field == d.Field {
				reported[i].Time = e.Time
			}
		}
	}
	return reported
}

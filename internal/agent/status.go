package agent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
)

// recorded is the part of a unit's status that the commit and the record give.
func recorded(w *planner.World, state *journal.Journal, id api.UnitID) api.UnitStatus {
	rec := state.Unit(id)
	s := api.UnitStatus{Cluster: rec.Cluster, Needs: rec.Needs, Pause: w.Pause(id), Drift: slices.Clone(rec.Healed)}
	if u := w.Unit(id); u != nil && !u.Foreign {
		s.Cluster, s.Needs, s.Info = u.Target.Name, u.Needs, u.Info
	}
	if good := rec.LastGood(); good != nil {
		s.AppliedRevision, s.AppliedDigest = rec.Good[0].Revision, state.Keyed(good.Digest)
		s.HealthySince, s.SourceDigest = rec.HealthySince, rec.SourceDigest
	}
	for _, g := range rec.Good {
		if g.Content.Digest != planner.Removed {
			s.Good = append(s.Good, g.Revision)
		}
	}
	for _, k := range state.Meta().Kept {
		if k.Unit == id {
			s.Kept = append(s.Kept, k.ID.String())
		}
	}
	return s
}

// underway is the status of a unit whose attempt is running.
func (a *Agent) underway(w *planner.World, id api.UnitID, message string) api.UnitStatus {
	s, rec := recorded(w, a.state, id), a.state.Unit(id)
	s.State, s.Reason, s.Message = api.Progressing, "Applying", message
	if rec.Attempt != nil && rec.Attempt.Phase == journal.Undoing {
		s.Reason, s.Message, s.Evidence = "RollingBack", rec.Hold.Message, rec.Hold.Evidence
	}
	return s
}

// describe is the status of a unit on which no job is running.
func (a *Agent) describe(w *planner.World, id api.UnitID, slot *slot) api.UnitStatus {
	s, rec, f := recorded(w, a.state, id), a.state.Unit(id), slot.found
	s.Plan, s.Pending = cmp.Or(f.awaiting, f.overwrites), f.pruning.Pending
	for _, fight := range rec.Fights {
		s.Drift = slices.Insert(s.Drift, 0, fight.Drift)
	}
	s.Drift = slices.Concat(f.drifted, s.Drift)
	for _, c := range f.components {
		if c.warning != "" {
			s.Info.Warnings = append(slices.Clip(s.Info.Warnings), c.Object+": "+c.warning)
		}
		s.Components = append(s.Components, c.Component)
		tally(&s.Ready, c.Ready)
		switch c.kind {
		case "Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job":
			tally(&s.Workloads, c.Ready)
		case "KafkaTopic":
			tally(&s.Topics, c.Ready)
		}
	}
	v := situation{w, rec, w.Goal(id), slot}.verdict()
	s.State, s.Reason, s.Message = v.state, v.reason, v.message
	if hold := rec.Hold; hold != nil && (s.State == api.Failed || s.State == api.RolledBack) {
		s.HeldRevision, s.Evidence, s.Left = hold.Revision, hold.Evidence, hold.Left
	}
	return s
}

func tally(c *api.Count, ready bool) {
	if c.Total++; ready {
		c.Ready++
	}
}

// document puts the units' status together.
func document(w *planner.World, state *journal.Journal, units map[api.UnitID]api.UnitStatus, errs ...error) *api.Status {
	meta := state.Meta()
	s := &api.Status{Version: 1, Revision: w.Revision, Earlier: meta.Earlier, State: api.Healthy, Units: units}
	if w.Desired != nil && len(w.Desired.Errors) > 0 {
		s.State, s.Errors = api.Invalid, slices.Clone(w.Desired.Errors)
	} else if w.Desired == nil && len(units) == 0 {
		s.State = api.Blocked
	}
	for _, err := range errs {
		if err != nil {
			s.Errors = append(s.Errors, err.Error())
		}
	}
	for _, k := range meta.Kept {
		if _, present := units[k.Unit]; !present {
			s.Kept = append(s.Kept, fmt.Sprintf("%s (from %s)", k.ID, k.Unit))
		}
	}
	// An Environment's counts take in its Apps'.
	apps := map[api.UnitID]api.Count{}
	for id, u := range units {
		if u.State.Worse(s.State) {
			s.State = u.State
		}
		if id.Kind() == api.AppUnit {
			sum := apps[api.EnvID(id.Place())]
			apps[api.EnvID(id.Place())] = api.Count{Ready: sum.Ready + u.Workloads.Ready, Total: sum.Total + u.Workloads.Total}
		}
	}
	for id, sum := range apps {
		if env, ok := units[id]; ok {
			env.Workloads = api.Count{Ready: env.Workloads.Ready + sum.Ready, Total: env.Workloads.Total + sum.Total}
			units[id] = env
		}
	}
	return s
}

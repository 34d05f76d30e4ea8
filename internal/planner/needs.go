package planner

import (
	"context"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// collectContainers finds the Namespaces and CRDs that the tasks need from other units.
func (d *draft) collectContainers() {
	for _, t := range d.Tasks {
		for _, c := range d.w.containersOf(t.Source.ID) {
			if place, ok := d.place[c.ID]; (!ok || !d.Tasks[place].Owned) && !slices.Contains(d.othersContainers, c) {
				d.othersContainers = append(d.othersContainers, c)
			}
		}
	}
}

// findEnablers lists what changes in this plan and may change the server's verdict
// on other steps: the unit's own, and other units' Namespaces and CRDs.
func (d *draft) findEnablers() {
	changes := func(r *resource.Resource, have resource.Observed) bool {
		applied := d.w.State.Claims(r.ID).Entry.Resource
		return !have.Exists || applied == nil || applied.Digest != r.Digest
	}
	for _, t := range d.Tasks {
		r := t.Source
		// A webhook also changes with whatever of the unit serves it.
		if r.Use == resource.Ensured || r.Intercepts && d.Mode != Heal || r.Gate && r.Use == resource.Managed && changes(r, t.Step.Intent.Have) {
			d.enablers = append(d.enablers, r)
		}
	}
	for _, c := range d.othersContainers {
		have, writer := d.seen[c.ID], d.w.maker(c.ID)
		switch {
		case have.Err != nil || !changes(c, have) && have.Health.Ready && !have.Terminating:
			continue
		case have.Terminating:
			d.wait(api.ReasonTerminating, c.ID, "waits until %s is gone; it is being deleted", c.ID)
		case !have.Exists || !have.Health.Ready:
			d.wait(api.ReasonDependencyNotReady, c.ID, "waits for %s, which %s creates", c.ID, writer)
		}
		d.enablers, d.foreign = append(d.enablers, c), append(d.foreign, c)
	}
	// What makes way for a successor may be the very reason why that is refused.
	for _, e := range d.orphans {
		if r := e.Resource; !r.Gate && !r.Keep && d.makesWay(e, func(t Task) bool { return t.Owned }) {
			d.enablers = append(d.enablers, r)
		}
	}
}

// checkNeeds looks at what the unit relies on and does not write.
func (d *draft) checkNeeds(ctx context.Context) error {
	writes := slices.ContainsFunc(d.Tasks, func(t Task) bool { return t.Step.Action != "" })
	for i := range d.Tasks {
		t := &d.Tasks[i]
		r, have := t.Source, t.Step.Intent.Have
		for _, c := range d.foreign {
			if t.Step.Unchecked && c.Holds(r.ID) {
				d.wait(api.ReasonDependencyNotReady, c.ID, "waits until %s has changed %s", d.w.maker(c.ID), c.ID)
			}
		}
		t.Await = t.Await || r.Use == resource.Counted
		if t.Owned || r.Hook != "" || r.Use == resource.Counted || passive(r) && !writes && d.rec.LastGood() != nil {
			continue
		}
		if err := d.checkNeed(ctx, t, have); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) checkNeed(ctx context.Context, t *Task, have resource.Observed) error {
	id := t.Source.ID
	writer := d.w.maker(id)
	switch {
	case have.Err != nil:
		return d.triage(t, have.Err)
	case have.Terminating:
		d.wait(api.ReasonTerminating, id, "waits until %s is gone; it is being deleted", id)
	case have.Exists:
	case t.Source.Use == resource.Ensured && writer == "":
		return d.triage(t, d.ask(ctx, t, t.Step.Intent))
	case t.Source.RunsOnce || d.Mode == Heal || d.Mode == Resume && t.Source.Use == resource.Managed:
		// Another unit's object is that unit's to bring back.
	case writer != "":
		d.wait(api.ReasonDependencyNotReady, id, "waits for %s, which %s creates", id, writer)
	case d.planner.Providers.Class(id).Namespace:
		d.wait(api.ReasonNamespaceMissing, id, "%s does not exist, and no unit creates it", id)
	default:
		d.wait(api.ReasonRequirementMissing, id, "requires %s, which does not exist", id)
	}
	return nil
}

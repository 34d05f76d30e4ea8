package planner

import (
	"context"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// planLeaving plans for the objects that the unit owns or has written, and
// that the content no longer has.
func (d *draft) planLeaving(ctx context.Context) error {
	if d.Mode == Heal {
		return nil
	}
	entries, survivors := d.leavers()
	resources := make([]*resource.Resource, len(entries))
	for i, e := range entries {
		resources[i] = e.Resource
	}
	d.underKept = under(resources, func(r *resource.Resource) bool { return r.Keep || d.retains(r) })
	for i, have := range d.Observe(ctx, resources) {
		e := entries[i]
		touch, touched := d.rec.Touched()[e.Resource.ID]
		if _, owned := d.rec.Inventory[e.Resource.ID]; touched && !owned && !touch.Created() {
			if err := d.revert(ctx, touch, have); err != nil {
				return err
			}
			continue
		}
		if e.Is(have) || touched && touch.Is(have) {
			e.UID = have.UID
		}
		if err := d.leave(ctx, &e, have, survivors); err != nil {
			return err
		}
		d.Leaving = append(d.Leaving, e)
	}
	return nil
}

// leavers also reports whether any of the unit's objects stays.
func (d *draft) leavers() (entries []journal.Entry, survivors bool) {
	all := map[resource.ID]journal.Entry{}
	for id, e := range d.rec.Inventory {
		all[id] = e
	}
	for id, touch := range d.rec.Touched() {
		e := all[id]
		all[id] = journal.Entry{Resource: touch.Want, UID: touch.UID, Outputs: e.Outputs}
	}
	for _, e := range journal.InOrder(all) {
		if d.Goal.Content.Owns(e.Resource.ID) {
			survivors = true
		} else {
			entries = append(entries, e)
		}
	}
	return entries, survivors
}

// revert plans taking back a write to an object that never became this unit's.
func (d *draft) revert(ctx context.Context, touch journal.Touch, have resource.Observed) error {
	t := Task{Source: touch.Want, Reverts: true}
	t.Step.ID, t.Step.Intent = touch.Want.ID, resource.Intent{Want: touch.Want, Have: have}
	err := have.Err
	if in, ok := undoIntent(touch, have); ok && err == nil {
		err = d.ask(ctx, &t, in)
	}
	d.Tasks = append(d.Tasks, t)
	return d.judge(&t, err)
}

// leave settles an entry's fate, and adds the step for it.
func (d *draft) leave(ctx context.Context, e *journal.Entry, have resource.Observed, survivors bool) error {
	r := e.Resource
	if why := d.w.stillWanted(d.unit, *e); why != "" {
		if !slices.ContainsFunc(d.w.wanters[r.ID], func(unit api.UnitID) bool { return d.w.wantsToOwn(unit, r.ID) }) {
			d.note("%s stays: %s", r.ID, why)
		}
		return nil
	}
	switch {
	case resource.IsTransient(have.Err) && d.Mode == Change && !survivors:
		return have.Err // a plan without its deletes would pass the gate that they need
	case have.Err != nil:
		d.note("%s stays until it can be read", r.ID)
		d.Unread = have.Err
		return nil
	case !e.Is(have) || have.Rival != "":
		return nil
	case e.Fate != "":
		d.note("%s has yet to go", r.ID)
		return nil
	}

	keep, err := d.keptBecause(ctx, r)
	if err != nil {
		return err
	}
	step := leaveStep(api.Delete, r, have)
	// What only a failed attempt made was never part of anything that worked.
	if _, owned := d.rec.Inventory[r.ID]; !survivors && (owned || d.plan.Removed) {
		step.Destructive = true
	}
	if keep != "" {
		step = leaveStep(api.Forget, r, have)
		step.Consequences = []string{"stays as it is: " + keep}
	}
	if step.Destructive && d.Mode == Resume && !slices.Contains(d.rec.Attempt.Allowed, r.ID) {
		return nil // a later plan asks for approval
	}
	e.Fate = step.Action
	if step.Action == api.Delete && d.makesWay(*e, func(t Task) bool { return t.Owned && t.Step.Action != "" }) {
		d.Tasks = append(d.Tasks, Task{Source: r, Step: step})
	} else {
		d.leaves = append(d.leaves, step)
	}
	return nil
}

func (d *draft) keptBecause(ctx context.Context, r *resource.Resource) (string, error) {
	switch {
	case d.Goal.HandOver:
		return "no unit of this agent claims it", nil
	case d.plan.Removed && d.isHome(d.rec):
		return "the agent itself runs on this cluster", nil
	case r.Keep:
		return "it is marked not to be pruned", nil
	case d.retains(r):
		return "onRemove is retain", nil
	case d.underKept[r.ID]:
		return "what is kept cannot do without it", nil
	}
	return d.mustStay(ctx, r)
}

// retains keeps a Cluster whole, since its control plane alone is of no use.
func (d *draft) retains(r *resource.Resource) bool {
	good := d.rec.LastGood()
	return (d.Goal.Content.Policy.Retain || good != nil && good.Policy.Retain) && (r.HoldsData || r.Costly)
}

// makesWay reports whether an object is deleted before its successor is made.
func (d *draft) makesWay(e journal.Entry, successor func(Task) bool) bool {
	asked := slices.ContainsFunc(d.Tasks, func(t Task) bool {
		return successor(t) && (e.Resource.PruneBefore || t.Source.PruneBefore && t.Source.ID.Kind == e.Resource.ID.Kind)
	})
	return asked && d.w.stillWanted(d.unit, e) == "" && d.w.notYet(d.unit, e) == ""
}

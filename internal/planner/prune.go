package planner

import (
	"context"
	"fmt"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Pruning is what can be done now about the objects that a unit no longer renders.
type Pruning struct {
	// Steps delete or forget, and may all run at once.
	Steps []resource.Step
	// Gone lists entries whose object is no longer there, or no longer ours.
	Gone []journal.Entry
	// Pending says, of each of the others, why it stays.
	Pending []string
	// Underway is true if one of those will go by itself, and Held if a delete
	// that was allowed waits for something else.
	Underway, Held bool
}

// Prune checks every guard again, since the plan that allowed a delete may be old.
func (p *Planner) Prune(ctx context.Context, w *World, unit api.UnitID) Pruning {
	rec := p.State.Unit(unit)
	var entries []journal.Entry
	var resources []*resource.Resource
	for _, e := range journal.InOrder(rec.Inventory) {
		if _, touched := rec.Touched()[e.Resource.ID]; !touched && !rec.LastGood().Owns(e.Resource.ID) {
			entries, resources = append(entries, e), append(resources, e.Resource)
		}
	}
	if len(entries) == 0 {
		return Pruning{}
	}

	var out Pruning
	seen := p.Observe(ctx, resources)
	going := map[resource.ID]bool{}
	for i, e := range entries {
		going[e.Resource.ID] = e.Fate == api.Delete && (seen[i].Err != nil || e.Is(seen[i]))
	}
	before := p.deletedBefore(resources, going)
	first := w.removedAfter(unit)
	for i, e := range entries {
		id, have := e.Resource.ID, seen[i]
		stays := func(why string) { out.Pending = append(out.Pending, fmt.Sprintf("%s: %s", id, why)) }
		lent := p.State.Claims(id).Holder != ""
		if have.Err == nil && !lent && (!e.Is(have) || have.Rival != "") {
			out.Gone = append(out.Gone, e)
			continue
		}
		if why := w.stillWanted(unit, e); why != "" {
			stays(why)
			continue
		}
		if e.Fate == "" {
			stays("no plan has allowed deleting it yet")
			continue
		}
		why := w.notYet(unit, e)
		if why == "" && e.Fate == api.Delete {
			why = first
		}
		if why != "" {
			stays(why)
			out.Held = true
			continue
		}
		if step, why := p.pruneStep(ctx, e, have, before[id]); why != "" {
			stays(why)
			out.Underway = true
		} else {
			out.Steps = append(out.Steps, step)
		}
	}
	return out
}

func (p *Planner) pruneStep(ctx context.Context, e journal.Entry, have resource.Observed, user *resource.ID) (resource.Step, string) {
	if have.Err != nil {
		return resource.Step{}, "it cannot be read: " + have.Err.Error()
	}
	if e.Fate == api.Forget {
		return leaveStep(api.Forget, e.Resource, have), ""
	}
	keep, err := p.mustStay(ctx, e.Resource)
	switch {
	case err != nil:
		return resource.Step{}, err.Error()
	case keep != "":
		return leaveStep(api.Forget, e.Resource, have), ""
	case have.Terminating:
		return resource.Step{}, "it is being deleted"
	case have.Health.Busy && !e.Undone:
		return resource.Step{}, "it is still running"
	case user != nil:
		return resource.Step{}, user.String() + " goes first"
	}
	return leaveStep(api.Delete, e.Resource, have), ""
}

// deletedBefore gives, for each resource, one that needs it and has yet to go.
func (p *Planner) deletedBefore(resources []*resource.Resource, going map[resource.ID]bool) map[resource.ID]*resource.ID {
	g := newGraph(resources)
	for to, r := range resources {
		for _, dep := range r.DependsOn {
			g.linkUnlessCyclic(dep, to, false)
		}
	}
	g.addImplied(p.Providers.Edges(resources), nil)
	before := map[resource.ID]*resource.ID{}
	for to, links := range g.after {
		for _, link := range links {
			if id := resources[to].ID; going[id] {
				before[resources[link.Task].ID] = &id
			}
		}
	}
	return before
}

func leaveStep(action api.Action, r *resource.Resource, have resource.Observed) resource.Step {
	loses := action == api.Delete && r.HoldsData
	return resource.Step{
		Action: action, Cause: api.ByCommit, ID: r.ID, Destructive: loses, Reversible: !loses,
		Intent: resource.Intent{Want: r, Have: have, Applied: r},
	}
}

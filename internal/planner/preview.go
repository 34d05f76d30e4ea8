package planner

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Prepare observes one Kubernetes object of each kind that the state has, which
// makes the provider list that kind before a plan asks for it.
func (p *Planner) Prepare(ctx context.Context) {
	samples := map[resource.ID]*resource.Resource{}
	for _, rec := range p.State.Units() {
		for id, e := range rec.Inventory {
			if id.Namespace, id.Name = "", ""; id.Provider == resource.Kubernetes {
				samples[id] = e.Resource
			}
		}
	}
	p.Providers.Observe(ctx, slices.Collect(maps.Values(samples)), resource.ObserveOptions{})
}

// Preview plans every unit of a commit, for people to read.
func (p *Planner) Preview(ctx context.Context, w *World) (*api.Plan, error) {
	return p.PreviewUnits(ctx, w, w.Units())
}

// PreviewUnits is Preview for some of the units.
func (p *Planner) PreviewUnits(ctx context.Context, w *World, ids []api.UnitID) (*api.Plan, error) {
	plans := make([]api.UnitPlan, len(ids))
	var group errgroup.Group
	group.SetLimit(32)
	for i, id := range ids {
		group.Go(func() error { plans[i] = p.preview(ctx, w, id); return context.Cause(ctx) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	plans = slices.DeleteFunc(plans, func(u api.UnitPlan) bool {
		return len(u.Steps) == 0 && len(u.Errors) == 0 && !u.NeedsApproval && !u.Deferred
	})
	return &api.Plan{Version: 1, Errors: w.Desired.Errors, Units: plans}, nil
}

func (p *Planner) preview(ctx context.Context, w *World, id api.UnitID) api.UnitPlan {
	u, goal := w.Unit(id), w.Goal(id)
	held := goal.Held || goal.Back
	deferred := u != nil && u.Deferred
	if goal.Back || deferred {
		goal = Goal{Content: w.Committed(id), Revision: w.Revision}
		if deferred {
			goal.Content = u.Content
		}
	}
	if goal.Content == nil {
		plan := api.UnitPlan{ID: id, Deferred: deferred}
		if u != nil {
			plan.Errors = u.Errors
			if u.Blocked != nil {
				plan.Errors = append(slices.Clip(plan.Errors), u.Blocked.Message)
			}
		}
		return plan
	}
	work, err := p.Plan(ctx, w, id, goal, Preview)
	if err != nil {
		return api.UnitPlan{ID: id, Errors: []string{err.Error()}}
	}

	plan := work.Plan
	if plan.Deferred = deferred; deferred {
		markUnknown(plan.Steps)
	}
	note := func(format string, args ...any) { plan.Notes = append(plan.Notes, fmt.Sprintf(format, args...)) }
	gate := w.Gate(id, goal, nil, time.Now())
	if work.Unread != nil {
		plan.Errors = append(plan.Errors, work.Unread.Error())
	}
	if wait := work.Wait; wait != nil {
		// What an earlier unit may yet bring is no error.
		if gate == nil && !deferred && wait.Reason != "DependencyNotReady" && wait.Reason != "HandOver" {
			plan.Errors = append(plan.Errors, wait.Message)
		} else {
			note("%s", wait.Message)
		}
	} else if gate != nil && w.Changes(id, goal) {
		note("%s", gate.Message)
	}
	if held {
		note("this content is held; it runs once it changes, or after `windlass retry %s`", id)
	}
	if w.Pause(id) != nil {
		note("the unit is paused, so nothing runs until it is resumed")
	}
	if len(plan.Steps) > 0 && slices.ContainsFunc(work.Leaving, func(e journal.Entry) bool { return e.Fate == api.Delete }) {
		if why := w.blind(id, work.Leaving[0].Resource.ID); why != "" {
			note("deletes will wait: %s", why)
		}
	}
	if u != nil {
		plan.Notes = append(plan.Notes, u.Info.Warnings...)
	}
	return plan
}

// markUnknown finds the values that a deferred render stood in for. Elsewhere
// those words are someone's text, and must not be hidden from a reviewer.
func markUnknown(steps []api.Step) {
	for _, step := range steps {
		for i, c := range step.Changes {
			if bytes.Contains(c.To, []byte(resource.Unknown)) {
				step.Changes[i].Unknown, step.Changes[i].To = true, nil
			}
		}
	}
}

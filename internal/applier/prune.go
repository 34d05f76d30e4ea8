package applier

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Prune deletes and forgets whatever may go now, and says what is left. Each
// round asks the newest commit, which may want an object back.
func (a *Applier) Prune(ctx context.Context, world func() *planner.World, unit api.UnitID) (planner.Pruning, error) {
	tried := map[resource.ID]error{}
	for {
		w := world()
		p := a.Planner.Prune(ctx, w, unit)
		var steps []resource.Step
		for _, step := range p.Steps {
			if err, again := tried[step.ID]; !again {
				steps = append(steps, step)
			} else if p.Underway = true; err != nil {
				p.Pending = append(p.Pending, err.Error())
			} else {
				p.Pending = append(p.Pending, fmt.Sprintf("%s: it is being deleted", step.ID))
			}
		}
		if len(steps) == 0 && len(p.Gone) == 0 {
			return p, context.Cause(ctx)
		}
		// The decision may rest on another unit's record that is not stored yet.
		if err := a.State.Sync(ctx); err != nil {
			return p, err
		}
		if !w.Same(world()) {
			continue
		}
		// A delete that fails is not simply sent again: the guards come first.
		errs, err := each(ctx, steps, a.apply)
		if err != nil {
			return p, err
		}
		err = a.State.Update(ctx, func(tx *journal.Tx) {
			for _, e := range p.Gone {
				// A unit that borrowed it may have made it again meanwhile.
				if now := tx.Claims(e.Resource.ID); now.Owner == unit && now.Holder == "" && now.Entry.UID == e.UID {
					delete(tx.Edit(unit).Inventory, e.Resource.ID)
				}
			}
			for i, step := range steps {
				if tried[step.ID] = errs[i]; step.Action == api.Forget && errs[i] == nil {
					tx.HandBack(unit, step.ID)
				}
			}
		})
		if err != nil {
			return p, err
		}
	}
}

// each runs steps that need no order, and returns each one's error.
func each(ctx context.Context, steps []resource.Step, apply func(context.Context, resource.Step) (resource.Observed, error)) ([]error, error) {
	errs := make([]error, len(steps))
	var wg sync.WaitGroup
	for i, step := range steps {
		wg.Go(func() { _, errs[i] = apply(ctx, step) })
	}
	wg.Wait()
	if errors.Is(errors.Join(errs...), ErrNotLeading) {
		return nil, ErrNotLeading
	}
	return errs, context.Cause(ctx)
}

// Forget hands back everything that a unit owns or has made, and drops its
// contents. A mark that cannot be removed, because its cluster is gone, is left.
func (a *Applier) Forget(ctx context.Context, unit api.UnitID) error {
	rec := a.State.Unit(unit)
	var resources []*resource.Resource
	for _, e := range journal.InOrder(rec.Inventory) {
		if _, touched := rec.Touched()[e.Resource.ID]; !touched {
			resources = append(resources, e.Resource)
		}
	}
	for _, t := range journal.InOrder(rec.Touched()) {
		if owner := a.State.Claims(t.Want.ID).Owner; owner == "" || owner == unit {
			resources = append(resources, t.Want)
		}
	}
	var steps []resource.Step
	for i, have := range a.Observe(ctx, resources) {
		if r := resources[i]; have.Marked && have.Rival == "" {
			steps = append(steps, resource.Step{Action: api.Forget, ID: r.ID, Intent: resource.Intent{Want: r, Have: have, Applied: r}})
		}
	}
	if err := a.State.Sync(ctx); err != nil {
		return err
	}
	_, err := each(ctx, steps, func(ctx context.Context, step resource.Step) (resource.Observed, error) {
		return resource.Retry(ctx, func() (resource.Observed, error) { return a.apply(ctx, step) })
	})
	if err != nil {
		return err
	}
	return a.State.Update(ctx, func(tx *journal.Tx) {
		for _, r := range resources {
			tx.HandBack(unit, r.ID)
		}
		rec := tx.Edit(unit)
		*rec = journal.Unit{ID: unit, Cluster: rec.Cluster, Pause: rec.Pause, Retries: rec.Retries}
	})
}

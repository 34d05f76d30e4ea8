package applier

import (
	"cmp"
	"context"
	"fmt"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

// Prune deletes and forgets whatever may go now, and says what is left. Each
// round asks the newest commit, which may want an object back.
func (a *Applier) Prune(ctx context.Context, world func() planner.World, id api.UnitID) (unit.Deletes, error) {
	tried := map[resource.ID]error{}
	for {
		p, w := a.Planner.Prune(ctx, world, id)
		var steps []resource.Step
		for _, step := range p.Steps {
			if err, again := tried[step.ID]; again {
				p.Underway, p.Pending = true, append(p.Pending, cmp.Or(err, fmt.Errorf("%s: it is being deleted", step.ID)).Error())
			} else {
				steps = append(steps, step)
			}
		}
		if len(steps) == 0 && len(p.Gone) == 0 {
			return p.Deletes, context.Cause(ctx)
		}
		// The decision may rest on another unit's record that is not stored yet.
		if err := a.State.Sync(ctx); err != nil {
			return p.Deletes, err
		}
		if world().Commit != w.Commit {
			continue
		}
		// A delete that fails is not simply sent again: the guards come first.
		errs, err := a.applyEach(ctx, steps)
		if err != nil {
			return p.Deletes, err
		}
		err = a.State.Update(ctx, func(tx *journal.Tx) error {
			for _, e := range p.Gone {
				// A unit that borrowed it may have made it again meanwhile.
				if now := tx.Before.Claims(e.Resource.ID); now.Owner == id && now.Holder == "" && now.Entry.UID == e.UID {
					tx.Edit(id).Disown(e.Resource.ID)
				}
			}
			for i, step := range steps {
				tried[step.ID] = errs[i]
				if step.Action == api.Forget && errs[i] == nil {
					tx.HandBack(id, step.ID)
				}
			}
			return nil
		})
		if err != nil {
			return p.Deletes, err
		}
	}
}

// HandBack removes the agent's mark from a unit's objects, and drops its contents.
// If a mark stays, it returns why and drops nothing, unless giveUp accepts that.
func (a *Applier) HandBack(ctx context.Context, id api.UnitID, plan planner.HandBack, giveUp func(error) bool) error {
	if err := a.State.Sync(ctx); err != nil {
		return err
	}
	errs, err := a.applyEach(ctx, plan.Steps)
	if err != nil {
		return err
	}
	if err := cmp.Or(plan.Unread, cmp.Or(errs...)); err != nil && !giveUp(err) {
		return err
	}
	return a.State.Update(ctx, func(tx *journal.Tx) error {
		for _, object := range plan.Objects {
			tx.HandBack(id, object)
		}
		return tx.Edit(id).FinishHandBack()
	})
}

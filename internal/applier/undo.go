package applier

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Undo takes a unit's open attempt back, as far as it can be.
func (a *Applier) Undo(ctx context.Context, world func() *planner.World, unit api.UnitID, progress Progress) error {
	u, err := a.Planner.Undo(ctx, unit)
	if err != nil {
		return err
	}
	if err := a.discard(ctx, world, unit, u.First, u.Kept); err != nil {
		return err
	}
	r := a.newRun(unit, u.Restores, a.State.Unit(unit).Attempt.Content, progress)
	r.undo = true
	if err := r.run(ctx); err != nil {
		return err
	}
	failures, err := r.failures()
	if err != nil {
		return err
	}
	// What was created may be the very cause of the failure, so it goes before health is judged.
	if err := a.discard(ctx, world, unit, u.Last, nil); err != nil {
		return err
	}
	if len(failures) == 0 {
		r.awaitRestored(ctx)
		if failures, err = r.failures(); err != nil {
			return err
		}
	}

	return a.State.Update(ctx, func(tx *journal.Tx) {
		rec := tx.Edit(unit)
		left := slices.Clone(u.Stuck)
		rec.Attempt.Culprit = resource.ID{}
		for _, f := range failures {
			left, rec.Attempt.Culprit = append(left, f.Error()), f.culprit
		}
		rec.Hold.Left = slices.Concat(rec.Hold.Kept, left)
		if len(left) > 0 {
			rec.Attempt.Phase = journal.UndoFailed
			return
		}
		for i, t := range u.Restores {
			if t.Source != nil {
				giveBack(tx, rec.Attempt.Touched[t.Step.ID], &r.results[i])
			}
		}
		rec.Attempt = nil
	})
}

// giveBack tells an object's owner what became of it, since restoring it may
// have made another.
func giveBack(tx *journal.Tx, touch journal.Touch, restored *result) {
	id, now := touch.Want.ID, restored.entry()
	if owner := tx.Claims(id).Owner; owner != "" && touch.Before != nil && now.UID != "" {
		e := tx.Read(owner).Inventory[id]
		if e.UID != now.UID {
			e.Fate, e.Undone = "", false // what was allowed was deleting another object
		}
		e.UID, e.Fingerprint, e.Outputs = now.UID, now.Fingerprint, now.Outputs
		tx.Edit(owner).Inventory[id] = e
	}
}

// discard hands what the attempt created over to pruning.
func (a *Applier) discard(ctx context.Context, world func() *planner.World, unit api.UnitID, created []journal.Entry, kept []string) error {
	err := a.State.Update(ctx, func(tx *journal.Tx) {
		if len(created) == 0 && len(kept) == 0 {
			return
		}
		rec := tx.Edit(unit)
		for _, e := range created {
			delete(rec.Attempt.Touched, e.Resource.ID)
			tx.Own(unit, e)
		}
		rec.Hold.Kept = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rec.Hold.Kept, kept))))
	})
	if err == nil {
		_, err = a.Prune(ctx, world, unit)
	}
	return err
}

func (r *run) awaitRestored(ctx context.Context) {
	var wg sync.WaitGroup
	for i, t := range r.tasks {
		if out := &r.results[i]; t.Await && !out.want.SkipHealth && !r.content.Policy.SkipWait {
			wg.Go(func() {
				if err := r.wait(ctx, out); err != nil {
					out.err = r.classify(ctx, err, t.Step.ID)
				}
			})
		}
	}
	wg.Wait()
}

// failures returns the tasks' failures, or an error if one stopped short of an outcome.
func (r *run) failures() ([]*failure, error) {
	var failures []*failure
	for i := range r.results {
		var f *failure
		if err := r.results[i].err; errors.As(err, &f) {
			failures = append(failures, f)
		} else if err != nil {
			return nil, err
		}
	}
	return failures, nil
}

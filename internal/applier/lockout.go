package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

// This file keeps a change from locking the agent out of its own state or Lease,
// after which it could neither go on nor apply a revert.

const (
	probeEvery = time.Second
	// lockedOutAfter is how many refusals in a row fail an attempt.
	lockedOutAfter = 3
	// settleProbes is how many probes must pass after the last write. The API server
	// takes up to a second to enforce a new admission policy.
	settleProbes = 2
)

// lockedOut returns a fault if the cluster would refuse a write to the state. An
// outage is no refusal.
func (a *Applier) lockedOut(ctx context.Context) *unit.Fault {
	err := a.CheckAccess(ctx)
	if err == nil || ctx.Err() != nil || resource.IsTransient(err) && !errors.Is(err, resource.ErrWebhook) {
		return nil
	}
	return &unit.Fault{Reason: api.ReasonLockedOut, Err: fmt.Errorf("this change locks the agent out: %w", err)}
}

// guardAccess runs an attempt's writes, and fails it if they lock the agent out.
// That outranks any other fault, because it decides how the attempt is undone.
func (r *run) guardAccess(ctx context.Context, write func(context.Context) error) error {
	risky := r.applier.Planner.RisksAccess(r.record()) || r.changedWebhook()
	if !risky || r.applier.CheckAccess == nil {
		return write(ctx)
	}
	if !r.record().Attempt.Guarded {
		if fault := r.applier.lockedOut(ctx); fault != nil {
			r.applier.Log.Warn().Stringer("unit", r.id).Err(errors.Unwrap(fault.Err)).Msg("a write is refused already, so this change is not checked for locking the agent out")
			return write(ctx)
		}
		if err := r.applier.State.Update(ctx, func(tx *journal.Tx) error { tx.Edit(r.id).Guard(); return nil }); err != nil {
			return err
		}
	}
	writing, stop := context.WithCancel(ctx)
	defer stop()
	var err error
	var writer sync.WaitGroup
	writer.Go(func() { defer stop(); err = write(writing) })
	for refusals, passes := 0, 0; passes < settleProbes && resource.Sleep(ctx, probeEvery) == nil; {
		written := writing.Err() != nil
		switch fault := r.applier.lockedOut(ctx); {
		case fault == nil && written:
			refusals, passes = 0, passes+1
		case fault == nil:
			refusals = 0
		case refusals+1 < lockedOutAfter:
			refusals, passes = refusals+1, 0
		default:
			stop()
			writer.Wait()
			return fault
		}
	}
	writer.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// FailIfLockedOut fails an open attempt that has locked the agent out while no
// process was running it, and reports whether it did.
func (a *Applier) FailIfLockedOut(ctx context.Context, id api.UnitID) (bool, error) {
	if a.CheckAccess == nil || !a.State.Snapshot().Record(id).Attempt.Guarded {
		return false, nil
	}
	fault := a.lockedOut(ctx)
	for refusals := 1; fault != nil && refusals < lockedOutAfter; refusals++ {
		_ = resource.Sleep(ctx, probeEvery) // the probe notices the end
		fault = a.lockedOut(ctx)
	}
	if fault == nil {
		return false, nil
	}
	return true, a.Fail(ctx, id, fault)
}

// unlock takes the attempt's writes back although the state cannot be written, and
// waits until it can. The prior states were stored when the attempt began, so a
// restart can still finish or undo it. The undo that follows reports what fails here.
func (a *Applier) unlock(ctx context.Context, rec *unit.Record, progress Progress) error {
	plan, err := a.Planner.Undo(ctx, rec)
	if err != nil {
		return err
	}
	if _, err := a.applyEach(ctx, plan.Unlock); err != nil {
		return err
	}
	if err := a.newUndo(rec, plan, progress).run(ctx); err != nil {
		return err
	}
	_, err = resource.Retry(ctx, func() (struct{}, error) {
		err := a.State.Sync(ctx)
		if errors.Is(err, journal.ErrUnwritable) {
			err = resource.Transient(err)
		}
		return struct{}{}, err
	})
	return err
}

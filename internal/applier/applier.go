// Package applier runs what the planner decided: in order, with retries,
// waiting for health, and going back if it fails. Every write is preceded by a
// journal record from which a restart can finish or undo it.
package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Applier writes for one agent. Its methods report a change that failed through
// the journal, and return an error only if they stopped short of an outcome:
// after a transient error, a stale plan or a cancellation.
type Applier struct {
	*planner.Planner
	// Leading, if not nil, is asked before each write, so that a process that
	// was frozen does not go on where it left off.
	Leading func() bool
}

// ErrNotLeading means that the lease has run out.
var ErrNotLeading = errors.New("this agent no longer holds the lease")

// Begin records the intent, and the prior state of each object that the work
// writes. An attempt that is open is inherited, and its prior states win.
func (a *Applier) Begin(ctx context.Context, w *planner.World, work *planner.Work) error {
	unit := work.Plan.ID
	var stale error
	err := a.State.Update(ctx, func(tx *journal.Tx) {
		for _, t := range work.Tasks {
			if holder := tx.Claims(t.Step.ID).Holder; journaled(t) && holder != "" && holder != unit {
				stale = fmt.Errorf("%s: %w", t.Step.ID, resource.ErrStale)
				return
			}
		}
		rec := tx.Edit(unit)
		if work.Mode != planner.Resume {
			open(rec, work)
		}
		rec.Attempt.Culprit = resource.ID{}
		if u := w.Unit(unit); u != nil && !u.Foreign {
			rec.Cluster, rec.Needs, rec.Declared = u.Target.Name, u.Needs, w.Desired.Declared && !work.Goal.HandOver
		}
		for _, t := range work.Tasks {
			if journaled(t) {
				rec.Attempt.Touched[t.Step.ID] = touch(t, rec.Attempt.Touched, tx.Claims(t.Step.ID).Entry)
			} else if t.Step.Action == api.Run {
				run := rec.Hooks[t.Step.ID]
				rec.Hooks[t.Step.ID] = journal.HookRun{Resource: t.Step.Intent.Want, Succeeded: run.Succeeded}
			}
		}
	})
	return errors.Join(stale, err)
}

// journaled reports whether a task writes something that undo would take back.
func journaled(t planner.Task) bool {
	return t.Step.Action != "" && (t.Owned || t.Step.Action == api.Delete)
}

func open(rec *journal.Unit, work *planner.Work) {
	attempt := &journal.Attempt{
		Content: work.Goal.Content, Revision: work.Goal.Revision, Phase: journal.Forward, Quiet: work.Quiet,
		HandOver: work.Goal.HandOver, Touched: map[resource.ID]journal.Touch{},
	}
	if old := rec.Attempt; old != nil {
		attempt.Touched, attempt.NoUndo = old.Touched, old.NoUndo
	}
	for _, step := range work.Plan.Steps {
		if step.Destructive {
			attempt.Allowed = append(attempt.Allowed, step.ObjectID)
		}
	}
	rec.Attempt, rec.Fights = attempt, nil
	rec.Grants = slices.DeleteFunc(rec.Grants, func(g journal.Grant) bool { return g.Content == attempt.Content.Digest })
	if !work.Goal.Back {
		rec.Hold = nil
	}
}

func touch(t planner.Task, earlier map[resource.ID]journal.Touch, entry journal.Entry) journal.Touch {
	have := t.Step.Intent.Have
	touch, known := earlier[t.Step.ID]
	// What appeared where the attempt meant to create is someone else's.
	if !known || touch.Created() && have.Exists && !touch.Is(have) {
		touch = journal.Touch{}
		// What was deleted on purpose is not for undo to bring back.
		if entry.Resource != nil && (entry.Is(have) || !have.Exists && entry.Fate == "") {
			touch.Before = entry.Resource
		} else if have.Exists {
			touch.Snapshot = append([]byte{}, have.Live...)
		}
	}
	touch.Want, touch.UID, touch.Finished = t.Step.Intent.Want, have.UID, false
	if t.Step.Action == api.Replace || t.Step.Action == api.Delete {
		touch.Replacing = true
	}
	touch.MadeWay = touch.MadeWay || t.Step.Action == api.Delete
	return touch
}

// Apply runs work that has begun, and records it as good or as failed.
func (a *Applier) Apply(ctx context.Context, work *planner.Work, progress Progress) error {
	r := a.newRun(work.Plan.ID, work.Tasks, work.Goal.Content, progress)
	if good := a.State.Unit(r.unit).LastGood(); good != nil && good.Digest == work.Goal.Content.Digest {
		r.onlyWritten = true // nothing new is on trial, so what was unwell before cannot fail it
	}
	err := r.run(ctx)
	var failed *failure
	if errors.As(err, &failed) {
		return a.fail(ctx, r.unit, failed)
	}
	if err != nil {
		return err
	}
	return a.commit(ctx, work, r)
}

// commit makes the content the last good. Only from here on is anything deleted.
func (a *Applier) commit(ctx context.Context, work *planner.Work, r *run) error {
	content := work.Goal.Content
	spent := a.spentHooks(ctx, r.unit, content)
	return a.State.Update(ctx, func(tx *journal.Tx) {
		rec := tx.Edit(r.unit)
		for i, t := range work.Tasks {
			if t.Reverts {
				giveBack(tx, rec.Attempt.Touched[t.Step.ID], &r.results[i])
			}
			if !t.Owned {
				continue
			}
			// An object that was not read, or a Job that was not run, keeps its record.
			if have, old := r.results[i].have, tx.Claims(t.Step.ID).Entry; old.Resource != nil && (have.Err != nil || !have.Exists) {
				tx.Own(r.unit, journal.Entry{Resource: r.results[i].want, UID: old.UID, Fingerprint: old.Fingerprint, Outputs: old.Outputs})
			} else {
				tx.Own(r.unit, r.results[i].entry())
			}
		}
		for _, e := range work.Leaving {
			if _, touched := rec.Attempt.Touched[e.Resource.ID]; touched {
				tx.Own(r.unit, e)
			} else if current, owned := rec.Inventory[e.Resource.ID]; owned {
				// A unit that borrowed it may have changed the rest of the entry since the plan.
				current.Fate = e.Fate
				rec.Inventory[e.Resource.ID] = current
			}
		}
		for _, e := range spent {
			if delete(rec.Hooks, e.Resource.ID); tx.Claims(e.Resource.ID).Owner == "" && !content.Owns(e.Resource.ID) {
				tx.Own(r.unit, e)
			}
		}
		if good := rec.LastGood(); good == nil || good.Digest != content.Digest {
			if i := rec.FindGood(content.Digest); work.Goal.Back && i >= 0 {
				rec.Good = rec.Good[i:] // what was rolled back from is not a place to go back to
			} else {
				older := slices.DeleteFunc(rec.Good, func(g journal.Good) bool { return g.Content.Digest == content.Digest })
				rec.Good = slices.Insert(older, 0, journal.Good{Content: content, Revision: rec.Attempt.Revision})
				rec.Good = rec.Good[:min(len(rec.Good), journal.KeptGoods)]
			}
			// A new policy for the same objects does not restart a soak.
			if rec.SourceDigest = ""; good == nil || good.Objects != content.Objects || rec.HealthySince.IsZero() {
				rec.HealthySince = now()
			}
		}
		if rec.Hold != nil && rec.Hold.Back != content.Digest {
			rec.Hold = nil
		}
		rec.Attempt = nil
	})
}

// spentHooks returns the hook objects that are to be cleaned up, as entries.
func (a *Applier) spentHooks(ctx context.Context, unit api.UnitID, content *resource.Content) []journal.Entry {
	var entries []journal.Entry
	var resources []*resource.Resource
	for _, hook := range journal.InOrder(a.State.Unit(unit).Hooks) {
		if now := content.Find(hook.Resource.ID); now == nil || now.Hook == "" || now.Cleanup {
			resources = append(resources, hook.Resource)
			entries = append(entries, journal.Entry{Resource: hook.Resource, UID: hook.UID, Fate: api.Delete})
		}
	}
	for i, have := range a.Observe(ctx, resources) {
		if e := &entries[i]; e.Resource.HoldsData || e.Resource.Keep {
			e.Fate = api.Forget
		} else if e.Is(have) {
			e.UID = have.UID
		}
	}
	return entries
}

// failure is an outcome that trying again would not change.
type failure struct {
	reason   api.Reason
	err      error
	evidence []api.Evidence
	// culprit is the object that did not become healthy, if that is the cause.
	culprit resource.ID
}

func (f *failure) Error() string { return f.err.Error() }

// Abort fails the open attempt because the rest of it can no longer be planned.
func (a *Applier) Abort(ctx context.Context, unit api.UnitID, cause error) error {
	return a.fail(ctx, unit, &failure{reason: "ApplyFailed", err: cause})
}

// fail holds the content, and leaves the attempt to be undone or to stay.
func (a *Applier) fail(ctx context.Context, unit api.UnitID, f *failure) error {
	unmade := a.unmade(ctx, unit)
	return a.State.Update(ctx, func(tx *journal.Tx) {
		rec := tx.Edit(unit)
		attempt := rec.Attempt
		hold := &journal.Hold{
			Digest: attempt.Content.Digest, Revision: attempt.Revision, Reason: f.reason, Message: f.Error(), Evidence: f.evidence,
		}
		if old := rec.Hold; old != nil && old.Back == attempt.Content.Digest {
			hold.Digest, hold.Revision = old.Digest, old.Revision
			hold.Message = "going back failed: " + hold.Message
		}
		rec.Hold, attempt.Phase, attempt.Culprit = hold, journal.Undoing, f.culprit
		if why := staysPut(rec); why != "" {
			attempt.Phase = journal.Stopped
			for _, t := range journal.InOrder(attempt.Touched) {
				if !unmade[t.Want.ID] {
					hold.Left = append(hold.Left, fmt.Sprintf("%s: %s", t.Want.ID, why))
				}
			}
		}
	})
}

// unmade has what an attempt that is not to be undone meant to create, and did not.
func (a *Applier) unmade(ctx context.Context, unit api.UnitID) map[resource.ID]bool {
	rec := a.State.Unit(unit)
	var resources []*resource.Resource
	if staysPut(rec) != "" {
		for _, t := range rec.Touched() {
			if t.Created() {
				resources = append(resources, t.Want)
			}
		}
	}
	unmade := map[resource.ID]bool{}
	for i, have := range a.Observe(ctx, resources) {
		unmade[resources[i].ID] = have.Err == nil && !have.Exists
	}
	return unmade
}

// staysPut says why a failed attempt is not undone, or returns "".
func staysPut(rec *journal.Unit) string {
	switch good := rec.LastGood(); {
	case rec.Attempt.Content.Policy.NoRollback:
		return "rollback is off"
	case rec.Attempt.NoUndo:
		return "an irreversible hook has started"
	case good != nil && good.Digest != planner.Removed:
		return ""
	}
	for _, t := range rec.Attempt.Touched {
		if !t.Created() || t.Want.Costly {
			return ""
		}
	}
	return "a first install has nothing to go back to"
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

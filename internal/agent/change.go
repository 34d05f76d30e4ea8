package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/approval"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// change plans toward the goal, and runs the plan if it may.
func (j *job) change(ctx context.Context, goal planner.Goal) error {
	j.sawLeavers()
	work, err := j.Planner.Plan(ctx, j.w, j.id, goal, planner.Change)
	if err != nil {
		// New content that cannot be planned must not keep the old from being looked after.
		j.err = err
		return context.Cause(ctx)
	}
	j.err, j.timeout = work.Unread, goal.Content.Policy.Timeout
	switch {
	case len(work.Plan.Errors) > 0:
		j.rejected = work.Plan.Errors
	case work.Wait != nil:
		j.wait, j.watch = work.Wait, work.Watch
	case j.idle(work):
	case j.approved(work):
		return j.apply(ctx, work)
	default:
		j.awaiting = &work.Plan
	}
	return nil
}

// idle reports whether running the work would record nothing new.
func (j *job) idle(work *planner.Work) bool {
	rec := j.record()
	if rec.Attempt != nil || rec.FindGood(work.Goal.Content.Digest) != 0 {
		return false
	}
	return !slices.ContainsFunc(work.Plan.Steps, func(s api.Step) bool { return s.Cause == api.ByCommit }) &&
		!slices.ContainsFunc(work.Tasks, func(t planner.Task) bool {
			e, owned := rec.Inventory[t.Step.ID]
			return t.Owned && (!owned || e.Fate != "" || e.Resource.Digest != t.Step.Intent.Want.Digest)
		})
}

func (j *job) approved(work *planner.Work) bool {
	if !work.Plan.NeedsApproval {
		return true
	}
	rec, content, policy := j.record(), work.Goal.Content, work.Policy
	if g, ok := approval.Granted(rec.Grants, policy, content.Digest, work.Plan); ok {
		j.Log.Info().Stringer("unit", j.id).Str("by", g.By).Str("digest", work.Plan.Digest).Msg("the plan is approved")
		return true
	}
	for _, g := range rec.Grants {
		if g.Kind == journal.GrantReview && g.Content == content.Digest {
			work.Plan.Notes = append(work.Plan.Notes, approval.Unreviewed(g.Reviewed, policy, work.Plan.Steps)...)
		}
	}
	return false
}

func (j *job) apply(ctx context.Context, work *planner.Work) error {
	if err := j.applier.Begin(ctx, j.w, work); err != nil {
		return err
	}
	if work.Mode == planner.Change || j.applying == nil {
		j.applying = &work.Plan
	}
	j.components, j.degraded = nil, false
	j.began(work)
	return j.applier.Apply(ctx, work, j.progress)
}

// conclude takes an open attempt as far as it can go.
func (j *job) conclude(ctx context.Context) error {
	for recovered := false; ; {
		attempt := j.record().Attempt
		if attempt == nil {
			return nil
		}
		j.timeout = attempt.Content.Policy.Timeout
		switch attempt.Phase {
		case journal.Forward:
			if ran, err := j.resume(ctx, attempt); err != nil || !ran {
				return err
			}
		case journal.Undoing:
			j.progress("", api.Count{})
			if err := j.applier.Undo(ctx, j.world.Load, j.id, j.progress); err != nil {
				return err
			}
		default:
			if recovered || !j.recovers(ctx, attempt) {
				return context.Cause(ctx)
			}
			recovered = true
			j.state.Change(func(tx *journal.Tx) { tx.Edit(j.id).Attempt.Reopen() })
		}
	}
}

// resume goes on with an attempt that a restart, a fault or a pause interrupted.
func (j *job) resume(ctx context.Context, attempt *journal.Attempt) (ran bool, err error) {
	goal := j.w.Goal(j.id)
	if goal.Content == nil || goal.Content.Digest != attempt.Content.Digest {
		goal = planner.Goal{HandOver: attempt.HandOver}
	}
	goal.Content, goal.Revision = attempt.Content, attempt.Revision
	j.sawLeavers()
	work, err := j.Planner.Plan(ctx, j.w, j.id, goal, planner.Resume)
	if err != nil {
		return false, err
	}
	problems := work.Plan.Errors
	for _, step := range work.Plan.Steps {
		if step.Destructive && !slices.Contains(attempt.Allowed, step.ObjectID) {
			problems = append(problems, fmt.Sprintf("%s: this now takes a destructive %s, which the plan did not show", step.ObjectID, step.Action))
		}
	}
	if len(problems) > 0 {
		return true, j.applier.Abort(ctx, j.id, errors.New(strings.Join(problems, "; ")))
	}
	if work.Wait != nil {
		j.wait, j.watch = work.Wait, work.Watch
		return false, nil
	}
	return true, j.apply(ctx, work)
}

// recovers reports whether what stopped an attempt has become healthy after all.
func (j *job) recovers(ctx context.Context, attempt *journal.Attempt) bool {
	var resources []*resource.Resource
	for _, r := range attempt.Content.Resources {
		if r.Inventoried() || r.Use == resource.Counted || r.ID == attempt.Culprit {
			resources = append(resources, r.Fill(j.state.Output))
		}
	}
	if e, owned := j.record().Inventory[attempt.Culprit]; owned && attempt.Content.Find(attempt.Culprit) == nil {
		resources = append(resources, e.Resource)
	}
	j.components, j.watch = nil, append(j.watch, attempt.Culprit)
	ready := false
	for i, have := range j.Planner.Observe(ctx, resources) {
		j.components = append(j.components, componentOf(resources[i], have))
		j.unwatched = j.unwatched || resources[i].Use == resource.Counted
		ready = ready || resources[i].ID == attempt.Culprit && have.Err == nil && have.Exists && have.Health.Ready
	}
	return ready
}

// began tells of an attempt that has been recorded.
func (j *job) began(work *planner.Work) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.slots[j.id]
	j.announced = true
	if len(work.Plan.Steps) > 0 {
		j.emit(api.Event{Kind: api.Applying, Unit: j.id, Revision: work.Goal.Revision, Status: s.status, Plan: &work.Plan})
	}
	j.report(j.id, s, j.underway(j.world.Load(), j.id, ""))
	// A unit that waited for one of these objects can now see who has it.
	j.lookBehind()
}

// progress shows what a running attempt waits for.
func (j *job) progress(message string, ready api.Count) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if message != "" {
		j.leavePlace() // waiting for health costs the server nothing
	}
	status := j.underway(j.world.Load(), j.id, message)
	status.Ready = ready
	j.report(j.id, j.slots[j.id], status)
}

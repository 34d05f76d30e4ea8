package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/approval"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// replans is how often a job starts over because something changed under it.
const replans = 5

// job is one spell of work on one unit.
type job struct {
	*Agent
	*memory
	findings
	id    string
	w     *planner.World
	peers planner.Peers
	aim   string
	// footprint lists the objects that it may write.
	footprint []resource.ID
	// before is the record, and earlier the findings, as they were at the start.
	before  *journal.Unit
	earlier findings
	// leaves is true, under mu, once the job has looked at what left the unit.
	leaves bool
	cancel context.CancelCauseFunc
	// leavePlace, under mu, lets the next job of its lane start.
	leavePlace func()
	done       chan struct{}
}

// findings is what a job learnt that the journal does not hold.
type findings struct {
	started time.Time
	timeout time.Duration
	// err may clear by itself; healErr and rejected may not.
	err, healErr error
	rejected     []string
	// gate and wait are what holds the change back, in the unit graph and outside it.
	gate  *planner.Gate
	wait  *resource.Block
	watch []resource.ID
	// awaiting is the plan that needs approval, and overwrites the one that a pause holds back.
	awaiting, overwrites *resource.UnitPlan

	components []component
	degraded   bool
	drifted    []journal.Drift
	// leavers is true if the unit has objects that it no longer renders.
	leavers bool
	pruning planner.Pruning
	// unwatched is true if its health rests on objects that no watch follows.
	unwatched bool
	// again is when time alone changes the outcome.
	again time.Time
}

func (j *job) run(ctx context.Context) {
	for try := 0; ; try++ {
		j.findings = findings{started: time.Now(), components: j.earlier.components, degraded: j.earlier.degraded}
		if err := j.pass(ctx); err != nil {
			j.err = err
		}
		if !errors.Is(j.err, resource.ErrStale) || try == replans || ctx.Err() != nil {
			return
		}
	}
}

// pass is all that is ever done to a unit.
func (j *job) pass(ctx context.Context) error {
	if j.record().Forgetting {
		return j.applier.Forget(ctx, j.id)
	}
	goal := j.w.Goal(j.id)
	if j.w.Pause(j.id) != nil {
		return j.inspect(ctx, goal)
	}
	if j.w.Changes(j.id, goal) {
		if j.gate = j.w.Gate(j.id, goal, j.peers, time.Now()); j.gate != nil {
			j.again = j.gate.Opens
		} else if err := j.change(ctx, goal); err != nil {
			return err
		}
	}
	if err := j.conclude(ctx); err != nil || j.record().Attempt != nil {
		return err
	}
	return errors.Join(j.tend(ctx), j.prune(ctx))
}

func (j *job) record() *journal.Unit { return j.state.Unit(j.id) }

// moved reports whether the record changed in a way that other units may wait for.
func (j *job) moved(now *journal.Unit) bool {
	was := j.before
	if was == now {
		return false
	}
	if was.LastGood() != now.LastGood() || (was.Attempt == nil) != (now.Attempt == nil) || len(was.Inventory) != len(now.Inventory) ||
		!was.HealthySince.Equal(now.HealthySince) || (was.Hold == nil) != (now.Hold == nil) {
		return true
	}
	if was.Attempt != nil && (was.Attempt.Content != now.Attempt.Content || was.Attempt.Phase != now.Attempt.Phase) {
		return true
	}
	for id, e := range now.Inventory {
		if old := was.Inventory[id]; old.Fate != e.Fate || len(e.Outputs) > 0 && old.Fingerprint != e.Fingerprint {
			return true
		}
	}
	return false
}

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
	return !slices.ContainsFunc(work.Plan.Steps, func(s resource.Step) bool { return s.Cause == resource.ByCommit }) &&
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
		j.Log.Info().Str("unit", j.id).Str("by", g.By).Str("digest", work.Plan.Digest).Msg("the plan is approved")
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
			j.progress("", journal.Count{})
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
		if step.Destructive && !slices.Contains(attempt.Allowed, step.ID) {
			problems = append(problems, fmt.Sprintf("%s: this now takes a destructive %s, which the plan did not show", step.ID, step.Action))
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

// inspect finds out what resuming would overwrite.
func (j *job) inspect(ctx context.Context, goal planner.Goal) error {
	mode := planner.Change
	if goal.Content == nil || goal.Held {
		goal, mode = planner.Goal{Content: j.record().LastGood()}, planner.Heal
	}
	if goal.Content == nil {
		return nil
	}
	work, err := j.Planner.Plan(ctx, j.w, j.id, goal, mode)
	if err != nil {
		return err
	}
	if j.components = componentsOf(work); len(work.Plan.Steps) > 0 {
		j.overwrites = &work.Plan
	}
	return nil
}

func (j *job) prune(ctx context.Context) (err error) {
	if j.leavers = j.record().HasLeavers(); j.leavers {
		j.sawLeavers()
		j.pruning, err = j.applier.Prune(ctx, j.world.Load, j.id)
	}
	return err
}

func (j *job) sawLeavers() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.leaves = true
	j.noteWaiting(j.id)
}

// began tells of an attempt that has been recorded.
func (j *job) began(work *planner.Work) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.slots[j.id]
	j.announced = true
	if len(work.Plan.Steps) > 0 {
		j.emit(journal.Event{Kind: journal.Applying, Unit: j.id, Revision: work.Goal.Revision, Status: s.status, Plan: &work.Plan})
	}
	j.report(j.id, s, j.underway(j.world.Load(), j.id, ""))
	// A unit that waited for one of these objects can now see who has it.
	j.lookBehind()
}

// progress shows what a running attempt waits for.
func (j *job) progress(message string, ready journal.Count) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if message != "" {
		j.leavePlace() // waiting for health costs the server nothing
	}
	status := j.underway(j.world.Load(), j.id, message)
	status.Ready = ready
	j.report(j.id, j.slots[j.id], status)
}

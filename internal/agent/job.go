package agent

import (
	"context"
	"errors"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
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
	id    api.UnitID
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
	wait  *api.Block
	watch []resource.ID
	// awaiting is the plan that needs approval, and overwrites the one that a pause holds back.
	awaiting, overwrites *api.UnitPlan

	components []component
	degraded   bool
	drifted    []api.Drift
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

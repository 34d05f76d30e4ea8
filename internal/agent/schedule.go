package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/drift"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// firstPoll is how long healing waits at the start for a source that hangs.
const firstPoll = 15 * time.Second

// slot is what the agent knows of a unit beyond its record.
type slot struct {
	job *job
	// found is what the last job found, and status what is reported.
	found  findings
	status api.UnitStatus
	// told is the state that the last event named.
	told api.State
	// timer looks at the unit again, and soon is true if that may well change something.
	timer *time.Timer
	soon  bool
	// waits counts the jobs in a row that ended with something to wait out, the
	// first of them at waitingSince.
	waits        int
	waitingSince time.Time
	// queued is set while the unit is noticed or in a lane.
	queued urgency
	// halted keeps jobs from starting while a request is carried out.
	halted bool
	// memory is handed from one job to the next.
	memory
}

// memory is the part of a slot that its running job owns.
type memory struct {
	drift          drift.Tracker
	unhealthySince time.Time
	// applying is the plan of the open attempt.
	applying *api.UnitPlan
}

// lookAtAll marks every unit. The caller holds mu, as for all of this file.
func (a *Agent) lookAtAll() { a.lookAtChanged(nil, true) }

// lookAtChanged marks the units that a new world has changed, and then those that
// are not at rest, since whatever they wait for may have come with it.
func (a *Agent) lookAtChanged(changed []api.UnitID, all bool) {
	w := a.world.Load()
	units := w.Units()
	for _, id := range units {
		if a.slots[id] == nil {
			a.slots[id] = &slot{status: api.UnitStatus{State: api.Progressing, Reason: "Planning"}}
		}
	}
	a.look(changed...)
	// A unit that left git before anything of it was recorded is in no world.
	for _, id := range slices.Concat(units, slices.Collect(maps.Keys(a.slots))) {
		if s := a.slots[id]; all || s.job != nil || !s.atRest() || w.Left(id) {
			a.mark(inBulk, id)
		}
	}
}

// atRest reports whether the last job found nothing to do or to wait for.
func (s *slot) atRest() bool {
	return s.status.State == api.Healthy && s.status.Reason == "" && s.found.err == nil && !s.found.leavers
}

func (a *Agent) unsettle() {
	a.settled = false
	signal(a.outbox)
}

func (a *Agent) loadAgain() {
	a.reload = true
	a.Poke()
}

// schedule starts jobs until ctx ends.
func (a *Agent) schedule(ctx context.Context) {
	impatient := time.After(firstPoll)
	for {
		late := false
		select {
		case <-ctx.Done():
			return
		case <-a.wake:
		case <-impatient:
			late = !a.Once
		}
		a.mu.Lock()
		if a.polled = a.polled || late; a.polled && a.asked && ctx.Err() == nil {
			a.announced = a.announced || late
			a.startJobs(ctx)
			a.settle()
		}
		a.mu.Unlock()
	}
}

func unbound(g journal.Grant) bool { return g.Content == "" }

// aim names what a job on the unit would set out to do, if it is more than to
// carry on as it is.
func (a *Agent) aim(w *planner.World, id api.UnitID) string {
	if w.Pause(id) != nil && !a.state.Unit(id).Ends(w.Committed(id)) {
		return "pause"
	}
	goal := w.Goal(id)
	if goal.Content == nil || goal.Held || w.Gate(id, goal, a.peers, time.Now()) != nil {
		return ""
	}
	return goal.Content.Digest
}

// tidy drops from a record what the commit has outdated.
func (a *Agent) tidy(w *planner.World, id api.UnitID) {
	rec, u, content := a.state.Unit(id), w.Unit(id), w.Committed(id)
	if content == nil || !a.state.Has(id) {
		return
	}
	goal := w.Goal(id)
	changes := w.Changes(id, goal)
	spent := func(g journal.Grant) bool { return !unbound(g) && (!changes || g.Content != goal.Content.Digest) }
	settled := u != nil && !u.Foreign && rec.Attempt == nil && rec.FindGood(content.Digest) == 0
	a.state.Change(func(tx *journal.Tx) {
		if rec.Hold != nil && rec.Hold.Digest != content.Digest && (rec.Hold.Digest != "" || rec.Attempt == nil) {
			if tx.Edit(id).Release(); rec.Attempt == nil {
				tx.Edit(id).Hold = nil
			}
		}
		if rec.Ends(content) {
			tx.Edit(id).Pause = nil
		}
		if slices.ContainsFunc(rec.Grants, spent) {
			tx.Edit(id).Grants = slices.DeleteFunc(tx.Edit(id).Grants, spent)
		}
		if settled && (rec.SourceDigest != u.SourceDigest || rec.Cluster != u.Target.Name ||
			rec.Declared != w.Desired.Declared || !slices.Equal(rec.Needs, u.Needs)) {
			edit := tx.Edit(id)
			edit.SourceDigest, edit.Cluster, edit.Declared, edit.Needs = u.SourceDigest, u.Target.Name, w.Desired.Declared, u.Needs
		}
	})
}

// drop forgets a unit that left git and has nothing left.
func (a *Agent) drop(w *planner.World, id api.UnitID) {
	s := a.slots[id]
	if a.state.Has(id) {
		a.state.Change(func(tx *journal.Tx) { tx.Remove(id) })
		a.emit(api.Event{Kind: api.Removed, Unit: id, Revision: w.Revision, Status: s.status})
	}
	a.keep(id, s, findings{})
	if s.timer != nil {
		s.timer.Stop()
	}
	delete(a.slots, id)
	delete(a.dirty, id)
	delete(a.waiting, id)
	a.lookAtWaiting(id)
	signal(a.outbox)
}

func (a *Agent) start(ctx context.Context, w *planner.World, id api.UnitID, footprint []resource.ID, leavePlace func()) {
	s := a.slots[id]
	ctx, cancel := context.WithCancelCause(ctx)
	j := &job{
		Agent: a, id: id, w: w, peers: a.peers, aim: a.aim(w, id), memory: &s.memory,
		footprint: footprint, before: a.state.Unit(id), earlier: s.found,
		cancel: cancel, leavePlace: leavePlace, done: make(chan struct{}),
	}
	s.job = j
	a.noteWaiting(id)
	delete(a.dirty, id)
	for _, object := range footprint {
		a.busy[object] = true
	}
	a.jobs.Go(func() {
		defer close(j.done)
		defer cancel(nil)
		j.run(ctx)
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, object := range footprint {
			delete(a.busy, object)
		}
		leavePlace()
		a.lookBehind()
		a.finish(j, ctx.Err() != nil)
	})
}

// finish takes in what a job found, and wakes the units that it concerns.
func (a *Agent) finish(j *job, cancelled bool) {
	s, w := a.slots[j.id], a.world.Load()
	s.job = nil
	if a.dirty[j.id] || cancelled {
		a.look(j.id)
	}
	if fatal(j.err) {
		a.stop(j.err)
		return
	}
	if rec := a.state.Unit(j.id); j.moved(rec) {
		s.waits = 0 // a long removal that makes headway has not stalled
		a.look(j.id)
		a.look(w.Dependents(j.id)...)
		a.lookAtWaiting(j.id)
		for _, object := range j.footprint {
			a.look(w.Concerned(object)...)
		}
		// What it made may be what another unit needs in order to be rendered.
		a.moved = time.Now()
		a.loadAgain()
	}
	if cancelled {
		return
	}
	if j.err != nil && errorText(j.err) != errorText(s.found.err) {
		a.Log.Warn().Stringer("unit", j.id).Err(j.err).Msg("will try again")
	}
	a.keep(j.id, s, j.findings)
	a.noteWaiting(j.id)
	a.remind(j.id, s)
	a.report(j.id, s, a.describe(w, j.id, s))
	if s.applying != nil && !underway(a.state.Unit(j.id)) {
		a.emit(api.Event{Kind: api.Applied, Unit: j.id, Revision: j.w.Revision, Status: s.status, Plan: s.applying})
		s.applying = nil
	}
}

func underway(rec *journal.Unit) bool {
	return rec.Attempt != nil && (rec.Attempt.Phase == journal.Forward || rec.Attempt.Phase == journal.Undoing)
}

// noteWaiting records whether a unit waits for another to let go of something.
func (a *Agent) noteWaiting(id api.UnitID) {
	s := a.slots[id]
	if f := s.found; s.job != nil && s.job.leaves || len(f.pruning.Pending) > 0 || f.wait != nil || f.rejected != nil || a.world.Load().Left(id) {
		a.waiting[id] = true
	} else {
		delete(a.waiting, id)
	}
}

// lookAtWaiting wakes those units, which are noted again when their job starts.
// One that is running may have looked just before, so it runs again.
func (a *Agent) lookAtWaiting(except api.UnitID) {
	for id := range a.waiting {
		if id != except {
			delete(a.waiting, id)
			a.mark(inBulk, id)
		}
	}
}

// keep replaces a slot's findings, and with them the objects that it waits for.
func (a *Agent) keep(id api.UnitID, s *slot, found findings) {
	for _, object := range s.found.watch {
		if delete(a.watchers[object], id); len(a.watchers[object]) == 0 {
			delete(a.watchers, object)
		}
	}
	s.found = found
	for _, object := range found.watch {
		if a.watchers[object] == nil {
			a.watchers[object] = map[api.UnitID]bool{}
		}
		a.watchers[object][id] = true
	}
}

// settle notices when nothing more will happen by itself.
func (a *Agent) settle() {
	if a.settled || len(a.dirty) > 0 || (a.reload && a.sourceErr == nil) || a.loading {
		return
	}
	for id, s := range a.slots {
		if u := a.world.Load().Unit(id); u != nil && u.Rendering || s.soon || s.job != nil {
			return
		}
	}
	a.settled, a.announced = true, true
	signal(a.outbox)
	signal(a.calm)
	if a.Once {
		a.stop(errDone)
	}
}

package agent

import (
	"context"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// lanePlaces is how many jobs plan and write in one cluster at once. It is enough
	// to keep the server busy, and keeps memory from growing with the size of a commit.
	lanePlaces = 256
	// placeFor is how long a job that is stuck can keep others waiting.
	placeFor = 20 * time.Second
)

// urgency says in which queue a unit waits.
type urgency int

const (
	unqueued urgency = iota
	// inBulk is for the many units of a large commit, and urgent for the rest, so
	// that a rollback, a fix or a heal does not wait for a whole rollout.
	inBulk
	urgent
)

// lane has the units of one cluster that wait for a job, so that a cluster which
// is slow or down holds up no other. A unit that became urgent is in both queues.
type lane struct {
	bulk, urgent []api.UnitID
	taken        int
}

func (l *lane) next() (id api.UnitID) {
	if len(l.urgent) > 0 {
		id, l.urgent = l.urgent[0], l.urgent[1:]
	} else if len(l.bulk) > 0 {
		id, l.bulk = l.bulk[0], l.bulk[1:]
	}
	return id
}

// look marks units to be worked on. The caller holds mu, as for all of this file.
func (a *Agent) look(units ...api.UnitID) {
	if len(units) > lanePlaces {
		a.mark(inBulk, units...)
	} else {
		a.mark(urgent, units...)
	}
}

func (a *Agent) mark(u urgency, units ...api.UnitID) {
	for _, id := range units {
		if s := a.slots[id]; s != nil {
			if a.dirty[id] = true; s.queued < u {
				s.queued, a.noticed = u, append(a.noticed, id)
			}
		}
	}
	signal(a.wake)
}

// startJobs works through the lanes for as long as they have places.
func (a *Agent) startJobs(ctx context.Context) {
	w := a.world.Load()
	for _, id := range a.noticed {
		a.enqueue(w, id)
	}
	a.noticed = nil
	for cluster, l := range a.lanes {
		for l.taken < lanePlaces {
			id := l.next()
			if id == "" {
				break
			}
			if s := a.slots[id]; s != nil && s.queued != unqueued && s.job == nil {
				s.queued = unqueued
				a.admit(ctx, w, id, l)
			}
		}
		if l.taken == 0 {
			delete(a.lanes, cluster)
		}
	}
}

func (a *Agent) enqueue(w *planner.World, id api.UnitID) {
	switch s := a.slots[id]; {
	case s == nil:
	case s.job != nil:
		// Newer content ends a wait at once. The unit stays dirty until the job has ended.
		if aim := a.aim(w, id); aim != "" && aim != s.job.aim {
			s.job.cancel(resource.ErrAbandoned)
		}
		s.queued = unqueued
	case s.queued == urgent:
		l := a.laneOf(w, id)
		l.urgent = append(l.urgent, id)
	case s.queued == inBulk:
		l := a.laneOf(w, id)
		l.bulk = append(l.bulk, id)
	}
}

func (a *Agent) laneOf(w *planner.World, id api.UnitID) *lane {
	cluster := a.state.Unit(id).Cluster
	if u := w.Unit(id); u != nil {
		cluster = u.Target.Name
	}
	if a.lanes[cluster] == nil {
		a.lanes[cluster] = &lane{}
	}
	return a.lanes[cluster]
}

// admit starts a unit's job, unless it has nothing left or must wait for another.
func (a *Agent) admit(ctx context.Context, w *planner.World, id api.UnitID, l *lane) {
	if a.slots[id].halted {
		return
	}
	a.tidy(w, id)
	if w.Finished(id) && !slices.ContainsFunc(a.state.Unit(id).Grants, unbound) {
		a.drop(w, id)
		return
	}
	footprint := w.Footprint(id)
	if slices.ContainsFunc(footprint, func(object resource.ID) bool { return a.busy[object] }) {
		a.behind = append(a.behind, id)
		return
	}
	a.start(ctx, w, id, footprint, a.takePlace(l))
}

// takePlace returns what gives the place back, which may be called again.
func (a *Agent) takePlace(l *lane) (leave func()) {
	var overdue *time.Timer
	leave = func() {
		if overdue != nil {
			overdue.Stop()
			overdue = nil
			l.taken--
			signal(a.wake)
		}
	}
	l.taken++
	overdue = time.AfterFunc(placeFor, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		leave()
	})
	return leave
}

// lookBehind gives another chance to the units that a running job was in the way of.
func (a *Agent) lookBehind() {
	behind := a.behind
	a.behind = nil
	a.look(behind...)
}

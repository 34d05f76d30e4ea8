package agent

import (
	"context"
	"slices"
	"time"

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

// lane has the units of one cluster that wait for a job, so that a cluster which
// is slow or down holds up no other.
type lane struct {
	queue []string
	taken int
}

// look marks units to be worked on. The caller holds mu, as for all of this file.
func (a *Agent) look(units ...string) {
	for _, id := range units {
		if s := a.slots[id]; s != nil {
			a.dirty[id] = true
			if !s.queued {
				s.queued, a.noticed = true, append(a.noticed, id)
			}
		}
	}
	signal(a.wake)
}

// startJobs works through the lanes for as long as they have places.
func (a *Agent) startJobs(ctx context.Context) {
	w := a.world.Load()
	for _, id := range a.noticed {
		if s := a.slots[id]; s.job == nil {
			l := a.laneOf(w, id)
			l.queue = append(l.queue, id)
		} else {
			// Newer content ends a wait at once. The unit stays dirty until the job has ended.
			if aim := a.aim(w, id); aim != "" && aim != s.job.aim {
				s.job.cancel(resource.ErrAbandoned)
			}
			s.queued = false
		}
	}
	a.noticed = nil
	for cluster, l := range a.lanes {
		for len(l.queue) > 0 && l.taken < lanePlaces {
			id := l.queue[0]
			l.queue, a.slots[id].queued = l.queue[1:], false
			a.admit(ctx, w, id, l)
		}
		if len(l.queue) == 0 && l.taken == 0 {
			delete(a.lanes, cluster)
		}
	}
}

func (a *Agent) laneOf(w *planner.World, id string) *lane {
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
func (a *Agent) admit(ctx context.Context, w *planner.World, id string, l *lane) {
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

package review

import (
	"context"
	"fmt"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// recheckEvery is how often the objects are read that no watch covers.
	recheckEvery = 5 * time.Minute
	readTimeout  = 10 * time.Second
)

// liveState is the state that a plan was made against.
type liveState struct {
	units    []api.UnitID
	recorded string
	objects  []*resource.Resource
	seen     map[resource.ID]string
	checked  time.Time
}

func watch(ctx context.Context, p *planner.Planner, state *journal.Snapshot, units []api.UnitID, objects []*resource.Resource) *liveState {
	l := &liveState{units: units, recorded: recorded(state, units), checked: time.Now()}
	for _, r := range objects {
		if r.Inventoried() && planner.Reached(r.ID.Scope) {
			l.objects = append(l.objects, r.Fill(state.Output))
		}
	}
	l.seen = observe(ctx, p, l.objects)
	return l
}

// recorded is a digest of what the state says of some units, as far as a plan shows it.
func recorded(state *journal.Snapshot, units []api.UnitID) string {
	var parts []string
	for _, id := range units {
		u := state.Record(id)
		parts = append(parts, digestOf(u.LastGood()), fmt.Sprint(len(u.Inventory), u.State(), u.Failure != nil))
	}
	return resource.Sum(parts...)
}

// observe leaves out what cannot be read, so that an outage changes no plan.
func observe(ctx context.Context, p *planner.Planner, objects []*resource.Resource) map[resource.ID]string {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	seen := map[resource.ID]string{}
	for i, o := range p.Providers.Observe(ctx, objects, resource.ObserveOptions{}) {
		if o.Err == nil {
			seen[objects[i].ID] = fmt.Sprint(o.UID, " ", o.Fingerprint, " ", o.Terminating)
		}
	}
	return seen
}

func (l *liveState) changed(ctx context.Context, p *planner.Planner, state *journal.Snapshot) bool {
	if recorded(state, l.units) != l.recorded {
		return true
	}
	all := time.Since(l.checked) >= recheckEvery
	if all {
		l.checked = time.Now()
	}
	var objects []*resource.Resource
	for _, r := range l.objects {
		// Reading what the agent manages in Kubernetes costs no request.
		if all || p.Providers.Class(r.ID).Watched && state.Claims(r.ID).Owner != "" {
			objects = append(objects, r)
		}
	}
	for id, now := range observe(ctx, p, objects) {
		if l.seen[id] != now {
			return true
		}
	}
	return false
}

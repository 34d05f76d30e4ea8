package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// replanEvery is how often an observer plans a commit that it has planned before.
const replanEvery = 30 * time.Second

// Observe is the agent with its hands tied: it reports, through OnStatus alone,
// what it would change. read returns the state, which another agent may be
// writing; the planner's own is not used.
func Observe(ctx context.Context, c Config, read func(context.Context) (*journal.Journal, error)) (*api.Status, error) {
	var status *api.Status
	var planned time.Time
	var state *journal.Journal
	for {
		head, err := c.Source.Poll(ctx)
		if err == nil && (status == nil || head != status.Revision || time.Since(planned) > replanEvery) {
			var fresh *journal.Journal
			// With no stored state each reading has a new key, and so new digests.
			if fresh, err = read(ctx); err == nil && (state == nil || fresh.Meta().Head != "") {
				state = fresh
			}
			var next *api.Status
			if err == nil {
				next, err = survey(ctx, c, state, head)
			}
			if err == nil {
				status, planned = next, time.Now()
				c.OnStatus(status)
			}
		}
		if c.Once {
			return status, err
		}
		if err != nil && ctx.Err() == nil {
			c.Log.Error().Err(err).Msg("cannot plan; will try again")
		}
		if resource.Sleep(ctx, c.Interval) != nil {
			return nil, nil
		}
	}
}

func survey(ctx context.Context, c Config, state *journal.Journal, head string) (*api.Status, error) {
	if c.Connect != nil {
		ConnectKnown(ctx, state, c.Connect)
	}
	desired, err := c.Source.Follow(ctx, head, Facts(state))
	if err != nil {
		return nil, err
	}
	p, w := *c.Planner, planner.NewWorld(head, desired, state)
	p.State = state
	plan, err := p.Preview(ctx, w)
	if err != nil {
		return nil, err
	}
	units := map[api.UnitID]api.UnitStatus{}
	for _, id := range w.Units() {
		s := recorded(w, state, id)
		s.State = api.Healthy
		units[id] = s
	}
	for _, u := range plan.Units {
		s := units[u.ID]
		s.State, s.Reason, s.Plan = api.Drifted, "ReadOnly", &u
		s.Message = fmt.Sprintf("differs from git by %d steps, which a read-only agent does not take", len(u.Steps))
		if len(u.Errors) > 0 {
			s.State, s.Reason, s.Message = api.Invalid, "Invalid", strings.Join(u.Errors, "\n")
		}
		units[u.ID] = s
	}
	status := document(w, state, units)
	status.Settled = true
	return status, nil
}

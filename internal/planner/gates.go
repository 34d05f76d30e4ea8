package planner

import (
	"fmt"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
)

// Peers has what other agents report of their units, by unit.
type Peers map[api.UnitID]api.UnitStatus

// Gate is an edge of the unit graph that holds a unit's change back.
type Gate struct {
	api.Block
	// Opens is when it opens by itself, if it does.
	Opens time.Time
}

// standing is how far a dependency has come.
type standing struct {
	// everHealthy and current say whether it was healthy with any content, and
	// with the content that the commit gives it.
	everHealthy, current bool
	since                time.Time
}

// Gate returns what holds back a unit's change toward a goal, or nil.
func (w *World) Gate(id api.UnitID, goal Goal, peers Peers, now time.Time) *Gate {
	u, rec := w.units[id], w.state.Unit(id)
	if u == nil || u.Foreign || goal.Back {
		return nil
	}
	skip := rec.FindGood(goal.Content.Digest) >= 0 || slices.ContainsFunc(rec.Grants, func(g journal.Grant) bool {
		return g.Kind == journal.GrantPromotion && g.Content == goal.Content.Digest
	})
	var soak *Gate
	for _, need := range u.Needs {
		if skip && need.Wait != api.Foundation {
			continue
		}
		s := w.standing(need.Unit, peers)
		switch {
		case need.Wait == api.Foundation:
			if !s.everHealthy {
				return gate("DependencyNotReady", "waits for %s, which has not been healthy yet", need.Unit)
			}
		case need.Wait == api.DependsOn:
			if !s.current {
				return gate("DependencyNotReady", "waits until %s is healthy with its new content", need.Unit)
			}
		case !s.current || s.since.IsZero():
			return gate("UpstreamNotReady", "waits until %s is healthy with this commit's content", need.Unit)
		default:
			if end := s.since.Add(need.Soak); end.After(now) && (soak == nil || end.After(soak.Opens)) {
				soak = gate("Soaking", "waits until %s, when %s will have been healthy for %s",
					end.UTC().Format(time.RFC3339), need.Unit, need.Soak)
				soak.Opens = end
			}
		}
	}
	return soak
}

func gate(reason api.Reason, format string, args ...any) *Gate {
	return &Gate{Block: api.Block{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func (w *World) standing(id api.UnitID, peers Peers) standing {
	u := w.units[id]
	if u != nil && u.Foreign {
		peer := peers[id]
		return standing{
			everHealthy: peer.AppliedDigest != "",
			current:     u.SourceDigest != "" && peer.SourceDigest == u.SourceDigest && peer.State != api.Progressing,
			since:       peer.HealthySince,
		}
	}
	rec := w.state.Unit(id)
	good := rec.LastGood()
	if good == nil || good.Digest == Removed {
		return standing{}
	}
	committed := w.Committed(id)
	return standing{true, committed != nil && committed.Objects == good.Objects && rec.Attempt == nil, rec.HealthySince}
}

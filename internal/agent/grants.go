package agent

import (
	"context"
	"slices"
	"sync"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/unit"
)

// grant is a pending grant and its unit.
type grant struct {
	unit api.UnitID
	unit.Grant
	// isNew is true until it is recorded.
	isNew bool
}

// binding is what becomes of a grant. One that is decided and has no content is dropped.
type binding struct {
	grant
	decided bool
	content string
}

// trailerGrants returns the oldest first, since a unit keeps only its latest pending grants.
func trailerGrants(w planner.World, commits []Commit) (grants []grant) {
	units := sync.OnceValue(w.Units)
	for _, c := range slices.Backward(commits) {
		for kind, patterns := range map[unit.GrantKind][]string{unit.GrantContent: c.Approve, unit.GrantPromotion: c.Promote} {
			if len(patterns) == 0 {
				continue
			}
			for _, id := range units() {
				if slices.ContainsFunc(patterns, id.Matches) {
					grants = append(grants, grant{id, unit.Grant{Kind: kind, Revision: c.ID, Parent: c.Before, By: c.Author}, true})
				}
			}
		}
	}
	return grants
}

func pendingGrants(state *journal.Snapshot) (grants []grant) {
	for _, rec := range state.Records() {
		for _, g := range rec.PendingGrants {
			grants = append(grants, grant{rec.ID, g, false})
		}
	}
	return grants
}

// bind ties grants to their units' contents at the grants' commits. A grant stays
// pending, and costs nothing, for as long as its unit cannot be rendered at the head.
func (p *poller) bind(ctx context.Context, head planner.World, grants []grant) (bindings []binding) {
	worlds := map[string]planner.World{head.Revision: head}
	at := func(revision string) planner.World {
		if _, loaded := worlds[revision]; !loaded {
			desired, err := p.config.Source.Load(ctx, revision, head.State.Facts())
			if err != nil && ctx.Err() == nil {
				// A commit that a force-push took away must not hold up the branch.
				p.config.Log.Warn().Err(err).Str("revision", revision).Msg("cannot read an approving commit, so it approves nothing")
			}
			worlds[revision] = planner.NewWorld(revision, desired, head.State)
		}
		return worlds[revision]
	}
	for _, g := range grants {
		b := binding{grant: g}
		if spec := head.Spec(g.unit); head.Committed(g.unit) != nil || spec == nil || len(spec.Errors) > 0 {
			w := at(g.Revision)
			// If only the grant's commit cannot be rendered, it is tried again while the grant could be of use.
			then := w.Spec(g.unit)
			b.decided = then == nil || then.Content != nil || len(then.Errors) > 0 || !head.NeedsAttempt(g.unit)
			// A commit from elsewhere in history lacks the units that came later. It
			// approves removing only those that it removes itself.
			foreign := g.Parent != "" && w.Left(g.unit) && at(g.Parent).Spec(g.unit) == nil
			if content := w.Committed(g.unit); content != nil && !foreign {
				b.content = content.Digest
			}
		}
		bindings = append(bindings, b)
	}
	return bindings
}

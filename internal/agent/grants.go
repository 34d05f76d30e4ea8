package agent

import (
	"context"
	"reflect"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
)

// grant is a permission for one unit.
type grant struct {
	unit api.UnitID
	journal.Grant
	// before is Commit.Before.
	before string
}

// Reviewed approves the steps that a merged pull request's plan showed, for
// each unit's content at the merge commit.
func (a *Agent) Reviewed(ctx context.Context, commit string, steps map[api.UnitID][]journal.ReviewedStep, by string) error {
	a.mu.Lock()
	a.state.Change(func(tx *journal.Tx) {
		for unit, reviewed := range steps {
			rec := tx.Edit(unit)
			rec.Grants = append(rec.Grants, journal.Grant{Kind: journal.GrantReview, Revision: commit, Reviewed: reviewed, By: by})
		}
	})
	a.loadAgain()
	a.mu.Unlock()
	return a.state.Sync(ctx)
}

func trailerGrants(w *planner.World, commits []Commit) []grant {
	var grants []grant
	for _, c := range commits {
		if len(c.Approve)+len(c.Promote) == 0 {
			continue
		}
		for _, unit := range w.Units() {
			matches := func(pattern string) bool { return unit.Matches(pattern) }
			if slices.ContainsFunc(c.Approve, matches) {
				grants = append(grants, grant{unit, journal.Grant{Kind: journal.GrantContent, Revision: c.ID, By: c.Author}, c.Before})
			}
			if slices.ContainsFunc(c.Promote, matches) {
				grants = append(grants, grant{unit, journal.Grant{Kind: journal.GrantPromotion, Revision: c.ID, By: c.Author}, c.Before})
			}
		}
	}
	return grants
}

func (a *Agent) unboundGrants() []grant {
	var grants []grant
	for _, rec := range a.state.Units() {
		for _, g := range rec.Grants {
			if g.Content == "" {
				grants = append(grants, grant{unit: rec.ID, Grant: g})
			}
		}
	}
	return grants
}

// bind ties each grant to its unit's content at the grant's commit. One whose
// unit cannot be rendered yet stays unbound, and one whose unit is invalid goes.
func (a *Agent) bind(ctx context.Context, head *planner.World, grants []grant) ([]grant, error) {
	worlds := map[string]*planner.World{head.Revision: head}
	at := func(revision string) *planner.World {
		if worlds[revision] == nil {
			desired, err := a.Source.Load(ctx, revision, Facts(a.state))
			if err != nil && ctx.Err() == nil {
				// A commit that a force-push took away must not hold up the branch.
				a.Log.Warn().Err(err).Str("revision", revision).Msg("cannot read an approving commit, so it approves nothing")
			}
			worlds[revision] = planner.NewWorld(revision, desired, a.state)
		}
		return worlds[revision]
	}
	var bound []grant
	for _, g := range grants {
		w := at(g.Revision)
		// A commit from elsewhere in history lacks the units that came later. It
		// approves removing only those that it removes itself.
		if g.before != "" && w.Left(g.unit) && at(g.before).Unit(g.unit) == nil {
			continue
		}
		if content := w.Committed(g.unit); content != nil {
			g.Content = content.Digest
		} else if u := w.Unit(g.unit); u == nil || len(u.Errors) > 0 {
			continue
		}
		bound = append(bound, g)
	}
	return bound, context.Cause(ctx)
}

func replaceGrants(tx *journal.Tx, old, current []grant) {
	if reflect.DeepEqual(old, current) {
		return
	}
	for _, g := range old {
		rec := tx.Edit(g.unit)
		rec.Grants = slices.DeleteFunc(rec.Grants, func(have journal.Grant) bool { return reflect.DeepEqual(have, g.Grant) })
	}
	for _, g := range current {
		rec := tx.Edit(g.unit)
		rec.Grants = append(rec.Grants, g.Grant)
	}
}

package planner

import (
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

func content(version string) *resource.Content {
	return resource.NewContent([]*resource.Resource{(&resource.Resource{ID: named(version)}).Seal()}, resource.Policy{})
}

func TestEdgesHoldChangesBackOnlySoLong(t *testing.T) {
	const up, down = "app/staging/web", "app/prod/web"
	now := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	healthy := func(version string, ago time.Duration) journal.Unit {
		return journal.Unit{Good: []journal.Good{{Content: content(version)}}, HealthySince: now.Add(-ago)}
	}
	degraded, promoted := healthy("new", 0), journal.Unit{Grants: []journal.Grant{{Kind: journal.GrantPromotion, Content: content("goal").Digest}}}
	degraded.HealthySince = time.Time{}

	for name, c := range map[string]struct {
		wait     api.Wait
		up, down journal.Unit
		peer     *api.UnitStatus
		want     api.Reason
	}{
		"a foundation that was never healthy":     {wait: api.Foundation, want: "DependencyNotReady"},
		"a foundation with a change pending":      {wait: api.Foundation, up: healthy("old", 0)},
		"promotion does not skip a foundation":    {wait: api.Foundation, down: promoted, want: "DependencyNotReady"},
		"a dependency with a change pending":      {wait: api.DependsOn, up: healthy("old", 0), want: "DependencyNotReady"},
		"a dependency that is degraded since":     {wait: api.DependsOn, up: degraded},
		"upstream at other content":               {wait: api.After, up: healthy("old", 9*time.Hour), want: "UpstreamNotReady"},
		"upstream degraded":                       {wait: api.After, up: degraded, want: "UpstreamNotReady"},
		"upstream soaking":                        {wait: api.After, up: healthy("new", time.Minute), want: "Soaking"},
		"upstream soaked":                         {wait: api.After, up: healthy("new", time.Hour)},
		"promoted":                                {wait: api.After, down: promoted},
		"going back to what was good":             {wait: api.After, down: healthy("goal", 0)},
		"another agent's upstream at other input": {wait: api.After, peer: &api.UnitStatus{SourceDigest: "old", HealthySince: now.Add(-time.Hour)}, want: "UpstreamNotReady"},
		"another agent's upstream soaked":         {wait: api.After, peer: &api.UnitStatus{SourceDigest: "new", HealthySince: now.Add(-time.Hour)}},
	} {
		t.Run(name, func(t *testing.T) {
			state, err := journal.Read(t.Context(), journal.Folder(t.TempDir()))
			if err != nil {
				t.Fatal(err)
			}
			c.up.ID, c.down.ID = up, down
			state.Change(func(tx *journal.Tx) { *tx.Edit(up), *tx.Edit(down) = c.up, c.down })
			upstream, peers := &resource.Unit{ID: up, Content: content("new")}, Peers{}
			if c.peer != nil {
				upstream, peers[up] = &resource.Unit{ID: up, Foreign: true, SourceDigest: "new"}, *c.peer
			}
			w := NewWorld("c1", &resource.Desired{Units: []*resource.Unit{
				{ID: down, Content: content("goal"), Needs: []api.Dependency{{Unit: up, Wait: c.wait, Soak: time.Hour}}}, upstream,
			}}, state)
			var got api.Reason
			if gate := w.Gate(down, w.Goal(down), peers, now); gate != nil {
				got = gate.Reason
			}
			if got != c.want {
				t.Errorf("the gate is %q, want %q", got, c.want)
			}
		})
	}
}

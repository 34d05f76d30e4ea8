package planner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

// live is a provider that answers from a map, and counts what it is asked.
type live struct {
	implied
	objects observations
	reads   []string
}

func (l *live) Observe(_ context.Context, resources []*resource.Resource, _ resource.ObserveOptions) (seen []resource.Observed) {
	for _, r := range resources {
		seen, l.reads = append(seen, l.objects[r.ID]), append(l.reads, r.ID.Name)
	}
	return seen
}

func (*live) Diff(context.Context, resource.Intent) (resource.Step, error) {
	return resource.Step{Action: api.Update, Reversible: true}, nil
}

func content(resources ...*resource.Resource) *resource.Content {
	return resource.NewContent(resources, resource.Policy{})
}

// TestDeleteGuards starts from an orphan whose delete was allowed, and adds one reason
// at a time not to delete it.
func TestDeleteGuards(t *testing.T) {
	const owner, other = "app/local/a", "app/local/b"
	space := (&resource.Resource{ID: named("space"), Traits: resource.Traits{Contains: &resource.Contents{Namespace: "space"}}}).Seal()
	inner := (&resource.Resource{ID: resource.ID{Namespace: "space", Name: "inner"}}).Seal()
	type given struct {
		tx      *journal.Tx
		desired *resource.Desired
		have    *resource.Observed
	}
	has := func(g given, u resource.Unit) { u.ID = other; g.desired.Units = append(g.desired.Units, &u) }
	for want, change := range map[string]func(given){
		"delete":                           func(given) {},
		"gone: replaced":                   func(g given) { g.have.UID = "another" },
		"gone: another agent's":            func(g given) { g.have.Rival = "agent eu" },
		"forget: the live object says so":  func(g given) { g.have.Keep = true },
		"forget: it has lost its mark":     func(g given) { g.have.Marked = false },
		"forget: it holds what was kept":   func(g given) { g.tx.HandBack(other, inner.ID) },
		"it cannot be read":                func(g given) { g.have.Err = errors.New("forbidden") },
		"it is being deleted":              func(g given) { g.have.Terminating = true },
		"it is still running":              func(g given) { g.have.Health.Busy = true },
		"no plan has allowed":              func(g given) { g.tx.Own(owner, unit.Entry{Resource: space, UID: "uid"}) },
		"app/local/b wants it":             func(g given) { has(g, resource.Unit{Content: content(space)}) },
		"inner of app/local/b":             func(g given) { has(g, resource.Unit{Content: content(inner)}) },
		"it contains":                      func(g given) { g.tx.Own(other, unit.Entry{Resource: inner}) },
		"app/local/b cannot be rendered":   func(g given) { has(g, resource.Unit{Rendering: true}) },
		"a manifest file cannot be read":   func(g given) { g.desired.Errors = []string{"broken"} },
		"last good content of app/local/b": func(g given) { g.tx.Edit(other).Good = []unit.Good{{Content: content(space)}} },
		"the change that app/local/b has":  func(g given) { g.tx.Edit(other).Attempt = &unit.Attempt{Content: content(space)} },
	} {
		state, have := journal.Empty(), resource.Observed{Exists: true, Marked: true, UID: "uid"}
		desired := &resource.Desired{Units: []*resource.Unit{{ID: owner, Content: content()}}}
		state.Change(func(tx *journal.Tx) {
			tx.Edit(owner).Good = []unit.Good{{Content: content()}}
			tx.Own(owner, unit.Entry{Resource: space, UID: "uid", Fate: api.Delete})
			change(given{tx, desired, &have})
		})
		p := &Planner{Providers: resource.Providers{"": &live{objects: observations{space.ID: have, inner.ID: {Exists: true}}}}}
		w := NewWorld("c1", desired, state.Snapshot())
		pruning, _ := p.Prune(t.Context(), func() World { return w }, owner)
		got := strings.Join(pruning.Pending, "; ")
		if len(pruning.Gone) > 0 {
			got = "gone"
		} else if len(pruning.Steps) > 0 {
			got = string(pruning.Steps[0].Action)
		}
		outcome, _, _ := strings.Cut(want, ":")
		if got != outcome && (len(pruning.Pending) == 0 || !strings.Contains(got, want) || want == "delete") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPlanReadsWhatItNeedsOnlyIfItMayWrite(t *testing.T) {
	const app = "app/local/a"
	web := (&resource.Resource{ID: named("web")}).Seal()
	good := content(web, (&resource.Resource{ID: named("needed"), Traits: resource.Traits{Use: resource.Required}}).Seal())
	state := journal.Empty()
	state.Change(func(tx *journal.Tx) {
		tx.Edit(app).Good = []unit.Good{{Content: good}}
		tx.Own(app, unit.Entry{Resource: web, UID: "uid", Fingerprint: "applied"})
	})
	for fingerprint, want := range map[string][]string{"applied": {"web"}, "edited": {"web", "needed"}} {
		provider := &live{objects: observations{web.ID: {Exists: true, UID: "uid", Fingerprint: fingerprint}, named("needed"): {Exists: true}}}
		p := &Planner{Providers: resource.Providers{"": provider}}
		work, err := p.Plan(t.Context(), NewWorld("", nil, state.Snapshot()), app, unit.Goal{Content: good}, Heal)
		if err != nil || !slices.Equal(provider.reads, want) || len(work.Plan.Steps) != len(want)-1 {
			t.Errorf("%s: it read %v, want %v; planned %+v, %v", fingerprint, provider.reads, want, work, err)
		}
	}
}

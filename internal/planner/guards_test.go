package planner

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// cloud has every resource except the one named gone.
type cloud struct {
	implied
	gone string
}

func (c cloud) Observe(_ context.Context, resources []*resource.Resource, _ resource.ObserveOptions) (seen []resource.Observed) {
	for _, r := range resources {
		exists := r.ID.Name != c.gone
		seen = append(seen, resource.Observed{Exists: exists, Marked: exists})
	}
	return seen
}

func (cloud) Class(resource.ID) resource.Class {
	return resource.Class{LocksDependencies: true, Restorable: true}
}

func (cloud) Diff(context.Context, resource.Intent) (resource.Step, error) {
	return resource.Step{Action: api.Create, Reversible: true}, nil
}

// withDatabase is a state whose one unit has a database on a subnet group, and a role beside them.
func withDatabase(t *testing.T, c cloud, record func(*journal.Unit, *resource.Resource)) (*Planner, *resource.Content) {
	id := func(name string) resource.ID { return resource.ID{Provider: resource.AWS, Kind: "Thing", Name: name} }
	content := resource.NewContent([]*resource.Resource{
		(&resource.Resource{ID: id("database"), Traits: resource.Traits{HoldsData: true, DependsOn: []resource.ID{id("subnets")}}}).Seal(),
		(&resource.Resource{ID: id("subnets")}).Seal(), (&resource.Resource{ID: id("role")}).Seal(),
	}, resource.Policy{Retain: true})
	state, err := journal.Read(t.Context(), journal.Folder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	state.Change(func(tx *journal.Tx) {
		rec := tx.Edit("app")
		rec.Good = []journal.Good{{Content: content}}
		for _, r := range content.Resources {
			record(rec, r)
		}
	})
	return &Planner{Providers: resource.Providers{resource.AWS: c}, State: state}, content
}

func owned(rec *journal.Unit, r *resource.Resource) { rec.Inventory[r.ID] = journal.Entry{Resource: r} }

func wantSteps(t *testing.T, p *Planner, units []*resource.Unit, want ...string) {
	t.Helper()
	plan, err := p.Preview(t.Context(), NewWorld("c1", &resource.Desired{Units: units}, p.State))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, s := range plan.Units[0].Steps {
		got = append(got, fmt.Sprint(s.Action, " ", s.Name, " destructive=", s.Destructive))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
}

func TestRetainKeepsWhatADatabaseStandsOn(t *testing.T) {
	p, _ := withDatabase(t, cloud{}, owned)
	wantSteps(t, p, nil, "forget database destructive=false", "delete role destructive=true", "forget subnets destructive=false")
}

func TestUndoKeepsWhatANewDatabaseStandsOn(t *testing.T) {
	p, _ := withDatabase(t, cloud{}, func(rec *journal.Unit, r *resource.Resource) {
		if rec.Attempt == nil {
			rec.Attempt = &journal.Attempt{Touched: map[resource.ID]journal.Touch{}}
		}
		rec.Attempt.Touched[r.ID] = journal.Touch{Want: r}
	})
	u, err := p.Undo(t.Context(), "app")
	if err != nil {
		t.Fatal(err)
	}
	fates := map[string]api.Action{}
	for _, e := range u.Last {
		fates[e.Resource.ID.Name] = e.Fate
	}
	if diff := cmp.Diff(map[string]api.Action{"database": "", "subnets": "", "role": api.Delete}, fates); diff != "" {
		t.Errorf("fates (-want +got):\n%s", diff)
	}
}

func TestLostDatabaseIsNotQuietlyMadeAgain(t *testing.T) {
	for gone, want := range map[string]string{"database": "create database destructive=true", "role": "create role destructive=false"} {
		p, content := withDatabase(t, cloud{gone: gone}, owned)
		wantSteps(t, p, []*resource.Unit{{ID: "app", Content: content}}, want)
	}
}

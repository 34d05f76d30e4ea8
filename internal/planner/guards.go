package planner

// This file has every reason for which a delete is refused or put off.

import (
	"context"
	"fmt"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// stillWanted says why the commit keeps an object that its owner no longer
// renders, or returns "". A plan has no step for such an object.
func (w *World) stillWanted(owner api.UnitID, e journal.Entry) string {
	id := e.Resource.ID
	if !e.Undone && w.wants(owner, id) != nil {
		return "this unit still needs it"
	}
	if w.Goal(owner).Back && (e.Resource.HoldsData || e.Resource.Keep) {
		return "a rollback keeps it"
	}
	for _, unit := range slices.Concat(w.wanters[id], w.users[id]) {
		if unit != owner {
			return string(unit + " wants it")
		}
	}
	if e.Resource.Contains == nil {
		return ""
	}
	for _, unit := range w.order {
		if e.Undone && unit == owner {
			continue
		}
		for _, r := range w.units[unit].Content.All() {
			if e.Resource.Holds(r.ID) {
				return fmt.Sprintf("it contains %s of %s", r.ID, unit)
			}
		}
	}
	return ""
}

// notYet says why a delete that the plan has must wait, or returns "".
func (w *World) notYet(owner api.UnitID, e journal.Entry) string {
	id := e.Resource.ID
	claims := w.state.Claims(id)
	if claims.Holder != "" && claims.Holder != owner {
		return string(claims.Holder + " is changing it")
	}
	for _, unit := range w.state.Keepers(id) {
		if unit != owner {
			return string("it is in the last good content of " + unit)
		}
	}
	for _, rec := range w.state.Attempting() {
		if rec.ID != owner && rec.Attempt.Content.Find(id) != nil {
			return string("it is in the change that " + rec.ID + " has open")
		}
	}
	if e.Fate != api.Forget {
		if why := w.contents(e.Resource); why != "" {
			return why
		}
	}
	if e.Undone {
		return "" // it never belonged to a good content, so no unseen unit can have come to rely on it
	}
	return w.blind(owner, id)
}

// contents names an object of any unit that deleting r would take along, or returns "".
func (w *World) contents(r *resource.Resource) string {
	if r.Contains == nil {
		return ""
	}
	for _, rec := range w.state.Units() {
		inside := slices.Concat(held(r, rec.Inventory), held(r, rec.Touched()))
		if len(inside) > 0 {
			return fmt.Sprintf("it contains %s of %s", inside[0], rec.ID)
		}
	}
	return ""
}

// held lists, sorted, the objects that deleting r would take along.
func held[V any](r *resource.Resource, objects map[resource.ID]V) (inside []resource.ID) {
	for id := range objects {
		if r.Holds(id) {
			inside = append(inside, id)
		}
	}
	slices.SortFunc(inside, resource.ID.Compare)
	return inside
}

// blind says why it cannot be known that no unit wants an object, or returns "".
func (w *World) blind(owner api.UnitID, id resource.ID) string {
	if w.Desired == nil {
		if w.Goal(owner).Back {
			return "" // an operator's rollback works while git is down
		}
		return "the repository has not been read"
	}
	if len(w.Desired.Errors) > 0 {
		return "a manifest file cannot be read"
	}
	cluster := w.state.Unit(owner).Cluster
	for _, u := range w.unrendered {
		if u.Target.Name == "" || u.Target.Name == cluster || u.Scope == id.Scope {
			return string(u.ID + " cannot be rendered, and may want it")
		}
	}
	return ""
}

// removedAfter names a unit that must be removed before this one, or returns "".
func (w *World) removedAfter(unit api.UnitID) string {
	if !w.Left(unit) {
		return ""
	}
	needed := []api.UnitID{unit}
	for i := 0; i < len(needed); i++ {
		for _, rec := range w.state.Needing(needed[i]) {
			if !w.Left(rec.ID) || slices.Contains(needed, rec.ID) {
				continue
			}
			if good := rec.LastGood(); good == nil || good.Digest != Removed || w.hasDeletes(rec) {
				return string(rec.ID + " is removed first")
			}
			needed = append(needed, rec.ID)
		}
	}
	return ""
}

// hasDeletes leaves out Namespaces and CRDs while they wait for their contents,
// since they could wait for the very unit that waits for this one. An empty one
// counts: it cannot finish going once its cluster's nodes or controllers have.
func (w *World) hasDeletes(rec *journal.Unit) bool {
	for _, e := range rec.Inventory {
		if e.Fate == api.Delete && w.contents(e.Resource) == "" {
			return true
		}
	}
	return false
}

// under returns the cloud resources that the kept ones stand on, such as a
// database's subnet group. The cloud would refuse to delete them.
func under(resources []*resource.Resource, kept func(*resource.Resource) bool) map[resource.ID]bool {
	found := map[resource.ID]bool{}
	var visit func(r *resource.Resource)
	visit = func(r *resource.Resource) {
		for _, id := range r.DependsOn {
			if id.Provider == resource.Kubernetes || found[id] {
				continue
			}
			found[id] = true
			if i := slices.IndexFunc(resources, func(r *resource.Resource) bool { return r.ID == id }); i >= 0 {
				visit(resources[i])
			}
		}
	}
	for _, r := range resources {
		if r.ID.Provider != resource.Kubernetes && kept(r) {
			visit(r)
		}
	}
	return found
}

// isHome reports whether a unit is the Cluster in which the agent keeps its state.
func (p *Planner) isHome(rec *journal.Unit) bool {
	return p.Home != "" && rec.ID == api.ClusterID(rec.Cluster) && p.State.Meta().Clusters[rec.Cluster].Scope == p.Home
}

// mustStay says why an object is handed back instead of deleted, or returns "".
func (p *Planner) mustStay(ctx context.Context, r *resource.Resource) (string, error) {
	if p.Providers.Class(r.ID).Protected {
		return "the agent itself needs it", nil
	}
	if r.Contains == nil {
		return "", nil
	}
	for _, rec := range p.State.Units() {
		for _, id := range held(r, rec.Inventory) {
			if e := rec.Inventory[id]; e.Resource.Keep || e.Fate == api.Forget {
				return fmt.Sprintf("it contains %s, which is kept", id), nil
			}
		}
	}
	var kept []*resource.Resource
	for _, k := range p.State.Meta().Kept {
		if r.Holds(k.ID) {
			kept = append(kept, &resource.Resource{ID: k.ID, Traits: resource.Traits{Use: resource.Required}})
		}
	}
	for i, seen := range p.Observe(ctx, kept) {
		if seen.Err != nil {
			return "", seen.Err
		}
		if seen.Exists {
			return fmt.Sprintf("it contains %s, which is kept", kept[i].ID), nil
		}
	}
	return "", nil
}

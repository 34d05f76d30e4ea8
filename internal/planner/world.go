// Package planner decides. From what a commit asks for, what the state records
// and what the providers observe, it works out each unit's steps and their
// order, what a unit must wait for, and what may be deleted. It writes nothing.
package planner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Removed is the digest of the content of a unit that left git.
const Removed = "removed"

// World is one commit seen against the state. The commit's side is fixed; the
// state is read afresh by every method.
type World struct {
	Revision string
	// Desired is nil until a commit could be read.
	Desired *resource.Desired

	// Refused lists the units whose cluster is not the one that it was.
	Refused []api.UnitID

	loaded time.Time
	state  *journal.Journal
	units  map[api.UnitID]*resource.Unit
	// order lists the commit's units, each after those that it needs.
	order []api.UnitID
	// wanters lists, in that order, the units whose content owns an object, and
	// users those whose content only needs it.
	wanters, users map[resource.ID][]api.UnitID
	containers     map[container]*resource.Resource
	dependents     map[api.UnitID][]api.UnitID
	// unrendered lists the units whose content is not known.
	unrendered []*resource.Unit
}

type container struct {
	scope string
	resource.Contents
}

// NewWorld indexes a commit's units.
func NewWorld(revision string, desired *resource.Desired, state *journal.Journal) *World {
	w := &World{
		Revision: revision, Desired: desired, loaded: time.Now(), state: state,
		units:      map[api.UnitID]*resource.Unit{},
		wanters:    map[resource.ID][]api.UnitID{},
		users:      map[resource.ID][]api.UnitID{},
		containers: map[container]*resource.Resource{},
		dependents: map[api.UnitID][]api.UnitID{},
	}
	if desired == nil {
		return w
	}
	moved := movedClusters(desired, state)
	for _, u := range desired.Units {
		if block := moved[u.Target.Name]; block != nil && !u.Foreign {
			refused := *u
			refused.Content, refused.Deferred, refused.Blocked, refused.Scope = nil, false, block, ""
			u, w.Refused = &refused, append(w.Refused, u.ID)
		}
		w.units[u.ID] = u
	}
	seen := map[api.UnitID]bool{}
	for _, u := range desired.Units {
		w.add(u.ID, seen)
	}
	return w
}

func (w *World) add(id api.UnitID, seen map[api.UnitID]bool) {
	u := w.units[id]
	if u == nil || seen[id] {
		return
	}
	seen[id] = true
	for _, need := range u.Needs {
		w.add(need.Unit, seen)
		w.dependents[need.Unit] = append(w.dependents[need.Unit], id)
	}
	if u.Foreign {
		return
	}
	w.order = append(w.order, id)
	if u.Content == nil {
		w.unrendered = append(w.unrendered, u)
		return
	}
	for _, r := range u.Content.Resources {
		if r.Hook == "" && passive(r) {
			w.users[r.ID] = append(w.users[r.ID], id)
		}
		if !r.Inventoried() {
			continue
		}
		w.wanters[r.ID] = append(w.wanters[r.ID], id)
		if r.Contains != nil {
			w.containers[container{r.ID.Scope, *r.Contains}] = r
		}
	}
}

// movedClusters finds the names that now reach another cluster than the one in
// which the state has objects.
func movedClusters(desired *resource.Desired, state *journal.Journal) map[string]*api.Block {
	moved := map[string]*api.Block{}
	pins := state.Meta().Clusters
	for _, u := range desired.Units {
		pin, pinned := pins[u.Target.Name]
		if _, checked := moved[u.Target.Name]; checked || !pinned || !Reached(u) || pin.Scope == u.Scope {
			continue
		}
		moved[u.Target.Name] = nil
		if ScopesInUse(state)[pin.Scope] {
			moved[u.Target.Name] = &api.Block{Reason: "ClusterChanged", Message: fmt.Sprintf(
				"cluster %s is not the one that this agent manages (its kube-system UID is %s, and was %s); "+
					"restore the credentials, or `windlass forget` its units to start afresh", u.Target.Name, u.Scope, pin.Scope)}
		}
	}
	return moved
}

// Reached reports whether a unit's cluster exists and was identified.
func Reached(u *resource.Unit) bool {
	return u.Scope != "" && !strings.HasPrefix(u.Scope, resource.PendingScope)
}

// ScopesInUse returns the scopes in which the state has objects.
func ScopesInUse(state *journal.Journal) map[string]bool {
	scopes := map[string]bool{}
	for _, u := range state.Units() {
		for id := range u.Inventory {
			scopes[id.Scope] = true
		}
		for id := range u.Touched() {
			scopes[id.Scope] = true
		}
	}
	return scopes
}

// Unit returns what the commit says of a unit, or nil.
func (w *World) Unit(id api.UnitID) *resource.Unit { return w.units[id] }

// Units lists this agent's units in dependency order, then those that only the
// state has, in the order of their removal.
func (w *World) Units() []api.UnitID {
	var gone []api.UnitID
	seen := map[api.UnitID]bool{}
	var visit func(rec *journal.Unit)
	visit = func(rec *journal.Unit) {
		if u := w.units[rec.ID]; seen[rec.ID] || u != nil && !u.Foreign || !w.state.Has(rec.ID) {
			return
		}
		seen[rec.ID] = true
		for _, need := range rec.Needs {
			visit(w.state.Unit(need.Unit))
		}
		gone = append(gone, rec.ID)
	}
	for _, rec := range w.state.Units() {
		visit(rec)
	}
	slices.Reverse(gone)
	return slices.Concat(w.order, gone)
}

// Dependents lists the units that need a unit.
func (w *World) Dependents(id api.UnitID) []api.UnitID { return w.dependents[id] }

// Left reports whether a unit is known to be no longer this agent's in git.
func (w *World) Left(id api.UnitID) bool {
	if u := w.units[id]; u != nil {
		return u.Foreign
	}
	return w.Desired != nil && len(w.Desired.Errors) == 0
}

// Pause returns what keeps a unit from being written, or nil.
func (w *World) Pause(id api.UnitID) *api.Pause {
	if pause := w.state.Unit(id).Pause; pause != nil {
		return pause
	}
	if u := w.units[id]; u != nil && u.Disabled {
		return &api.Pause{By: "git", Reason: "its Environment is disabled"}
	}
	return nil
}

// Goal is the content that a unit should reach.
type Goal struct {
	// Content is nil if it is not known.
	Content  *resource.Content
	Revision string
	// Held is true if the content failed and is not to be tried again.
	Held bool
	// Back is true if an operator asked for this earlier content.
	Back bool
	// HandOver is true if the unit's objects are forgotten, not deleted: it is
	// the implicit App of a repository that has manifests now, or another
	// agent's unit.
	HandOver bool
}

// Committed returns the content that the commit gives a unit, or nil if it is
// not known. "Removed" counts as content.
func (w *World) Committed(id api.UnitID) *resource.Content {
	if w.Left(id) {
		removed := &resource.Content{Digest: Removed, Objects: Removed}
		if rec := w.state.Unit(id); rec.LastGood() != nil {
			removed.Policy = rec.LastGood().Policy
		} else if rec.Attempt != nil {
			removed.Policy = rec.Attempt.Content.Policy
		}
		return removed
	}
	if u := w.units[id]; u != nil && !u.Deferred {
		return u.Content
	}
	return nil
}

// Goal returns the content that a unit should reach.
func (w *World) Goal(id api.UnitID) Goal {
	rec := w.state.Unit(id)
	goal := Goal{Content: w.Committed(id), Revision: w.Revision}
	implicit := id == api.ImplicitApp && !rec.Declared && (len(rec.Good) > 0 || rec.Attempt != nil)
	goal.HandOver = w.Left(id) && w.units[id] != nil || implicit && w.Desired != nil && w.Desired.Declared
	if rec.Hold == nil || rec.Hold.Digest == "" || goal.Content != nil && goal.Content.Digest != rec.Hold.Digest {
		return goal
	}
	if i := rec.FindGood(rec.Hold.Back); i >= 0 {
		return Goal{Content: rec.Good[i].Content, Revision: rec.Good[i].Revision, Back: true}
	}
	goal.Held = true
	return goal
}

// Changes reports whether reaching the goal may take more than healing.
func (w *World) Changes(id api.UnitID, goal Goal) bool {
	if goal.Content == nil || goal.Held {
		return false
	}
	rec := w.state.Unit(id)
	if a := rec.Attempt; a != nil {
		return a.Phase != journal.Forward || a.Content.Digest != goal.Content.Digest
	}
	if good := rec.LastGood(); good == nil || good.Digest != goal.Content.Digest {
		return true
	}
	for _, r := range goal.Content.Resources {
		if !r.Inventoried() {
			continue
		}
		if e, owned := rec.Inventory[r.ID]; owned {
			// It differs if another unit borrowed it, or an output that it uses changed.
			if e.Fate != "" || e.Resource.Digest != r.Fill(w.state.Output).Digest {
				return true
			}
		} else if writer := w.Writer(id, r.ID); writer == id || !goal.Back && w.conflict(writer, r) {
			return true
		}
	}
	for object, e := range rec.Inventory {
		if e.Fate == "" && !goal.Content.Owns(object) && w.stillWanted(id, e) == "" {
			return true
		}
	}
	return false
}

// Finished reports whether a unit that left git has nothing more to be recorded.
func (w *World) Finished(id api.UnitID) bool {
	rec := w.state.Unit(id)
	good := rec.LastGood()
	return w.Left(id) && rec.Attempt == nil && len(rec.Inventory) == 0 && (good == nil || good.Digest == Removed) &&
		w.removedAfter(id) == ""
}

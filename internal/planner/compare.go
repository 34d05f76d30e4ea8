package planner

import (
	"maps"
	"reflect"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Same reports whether another load found nothing new. A commit is loaded again
// at every poll while it has an input outside git.
func (w *World) Same(o *World) bool {
	if w == o {
		return true
	}
	if w.Revision != o.Revision {
		return false
	}
	changed, all := w.Changed(o)
	return !all && len(changed) == 0
}

// Changed lists, sorted, the units that differ from an earlier world and those that
// share an object with them. It reports all if the difference may matter to any unit.
func (w *World) Changed(old *World) (units []api.UnitID, all bool) {
	now, was := w.Desired, old.Desired
	if now == nil || was == nil {
		return nil, now != was
	}
	if now.Declared != was.Declared || !slices.Equal(now.Errors, was.Errors) || !slices.Equal(w.Refused, old.Refused) {
		return nil, true
	}
	found, objects := map[api.UnitID]bool{}, map[resource.ID]bool{}
	differs := func(u *resource.Unit) {
		found[u.ID] = true
		for _, r := range u.Content.All() {
			if r.Inventoried() {
				objects[r.ID] = true
			}
		}
	}
	for id, u := range w.units {
		if before := old.units[id]; before == nil {
			differs(u)
		} else if !sameUnit(before, u) {
			differs(before)
			differs(u)
		}
	}
	for id, before := range old.units {
		if w.units[id] == nil {
			differs(before)
		}
	}
	for id := range objects {
		for _, unit := range w.Concerned(id) {
			found[unit] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), false
}

func sameUnit(a, b *resource.Unit) bool {
	first, second := *a, *b
	if a.Content != nil && b.Content != nil && a.Content.Digest == b.Content.Digest {
		first.Content, second.Content = nil, nil
	}
	return reflect.DeepEqual(&first, &second)
}

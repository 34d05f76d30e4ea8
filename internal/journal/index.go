package journal

import (
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
)

// names is a sorted set of units.
type names []api.UnitID

// with returns the set with or without a unit. It may reuse n.
func (n names) with(unit api.UnitID, member bool) names {
	switch place, found := slices.BinarySearch(n, unit); {
	case member && !found:
		return slices.Insert(n, place, unit)
	case !member && found:
		return slices.Delete(n, place, place+1)
	}
	return n
}

// note puts a unit in, or takes it out of, one set of an index.
func note[K comparable](index map[K]names, key K, unit api.UnitID, member bool) {
	if index[key] = index[key].with(unit, member); len(index[key]) == 0 {
		delete(index, key)
	}
}

// release takes a unit's objects out of the indexes of owners and holders.
func (j *Journal) release(u *Unit) {
	for object := range u.Inventory {
		delete(j.owners, object)
	}
	for object := range u.Touched() {
		delete(j.holders, object)
	}
}

// put replaces a unit's record, whose objects were released, or removes it if u is nil.
func (j *Journal) put(id api.UnitID, u *Unit) {
	was := j.unit(id)
	if delete(j.units, id); u != nil {
		j.units[id] = u
	}
	now := j.unit(id)
	j.ids, j.attempting = j.ids.with(id, u != nil), j.attempting.with(id, now.Attempt != nil)
	for object := range now.Inventory {
		j.owners[object] = id
	}
	for object := range now.Touched() {
		j.holders[object] = id
	}
	for _, need := range slices.Concat(was.Needs, now.Needs) {
		note(j.needing, need.Unit, id, slices.ContainsFunc(now.Needs, func(d api.Dependency) bool { return d.Unit == need.Unit }))
	}
	if good := now.LastGood(); good != was.LastGood() {
		for _, r := range slices.Concat(was.LastGood().All(), good.All()) {
			note(j.keepers, r.ID, id, good.Find(r.ID) != nil)
		}
	}
}

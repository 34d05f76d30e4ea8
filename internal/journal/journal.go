// Package journal is the agent's durable state: what each unit owns, its good
// contents, and its open attempt with every object's prior state.
//
// Changes take effect in memory at once, in one order, and are written in
// batches; so whatever is stored is always a state that once held.
package journal

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Journal is one agent's state. It is safe for concurrent use.
type Journal struct {
	mu    sync.RWMutex
	units map[api.UnitID]*Unit
	// ids has the keys of units, attempting those with an open attempt, and
	// needing, by unit, those that need it.
	ids, attempting names
	needing         map[api.UnitID]names
	meta            Meta
	// owners, holders and keepers say, by object, whose inventory, open attempt
	// and last good have it.
	owners  map[resource.ID]api.UnitID
	holders map[resource.ID]api.UnitID
	keepers map[resource.ID]names
	// seq counts changes, and changed has each unit's latest that is in no segment.
	seq     uint64
	changed map[api.UnitID]uint64
	// lastValid is replaced whole, never edited.
	lastValid map[string]json.RawMessage

	log *log // nil if the journal is read-only
}

func newJournal() *Journal {
	return &Journal{
		units:   map[api.UnitID]*Unit{},
		owners:  map[resource.ID]api.UnitID{},
		holders: map[resource.ID]api.UnitID{},
		keepers: map[resource.ID]names{},
		needing: map[api.UnitID]names{},
		changed: map[api.UnitID]uint64{},
	}
}

// Unit returns a unit's record, which is empty if there is none.
func (j *Journal) Unit(id api.UnitID) *Unit {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.unit(id)
}

func (j *Journal) unit(id api.UnitID) *Unit {
	if u := j.units[id]; u != nil {
		return u
	}
	return &Unit{ID: id}
}

// Has reports whether a unit has a record.
func (j *Journal) Has(id api.UnitID) bool {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.units[id] != nil
}

// Units returns every record, sorted by id.
func (j *Journal) Units() []*Unit {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.records(j.ids)
}

// Attempting returns, likewise, the records that have an open attempt.
func (j *Journal) Attempting() []*Unit {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.records(j.attempting)
}

// Needing returns, likewise, the records whose Needs name a unit.
func (j *Journal) Needing(unit api.UnitID) []*Unit {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.records(j.needing[unit])
}

func (j *Journal) records(ids names) []*Unit {
	units := make([]*Unit, len(ids))
	for i, id := range ids {
		units[i] = j.units[id]
	}
	return units
}

// Meta returns what is recorded of the agent. The caller must not change it.
func (j *Journal) Meta() Meta {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.meta
}

// LastValid returns what the loader asked to have remembered. The caller must not change it.
func (j *Journal) LastValid() map[string]json.RawMessage {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.lastValid
}

// SetLastValid replaces that in memory; the next Sync stores the difference.
func (j *Journal) SetLastValid(entries map[string]json.RawMessage) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(difference(j.lastValid, entries)) > 0 {
		j.lastValid = entries
		j.seq++
	}
}

// difference returns the entries that turn one map into another, with nil for a removal.
func difference(from, to map[string]json.RawMessage) map[string]json.RawMessage {
	changes := map[string]json.RawMessage{}
	for key, value := range to {
		if !bytes.Equal(from[key], value) {
			changes[key] = value
		}
	}
	for key := range from {
		if to[key] == nil {
			changes[key] = nil
		}
	}
	return changes
}

// Claims is who has a hand on one object.
type Claims struct {
	// Owner has it in its inventory, as Entry.
	Owner api.UnitID
	Entry Entry
	// Holder has written it in an attempt that is still open.
	Holder api.UnitID
}

// Claims says who has a hand on an object.
func (j *Journal) Claims(id resource.ID) Claims {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.claims(id)
}

func (j *Journal) claims(id resource.ID) Claims {
	c := Claims{Owner: j.owners[id], Holder: j.holders[id]}
	if c.Owner != "" {
		c.Entry = j.units[c.Owner].Inventory[id]
	}
	return c
}

// Keepers lists the units that have an object in their last good content.
func (j *Journal) Keepers(id resource.ID) []api.UnitID {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return slices.Clone(j.keepers[id])
}

// Output returns a recorded output of a resource.
func (j *Journal) Output(ref resource.Ref) (string, bool) {
	value, ok := j.Claims(ref.ID).Entry.Outputs[ref.Output]
	return value, ok
}

// Keyed turns a digest into one that may be shown: without the key, it does
// not let anyone test a guess at a secret.
func (j *Journal) Keyed(digest string) string {
	mac := hmac.New(sha256.New, j.Meta().Key)
	mac.Write([]byte(digest))
	return hex.EncodeToString(mac.Sum(nil)[:10])
}

// Update makes a change and returns once it is stored. After an error the
// change still holds in memory, and the next Sync stores it.
func (j *Journal) Update(ctx context.Context, change func(*Tx)) error {
	j.Change(change)
	return j.Sync(ctx)
}

// Change makes a change in memory; the next Sync stores it. The function must
// not call the journal.
func (j *Journal) Change(change func(*Tx)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	tx := Tx{j: j, edited: map[api.UnitID]*Unit{}}
	change(&tx)
	if len(tx.edited) == 0 && tx.meta == nil {
		return
	}
	j.seq++
	if tx.meta != nil {
		j.meta = *tx.meta
	}
	// An object may move between two of them, so all leave the index before any enters.
	for id := range tx.edited {
		j.release(j.unit(id))
	}
	for id, u := range tx.edited {
		j.changed[id] = j.seq
		j.put(id, u)
	}
}

// Tx is one atomic change.
type Tx struct {
	j      *Journal
	edited map[api.UnitID]*Unit
	meta   *Meta
}

// Read returns a unit's record without marking it changed.
func (tx *Tx) Read(id api.UnitID) *Unit {
	if u := tx.edited[id]; u != nil {
		return u
	}
	return tx.j.unit(id)
}

// Claims says who had a hand on an object when the change began.
func (tx *Tx) Claims(id resource.ID) Claims { return tx.j.claims(id) }

// Edit returns a unit's record to change, making one if there is none.
func (tx *Tx) Edit(id api.UnitID) *Unit {
	if tx.edited[id] == nil {
		tx.edited[id] = tx.j.unit(id).clone()
	}
	return tx.edited[id]
}

// Remove drops a unit's record.
func (tx *Tx) Remove(id api.UnitID) { tx.edited[id] = nil }

// Meta returns the agent's record to change.
func (tx *Tx) Meta() *Meta {
	if tx.meta == nil {
		meta := tx.j.meta.clone()
		tx.meta = &meta
	}
	return tx.meta
}

// Own puts an object in a unit's inventory and takes it out of any other's,
// and off the list of what was handed back.
func (tx *Tx) Own(unit api.UnitID, e Entry) {
	id := e.Resource.ID
	owner := tx.j.owners[id]
	if owner != "" && owner != unit {
		delete(tx.Edit(owner).Inventory, id)
	}
	same := func(k Kept) bool { return k.ID == id }
	if owner == "" && slices.ContainsFunc(tx.j.meta.Kept, same) {
		tx.Meta().Kept = slices.DeleteFunc(tx.Meta().Kept, same)
	}
	tx.Edit(unit).Inventory[id] = e
}

// HandBack takes an object out of a unit's hands, and remembers that it stays.
func (tx *Tx) HandBack(unit api.UnitID, id resource.ID) {
	delete(tx.Edit(unit).Inventory, id)
	meta := tx.Meta()
	meta.Kept = append(slices.DeleteFunc(meta.Kept, func(k Kept) bool { return k.ID == id }), Kept{id, unit})
}

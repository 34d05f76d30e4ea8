package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Format is the version of the stored state that this build reads and writes.
const Format = 1

// head is the one record that is ever replaced. The state is its segments in
// order, then its tail.
type head struct {
	Format int `json:"format"`
	// Epoch rises with every leader, and Writer tells one process from another.
	Epoch  int64  `json:"epoch"`
	Writer string `json:"writer"`
	// Segments lists packed batches, each as the chunks that it was cut into.
	Segments [][]string `json:"segments"`
	// Tail is a packed batch of the latest changes, too small for a segment.
	Tail []byte `json:"tail"`
}

// batch is a set of changes. Records name resources by key, so that a body is
// stored once however many contents and journals have it.
type batch struct {
	Meta Meta `json:"meta"`
	// Units has null for a unit that was removed.
	Units     map[api.UnitID]*storedUnit    `json:"units"`
	Resources map[string]*resource.Resource `json:"resources"`
	// LastValid has null for an entry that was removed.
	LastValid map[string]json.RawMessage `json:"lastValid,omitempty"`
}

type storedUnit struct {
	Unit
	Good      []storedGood   `json:"good,omitempty"`
	Inventory []storedEntry  `json:"inventory,omitempty"`
	Hooks     []storedHook   `json:"hooks,omitempty"`
	Attempt   *storedAttempt `json:"attempt,omitempty"`
}

type storedContent struct {
	Digest    string          `json:"digest"`
	Objects   string          `json:"objects"`
	Policy    resource.Policy `json:"policy"`
	Resources []string        `json:"resources"`
}

type storedGood struct {
	Content  storedContent `json:"content"`
	Revision string        `json:"revision"`
}

type storedEntry struct {
	Entry
	Resource string `json:"resource"`
}

type storedHook struct {
	HookRun
	Resource string `json:"resource"`
}

type storedAttempt struct {
	Attempt
	Content storedContent `json:"content"`
	Touched []storedTouch `json:"touched,omitempty"`
}

type storedTouch struct {
	Touch
	Want   string `json:"want"`
	Before string `json:"before,omitempty"`
}

// encoder fills a batch with units, and with their resources that no segment has.
type encoder struct {
	batch
	stored map[string]bool
}

func (e *encoder) key(r *resource.Resource) string {
	if r == nil {
		return ""
	}
	key := r.Digest
	if len(r.Ignore) > 0 { // its digest may leave generated values out
		key = resource.Sum(r.Digest, string(r.Body))
	}
	if !e.stored[key] {
		e.Resources[key] = r
	}
	return key
}

func (e *encoder) content(c *resource.Content) storedContent {
	keys := make([]string, len(c.Resources))
	for i, r := range c.Resources {
		keys[i] = e.key(r)
	}
	return storedContent{c.Digest, c.Objects, c.Policy, keys}
}

func (e *encoder) unit(u *Unit) *storedUnit {
	if u == nil {
		return nil
	}
	s := &storedUnit{Unit: *u}
	for _, g := range u.Good {
		s.Good = append(s.Good, storedGood{e.content(g.Content), g.Revision})
	}
	for _, entry := range InOrder(u.Inventory) {
		s.Inventory = append(s.Inventory, storedEntry{entry, e.key(entry.Resource)})
	}
	for _, hook := range InOrder(u.Hooks) {
		s.Hooks = append(s.Hooks, storedHook{hook, e.key(hook.Resource)})
	}
	if a := u.Attempt; a != nil {
		s.Attempt = &storedAttempt{Attempt: *a, Content: e.content(a.Content)}
		for _, t := range InOrder(a.Touched) {
			s.Attempt.Touched = append(s.Attempt.Touched, storedTouch{t, e.key(t.Want), e.key(t.Before)})
		}
	}
	return s
}

// InOrder returns a record's values, sorted by identity.
func InOrder[V any](m map[resource.ID]V) []V {
	values := make([]V, 0, len(m))
	for _, id := range slices.SortedFunc(maps.Keys(m), resource.ID.Compare) {
		values = append(values, m[id])
	}
	return values
}

// decoder turns stored units back into records.
type decoder struct {
	resources map[string]*resource.Resource
	err       error
}

func (d *decoder) resource(key string) *resource.Resource {
	r := d.resources[key]
	if r == nil {
		d.err = fmt.Errorf("resource %s is missing", key)
		return &resource.Resource{}
	}
	return r
}

func (d *decoder) content(s storedContent) *resource.Content {
	c := &resource.Content{Digest: s.Digest, Objects: s.Objects, Policy: s.Policy}
	for _, key := range s.Resources {
		c.Resources = append(c.Resources, d.resource(key))
	}
	return c
}

func (d *decoder) unit(id api.UnitID, s *storedUnit) *Unit {
	u := s.clone()
	u.ID = id
	for _, g := range s.Good {
		u.Good = append(u.Good, Good{d.content(g.Content), g.Revision})
	}
	for _, e := range s.Inventory {
		e.Entry.Resource = d.resource(e.Resource)
		u.Inventory[e.Entry.Resource.ID] = e.Entry
	}
	for _, h := range s.Hooks {
		h.HookRun.Resource = d.resource(h.Resource)
		u.Hooks[h.HookRun.Resource.ID] = h.HookRun
	}
	if s.Attempt == nil {
		return u
	}
	attempt := s.Attempt.Attempt
	attempt.Content, attempt.Touched = d.content(s.Attempt.Content), map[resource.ID]Touch{}
	for _, t := range s.Attempt.Touched {
		t.Touch.Want = d.resource(t.Want)
		if t.Before != "" {
			t.Touch.Before = d.resource(t.Before)
		}
		attempt.Touched[t.Touch.Want.ID] = t.Touch
	}
	u.Attempt = &attempt
	return u
}

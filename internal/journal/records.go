package journal

import (
	"maps"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// KeptGoods is how many good contents a unit keeps.
const KeptGoods = 3

// Unit is all that is recorded of one unit. One that the journal hands out is
// never changed; Tx.Edit gives a copy to change.
type Unit struct {
	ID api.UnitID `json:"-"`
	// Good lists the contents that were seen healthy, the last good first.
	Good []Good `json:"-"`
	// Inventory is what the unit owns.
	Inventory map[resource.ID]Entry `json:"-"`
	// Hooks are the hook objects that the unit has started. They are outside
	// the inventory until they are to be cleaned up.
	Hooks   map[resource.ID]HookRun `json:"-"`
	Attempt *Attempt                `json:"-"`

	// Cluster and Needs are kept for the removal of a unit that left git.
	Cluster string           `json:"cluster,omitempty"`
	Needs   []api.Dependency `json:"needs,omitempty"`
	// Declared tells an App named root from the implicit App.
	Declared bool `json:"declared,omitempty"`
	// HealthySince is zero while the unit is degraded.
	HealthySince time.Time  `json:"healthySince,omitzero"`
	SourceDigest string     `json:"sourceDigest,omitempty"`
	Hold         *Hold      `json:"hold,omitempty"`
	Pause        *api.Pause `json:"pause,omitempty"`
	// PausedAt is the content whose replacement ends a Pause.UntilChange.
	PausedAt string  `json:"pausedAt,omitempty"`
	Grants   []Grant `json:"grants,omitempty"`
	// Retries counts the failures that were put behind, so that a failed hook runs anew.
	Retries int `json:"retries,omitempty"`
	// Forgetting is true from an operator's forget until all is handed back.
	Forgetting bool `json:"forgetting,omitempty"`
	// Healed lists recent drift, and Fights the fields that are left alone.
	Healed []api.Drift  `json:"healed,omitempty"`
	Fights []FoughtOver `json:"fights,omitempty"`
}

// Good is a content that was seen healthy.
type Good struct {
	Content  *resource.Content
	Revision string
}

// Entry is an object that a unit owns.
type Entry struct {
	// Resource is what was last applied, with its references filled in.
	Resource *resource.Resource `json:"-"`
	// UID is empty while the object is being made again, when it is whichever
	// one carries the agent's mark.
	UID         string            `json:"uid,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
	Outputs     map[string]string `json:"outputs,omitempty"`
	// Fate is Delete or Forget once a plan with that step was allowed to run.
	Fate api.Action `json:"fate,omitempty"`
	// Undone marks what a failed attempt made. It goes although the held
	// content still names it.
	Undone bool `json:"undone,omitempty"`
}

// Is reports whether what was observed is the object that the entry records.
func (e Entry) Is(o resource.Observed) bool {
	return o.Exists && (o.UID == e.UID || e.UID == "" && o.Marked)
}

// HookRun is a hook that was started.
type HookRun struct {
	Resource *resource.Resource `json:"-"`
	UID      string             `json:"uid,omitempty"`
	// Succeeded is the Content.Objects for which it last succeeded.
	Succeeded string `json:"succeeded,omitempty"`
}

// Phase is how far an attempt has come.
type Phase string

// The phases. In the last two the attempt stays open, so that it can go on if
// its culprit recovers, and so that newer content inherits it.
const (
	Forward    Phase = "forward"
	Undoing    Phase = "undoing"
	Stopped    Phase = "stopped"
	UndoFailed Phase = "undoFailed"
)

// Attempt is a change that has begun and is neither good nor undone.
type Attempt struct {
	Content *resource.Content `json:"-"`
	// Touched has every object that the attempt, or one that it inherited, may
	// have written.
	Touched  map[resource.ID]Touch `json:"-"`
	Revision string                `json:"revision"`
	Phase    Phase                 `json:"phase"`
	// Allowed lists the objects whose destructive steps were let through.
	Allowed []resource.ID `json:"allowed,omitempty"`
	// Quiet is true if it starts no hook and no Job.
	Quiet bool `json:"quiet,omitempty"`
	// HandOver is true if what leaves is forgotten, not deleted.
	HandOver bool `json:"handOver,omitempty"`
	// NoUndo is true once an irreversible hook has started.
	NoUndo bool `json:"noUndo,omitempty"`
	// Culprit is the object whose health stopped it.
	Culprit resource.ID `json:"culprit,omitzero"`
}

// Reopen lets an attempt that had stopped go on in the direction that it had.
func (a *Attempt) Reopen() {
	switch a.Phase {
	case Stopped:
		a.Phase = Forward
	case UndoFailed:
		a.Phase = Undoing
	}
}

// Touch is an object's state before an attempt first wrote it. With neither
// Before nor Snapshot it did not exist.
type Touch struct {
	// Want is what the attempt last meant it to be.
	Want *resource.Resource `json:"-"`
	// Before is what Windlass had applied to it.
	Before *resource.Resource `json:"-"`
	// Snapshot is the live object, if the attempt adopted it.
	Snapshot []byte `json:"snapshot,omitempty"`
	// UID is the object that was there. It is empty if the attempt makes one.
	UID string `json:"uid,omitempty"`
	// Replacing is true if the attempt may have put another object in its place.
	Replacing bool `json:"replacing,omitempty"`
	// MadeWay is true if it was deleted to make way for its successor.
	MadeWay bool `json:"madeWay,omitempty"`
	// Pinned is true once an irreversible step that needs it has started.
	Pinned bool `json:"pinned,omitempty"`
	// Finished is true if Want is a Job that ran to its end.
	Finished bool `json:"finished,omitempty"`
}

// Created reports whether the object did not exist before.
func (t Touch) Created() bool { return t.Before == nil && t.Snapshot == nil }

// Is reports whether what was observed is the object that the attempt wrote.
func (t Touch) Is(o resource.Observed) bool {
	return Entry{UID: t.UID}.Is(o) || t.Replacing && o.Exists && o.Marked
}

// Hold keeps content from being tried again.
type Hold struct {
	Digest   string         `json:"digest"`
	Revision string         `json:"revision"`
	Reason   api.Reason     `json:"reason"`
	Message  string         `json:"message"`
	Evidence []api.Evidence `json:"evidence,omitempty"`
	// Left lists what the failed change left in place, and Kept the part of it
	// that undo leaves on purpose.
	Left []string `json:"left,omitempty"`
	Kept []string `json:"kept,omitempty"`
	// Back is the good content that an operator asked to go back to.
	Back string `json:"back,omitempty"`
}

// GrantKind is what a grant allows.
type GrantKind string

// The kinds of grant.
const (
	// GrantContent approves whatever plan leads to the content.
	GrantContent GrantKind = "content"
	// GrantPlan approves the plan with one digest.
	GrantPlan GrantKind = "plan"
	// GrantReview approves what a merged pull request's plan showed.
	GrantReview GrantKind = "review"
	// GrantPromotion lets the content skip dependsOn and after.
	GrantPromotion GrantKind = "promotion"
)

// Grant is a permission that one attempt uses up.
type Grant struct {
	Kind GrantKind `json:"kind"`
	// Content is the digest that it is bound to. It is empty until the unit's
	// content at Revision could be rendered.
	Content  string `json:"content,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Plan is a plan's digest, and Reviewed the steps that a review saw.
	Plan     string         `json:"plan,omitempty"`
	Reviewed []ReviewedStep `json:"reviewed,omitempty"`
	By       string         `json:"by,omitempty"`
}

// ReviewedStep is a step as a pull request's plan showed it.
type ReviewedStep struct {
	Action      api.Action  `json:"action"`
	ID          resource.ID `json:"id"`
	UID         string      `json:"uid,omitempty"`
	Destructive bool        `json:"destructive,omitempty"`
	// Values is a digest of the values that the step was shown to set.
	Values string `json:"values,omitempty"`
}

// FoughtOver is a field that another controller keeps taking back.
type FoughtOver struct {
	ID resource.ID `json:"id"`
	api.Drift
}

// Meta is what is recorded of the agent as a whole.
type Meta struct {
	// Key keys every digest that leaves the state.
	Key []byte `json:"key"`
	// Head is the last commit whose trailers were read, and Earlier some before it.
	Head    string   `json:"head,omitempty"`
	Earlier []string `json:"earlier,omitempty"`
	// Declared is true once a commit had a Windlass manifest.
	Declared bool `json:"declared,omitempty"`
	// Clusters remembers which cluster each name reached.
	Clusters map[string]Pin `json:"clusters,omitempty"`
	// Kept lists the objects that were handed back.
	Kept []Kept `json:"kept,omitempty"`
	// Requests names the latest requests that were carried out.
	Requests []string `json:"requests,omitempty"`
	// PauseAll also pauses the units that appear later.
	PauseAll *api.Pause `json:"pauseAll,omitempty"`
}

// Pin is how a cluster was reached, and its identity.
type Pin struct {
	Target resource.Target `json:"target"`
	Scope  string          `json:"scope"`
}

// Kept is an object that a unit handed back.
type Kept struct {
	ID   resource.ID `json:"id"`
	Unit api.UnitID  `json:"unit"`
}

// LastGood returns the last good content, or nil.
func (u *Unit) LastGood() *resource.Content {
	if len(u.Good) == 0 {
		return nil
	}
	return u.Good[0].Content
}

// FindGood returns the place in Good of the content with that digest, or -1.
func (u *Unit) FindGood(digest string) int {
	return slices.IndexFunc(u.Good, func(g Good) bool { return g.Content.Digest == digest })
}

// Release lets held content be tried again. The hold's account of the failure stays.
func (u *Unit) Release() {
	if u.Hold != nil && u.Hold.Digest != "" {
		u.Hold.Digest, u.Hold.Back = "", ""
		u.Retries++
	}
}

// Ends reports whether a content ends a pause that lasts until the next change.
func (u *Unit) Ends(content *resource.Content) bool {
	return u.Pause != nil && u.Pause.UntilChange && content != nil && content.Digest != u.PausedAt
}

// HasLeavers reports whether the inventory has an object that the last good content lacks.
func (u *Unit) HasLeavers() bool {
	for id := range u.Inventory {
		if !u.LastGood().Owns(id) {
			return true
		}
	}
	return false
}

// Touched returns what the open attempt may have written.
func (u *Unit) Touched() map[resource.ID]Touch {
	if u.Attempt == nil {
		return nil
	}
	return u.Attempt.Touched
}

func (u *Unit) clone() *Unit {
	c := *u
	c.Good, c.Grants = slices.Clone(u.Good), slices.Clone(u.Grants)
	c.Healed, c.Fights = slices.Clone(u.Healed), slices.Clone(u.Fights)
	c.Inventory, c.Hooks = cloneMap(u.Inventory), cloneMap(u.Hooks)
	if u.Attempt != nil {
		attempt := *u.Attempt
		attempt.Touched = cloneMap(attempt.Touched)
		c.Attempt = &attempt
	}
	if u.Hold != nil {
		hold := *u.Hold
		c.Hold = &hold
	}
	return &c
}

func (m Meta) clone() Meta {
	m.Earlier, m.Kept, m.Requests = slices.Clone(m.Earlier), slices.Clone(m.Kept), slices.Clone(m.Requests)
	m.Clusters = cloneMap(m.Clusters)
	return m
}

// cloneMap is maps.Clone, except that the copy of nil can be written to.
func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}

package api

import "time"

// EventKind is what happened to a unit.
type EventKind string

// The kinds of event.
const (
	// Applying carries the plan that starts to run.
	Applying EventKind = "Applying"
	// Applied carries the plan that ran, and the state that it ended in.
	Applied      EventKind = "Applied"
	StateChanged EventKind = "StateChanged"
	DriftHealed  EventKind = "DriftHealed"
	// Removed means that a unit which left git has nothing left.
	Removed EventKind = "Removed"
)

// Event is one thing that happened. It holds no secret value.
type Event struct {
	Kind     EventKind
	Time     time.Time
	Unit     UnitID
	Revision string
	// Was is the state before a StateChanged.
	Was    State
	Status UnitStatus
	Plan   *UnitPlan
}

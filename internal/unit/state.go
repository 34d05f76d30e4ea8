package unit

import (
	"fmt"
	"slices"

	"github.com/windlass-cd/windlass/internal/resource"
)

// State is where a unit is in its life cycle. It follows from the record alone.
// What users see, api.State, also depends on git and on the live objects.
type State string

// The states. The last three hide the others, which come back when a pause ends.
const (
	// StateNew has nothing applied.
	StateNew State = "New"
	// StateCurrent runs its last good content.
	StateCurrent State = "Current"
	// StateApplying has an attempt that is going forward.
	StateApplying State = "Applying"
	// StateUndoing has an attempt that failed and is being taken back.
	StateUndoing State = "Undoing"
	// StateStopped has an attempt that failed and is not to be taken back.
	StateStopped State = "Stopped"
	// StateUndoFailed has an attempt that could not be taken back in full.
	StateUndoFailed State = "UndoFailed"
	// StateHeld runs its last good content, because the content in git failed.
	StateHeld State = "Held"
	// StateRolledBack runs, or is about to run, a content that an operator chose.
	StateRolledBack State = "RolledBack"
	// StatePaused is not written.
	StatePaused State = "Paused"
	// StateForgetting is handing its objects back.
	StateForgetting State = "Forgetting"
	// StateForgotten has handed its objects back.
	StateForgotten State = "Forgotten"
)

// State returns the unit's state.
func (r *Record) State() State {
	switch {
	case r.Forgotten != nil && r.Forgotten.HandedBack:
		return StateForgotten
	case r.Forgotten != nil:
		return StateForgetting
	case r.Paused != nil:
		return StatePaused
	case r.Attempt != nil:
		return map[Phase]State{Forward: StateApplying, Undoing: StateUndoing, Stopped: StateStopped, UndoFailed: StateUndoFailed}[r.Attempt.Phase]
	case r.Rollback != nil:
		return StateRolledBack
	case r.Failure != nil && r.Failure.Held != "":
		return StateHeld
	case len(r.Good) > 0:
		return StateCurrent
	}
	return StateNew
}

// expect refuses a transition of a reconcile that an operator's request has
// overtaken. The reconcile then starts again from the record as it is.
func (r *Record) expect(states ...State) error {
	if slices.Contains(states, r.State()) {
		return nil
	}
	return fmt.Errorf("%s is %s, and %w", r.ID, r.State(), resource.ErrStale)
}

package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
)

// verdict is the one thing that most needs saying of a unit.
type verdict struct {
	state   api.State
	reason  api.Reason
	message string
}

// situation is all that is known of a unit on which no job is running.
type situation struct {
	w    *planner.World
	rec  *journal.Unit
	goal planner.Goal
	*slot
}

func (s situation) verdict() verdict {
	if pause := s.w.Pause(s.rec.ID); pause != nil {
		return verdict{api.Paused, "Paused", cmp.Or(pause.Reason, "paused by "+pause.By)}
	}
	return cmp.Or(s.failure(), s.obstacle(), s.divergence(), s.unfinished(), verdict{state: api.Healthy})
}

// failure is what is wrong with the unit's content, or with what it runs.
func (s situation) failure() verdict {
	rec, f, invalid := s.rec, s.found, s.problems()
	switch {
	case rec.Attempt != nil && !underway(rec):
		message := rec.Hold.Message
		if rec.Attempt.Phase == journal.UndoFailed {
			message += "; it could not be rolled back in full"
		}
		// Whoever pushed a fix needs to know why that is not running.
		if next := slices.Concat(invalid, f.rejected); len(next) > 0 {
			message += "; the newer content is invalid: " + strings.Join(next, "; ")
		}
		return verdict{api.Failed, rec.Hold.Reason, message}
	case len(invalid) > 0:
		return verdict{api.Invalid, "Invalid", strings.Join(invalid, "\n")}
	case rec.Attempt == nil && (s.goal.Held || s.goal.Back && rec.FindGood(s.goal.Content.Digest) == 0):
		return verdict{api.RolledBack, rec.Hold.Reason, rec.Hold.Message}
	case len(f.rejected) > 0:
		return verdict{api.Invalid, "Rejected", strings.Join(f.rejected, "\n")}
	case f.degraded && rec.Attempt == nil:
		var unready []string
		for _, c := range f.components {
			if !c.Ready && c.counts {
				unready = append(unready, c.Object+": "+c.Message)
			}
		}
		return verdict{api.Degraded, "NotReady", strings.Join(unready, "; ")}
	}
	return verdict{}
}

// problems lists what makes the unit Invalid before it is planned.
func (s situation) problems() []string {
	if u := s.w.Unit(s.rec.ID); u != nil {
		return u.Errors
	}
	if s.w.Desired != nil {
		return s.w.Desired.Errors
	}
	return nil
}

// obstacle is what the unit's change waits for.
func (s situation) obstacle() verdict {
	switch f, u := s.found, s.w.Unit(s.rec.ID); {
	case f.awaiting != nil:
		return verdict{api.AwaitingApproval, "ApprovalRequired", fmt.Sprintf("plan %s waits for approval", f.awaiting.Digest)}
	case u != nil && u.Blocked != nil:
		return verdict{api.Blocked, u.Blocked.Reason, u.Blocked.Message}
	case u != nil && u.Deferred:
		return verdict{api.Blocked, "Deferred", "waits for a cluster or a value that another unit has yet to create"}
	case f.gate != nil:
		return verdict{api.Blocked, f.gate.Reason, f.gate.Message}
	case f.wait != nil:
		return verdict{api.Blocked, f.wait.Reason, f.wait.Message}
	case f.err != nil && time.Since(s.waitingSince) >= stalled:
		return verdict{api.Blocked, "Unavailable", f.err.Error()}
	}
	return verdict{}
}

// divergence is the drift that stays.
func (s situation) divergence() verdict {
	switch f := s.found; {
	case f.healErr != nil:
		return verdict{api.Drifted, "HealFailed", f.healErr.Error()}
	case len(s.rec.Fights) > 0:
		fight := s.rec.Fights[0]
		return verdict{api.Drifted, "Fight", fmt.Sprintf(
			"%s: %s keeps changing %s, so it is left alone; add an ignore rule, or stop it and run `windlass retry`",
			fight.Object, fight.Manager, fight.Field)}
	case len(f.drifted) > 0:
		return verdict{api.Drifted, "Drifted", f.drifted[0].Object + " differs from git"}
	}
	return verdict{}
}

// unfinished is the work that is left.
func (s situation) unfinished() verdict {
	rec, f, left := s.rec, s.found, s.w.Left(s.rec.ID)
	if u := s.w.Unit(rec.ID); u != nil && u.Rendering {
		return verdict{api.Progressing, api.ReasonRendering, ""}
	}
	switch pending := strings.Join(f.pruning.Pending, "; "); {
	case f.err != nil && (rec.Attempt != nil || s.w.Changes(rec.ID, s.goal)):
		return verdict{api.Progressing, "Retrying", f.err.Error()}
	case rec.Attempt != nil || rec.LastGood() == nil || s.goal.Content != nil && rec.FindGood(s.goal.Content.Digest) != 0:
		return verdict{api.Progressing, "Planning", ""}
	case left && f.pruning.Underway:
		return verdict{api.Progressing, "Removing", pending}
	case left && f.pruning.Held:
		return verdict{api.Blocked, "DeletesPending", pending}
	case len(f.pruning.Pending) > 0:
		return verdict{api.Healthy, "DeletesPending", pending}
	}
	return verdict{}
}

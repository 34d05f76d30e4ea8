package journal

import (
	"cmp"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/unit"
)

// storedOverrides is format 1's form of what keeps a unit from following git, and of
// its grants. It has one hold for a failure and a rollback, and one pause for a paused
// and a forgotten unit, so that every release which reads format 1 obeys them.
type storedOverrides struct {
	Hold *storedHold `json:"hold,omitempty"`
	// Failure is set only if Hold is taken by a rollback.
	Failure    *unit.Failure `json:"failure,omitempty"`
	Pause      *api.Pause    `json:"pause,omitempty"`
	PausedAt   string        `json:"pausedAt,omitempty"`
	Forgetting bool          `json:"forgetting,omitempty"`
	Force      bool          `json:"force,omitempty"`
	// Grants has the pending ones too, which have no content.
	Grants []unit.Grant `json:"grants,omitempty"`
}

type storedHold struct {
	unit.Failure
	// Back is the content that a rollback goes to.
	Back string `json:"back,omitempty"`
}

func encodeOverrides(r *unit.Record) storedOverrides {
	s := storedOverrides{Grants: slices.Concat(r.Grants, r.PendingGrants)}
	if back := r.Rollback; back != nil {
		held := unit.Failure{Held: back.From, Revision: back.Revision, Reason: api.ReasonRolledBackByHand, Message: back.Message}
		s.Hold, s.Failure = &storedHold{held, back.To}, r.Failure
	} else if r.Failure != nil {
		s.Hold = &storedHold{Failure: *r.Failure}
	}
	if f := r.Forgotten; f != nil {
		s.Pause, s.Forgetting, s.Force = &api.Pause{By: f.By, Since: f.Since, Reason: unit.ForgottenReason}, !f.HandedBack, f.Force
	} else if r.Paused != nil {
		s.Pause, s.PausedAt = &r.Paused.Pause, r.Paused.Content
	}
	return s
}

func (s storedOverrides) decodeInto(r *unit.Record) {
	if hold := s.Hold; hold != nil && hold.Back != "" {
		r.Rollback, r.Failure = &unit.Rollback{From: hold.Held, To: hold.Back, Revision: hold.Revision, Message: hold.Message}, s.Failure
		// An earlier release kept no account of a failed attempt beside a rollback.
		if a := r.Attempt; a != nil && a.Phase != unit.Forward && r.Failure == nil {
			r.Failure = &hold.Failure
		} else if a != nil && a.Content.Digest == hold.Back {
			a.Back = true
		}
	} else if hold != nil {
		r.Failure = &hold.Failure
	}
	switch pause := cmp.Or(s.Pause, &api.Pause{}); {
	case s.Forgetting || pause.Reason == unit.ForgottenReason && !pause.UntilChange:
		r.Forgotten = &unit.Forgotten{By: pause.By, Since: pause.Since, Force: s.Force, HandedBack: !s.Forgetting}
	case s.Pause != nil:
		r.Paused = &unit.Paused{Pause: *pause, Content: s.PausedAt}
	}
	for _, g := range s.Grants {
		r.AddGrant(g)
	}
}

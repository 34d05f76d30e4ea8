package agent

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/rs/zerolog"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/applier"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// report sets a unit's status. The caller holds mu.
func (a *Agent) report(id api.UnitID, s *slot, status api.UnitStatus) {
	if reflect.DeepEqual(s.status, status) {
		return
	}
	was := s.told
	s.status, s.told = status, status.State
	signal(a.outbox)
	if status.State == api.Progressing {
		a.settled = false
	}
	if was != status.State {
		a.emit(api.Event{Kind: api.StateChanged, Unit: id, Revision: a.world.Load().Revision, Was: was, Status: status})
	}
}

// emit logs an event and passes it on. The caller holds mu, which keeps events in order.
func (a *Agent) emit(e api.Event) {
	e.Time = time.Now()
	switch e.Kind {
	case api.StateChanged:
		level := zerolog.InfoLevel
		if e.Status.State.Worse(api.Blocked) {
			level = zerolog.WarnLevel
		}
		line := a.Log.WithLevel(level).Stringer("unit", e.Unit)
		if e.Status.Reason != "" {
			line = line.Str("reason", string(e.Status.Reason))
		}
		if e.Status.Message != "" {
			line = line.Str("detail", e.Status.Message)
		}
		line.Msg(string(e.Status.State))
	case api.Applying:
		a.Log.Info().Stringer("unit", e.Unit).Str("revision", e.Revision).Int("steps", len(e.Plan.Steps)).Msg("applying")
		for _, step := range e.Plan.Steps {
			a.Log.Debug().Stringer("unit", e.Unit).Stringer("object", step.ObjectID).Msg(string(step.Action))
		}
	case api.DriftHealed:
		for _, step := range e.Plan.Steps {
			a.Log.Info().Stringer("unit", e.Unit).Stringer("object", step.ObjectID).Msg("healed drift")
		}
	case api.Removed:
		a.Log.Info().Stringer("unit", e.Unit).Msg("removed")
	}
	if a.OnEvent != nil {
		a.OnEvent(e)
	}
}

func fatal(err error) bool {
	return errors.Is(err, journal.ErrFenced) || errors.Is(err, applier.ErrNotLeading)
}

const (
	// Status is written at most this often, and while units move at most every
	// movingPause. A large one takes long to write, and so is written less often.
	statusPause  = 100 * time.Millisecond
	movingPause  = 250 * time.Millisecond
	longestPause = 10 * time.Second
)

// publishLoop writes the status whenever it changes, a burst at a time.
func (a *Agent) publishLoop(ctx context.Context) {
	var took time.Duration
	for failures := 0; a.gather(ctx, min(max(movingPause, 10*took), longestPause)); {
		start := time.Now()
		status, err := a.publish(ctx)
		took = time.Since(start)
		pause := statusPause
		switch {
		case fatal(err):
			a.stop(err)
		case err != nil && ctx.Err() == nil:
			if failures++; failures == 5 {
				a.Log.Warn().Err(err).Msg("cannot write the status; will try again")
			}
			pause = resource.Backoff(failures, longestPause)
			signal(a.outbox)
		case status != nil && status.Settled:
			failures, pause = 0, min(max(pause, 4*took), longestPause)
		default:
			failures = 0
		}
		if resource.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// gather waits for a change, and then up to limit for the units to settle. It
// returns false when ctx ends.
func (a *Agent) gather(ctx context.Context, limit time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-a.outbox:
	}
	for overdue := time.After(limit); ; {
		a.mu.Lock()
		settled := a.settled
		a.mu.Unlock()
		if settled {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-overdue:
			return true
		case <-a.calm:
		}
	}
}

func (a *Agent) publish(ctx context.Context) (*api.Status, error) {
	select {
	case <-a.outbox: // this status will have that change
	default:
	}
	var trouble error
	if a.Trouble != nil {
		trouble = a.Trouble()
	}
	a.mu.Lock()
	// Until then the status of before the restart is the better one.
	if !a.announced {
		a.mu.Unlock()
		return nil, nil
	}
	units := make(map[api.UnitID]api.UnitStatus, len(a.slots))
	for id, s := range a.slots {
		units[id] = s.status
	}
	status := document(a.world.Load(), a.state, units, a.sourceErr, trouble)
	status.Settled = a.settled
	answered := a.answered
	a.mu.Unlock()

	// Nothing is told that a crash could take back.
	if err := a.state.Sync(ctx); err != nil {
		return nil, err
	}
	if a.Leading != nil && !a.Leading() {
		return nil, applier.ErrNotLeading
	}
	if a.OnStatus != nil {
		a.OnStatus(status)
	}
	if err := a.Mailbox.Publish(ctx, status); errors.Is(err, journal.ErrConflict) {
		return nil, resource.Transient(err)
	} else if err != nil {
		return nil, err
	}
	for _, name := range answered {
		if err := a.Mailbox.Remove(ctx, name); err != nil {
			return nil, err
		}
		a.mu.Lock()
		a.answered = a.answered[1:]
		a.mu.Unlock()
	}
	return status, nil
}

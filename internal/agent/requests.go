package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// keptRequests is how many requests are remembered, so that a crash before
	// one is deleted does not carry it out twice.
	keptRequests = 100
	// A refusal that no one has collected by then is deleted.
	refusalLife = time.Hour
)

// serveRequests carries out operators' requests as they arrive. No job starts
// before the first reading, so that a pause sent to a stopped agent holds.
func (a *Agent) serveRequests(ctx context.Context) {
	arrived := make(chan struct{}, 1)
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() { a.Mailbox.WatchRequests(ctx, func() { signal(arrived) }) })
	for failures := 0; ; {
		err := a.awaitPoll(ctx)
		if err == nil {
			err = a.serveAll(ctx)
		}
		if err != nil {
			if failures++; failures == 5 && ctx.Err() == nil {
				a.Log.Warn().Err(err).Msg("cannot read operators' requests; will try again")
			}
			if resource.Sleep(ctx, resource.Backoff(failures, 10*time.Second)) != nil {
				return
			}
			continue
		}
		failures = 0
		a.mu.Lock()
		a.asked = true
		signal(a.wake)
		a.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-arrived:
		}
	}
}

// awaitPoll waits for the first poll, since a request is about the content in git.
func (a *Agent) awaitPoll(ctx context.Context) error {
	for {
		a.mu.Lock()
		polled := a.polled
		a.mu.Unlock()
		if polled {
			return nil
		}
		if err := resource.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func (a *Agent) serveAll(ctx context.Context) error {
	requests, err := a.Mailbox.Requests(ctx)
	for _, r := range requests {
		if r.Refusal == "" {
			if refusal := a.serve(r); refusal != nil {
				a.Log.Warn().Str("unit", r.Unit).Str("by", r.By).Err(refusal).Msgf("refused %s", r.Verb)
				err = a.Mailbox.Refuse(ctx, r, refusal.Error())
			}
		} else if time.Since(r.Time) > refusalLife {
			err = a.Mailbox.Remove(ctx, r.Name)
		}
		if err != nil {
			break
		}
	}
	return err
}

// serve carries out one request, or returns why not.
func (a *Agent) serve(r api.Request) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.state.Meta().Requests, r.Name) {
		var units []api.UnitID
		for id := range a.slots {
			if string(id) == r.Unit || (r.Verb == api.VerbPause || r.Verb == api.VerbResume) && id.Matches(r.Unit) {
				units = append(units, id)
			}
		}
		if len(units) == 0 && r.Unit != "*" {
			return fmt.Errorf("no unit is named %s", r.Unit)
		}
		// A request that is refused interrupts nothing.
		if _, err := a.edits(r, units); err != nil {
			return err
		}
		defer a.halt(units)()
		edits, err := a.edits(r, units)
		if err != nil {
			return err
		}
		a.state.Change(func(tx *journal.Tx) {
			for i, id := range units {
				edits[i](tx.Edit(id))
			}
			meta := tx.Meta()
			meta.Requests = append(meta.Requests[max(0, len(meta.Requests)-keptRequests+1):], r.Name)
			if r.Unit == "*" {
				if meta.PauseAll = nil; r.Verb == api.VerbPause {
					meta.PauseAll = pauseOf(r)
				}
			}
		})
		a.Log.Info().Str("unit", r.Unit).Str("by", r.By).Str("reason", r.Reason).Msg(string(r.Verb))
		a.unsettle()
	}
	if !slices.Contains(a.answered, r.Name) {
		a.answered = append(a.answered, r.Name)
	}
	signal(a.outbox)
	return nil
}

// halt stops the units' jobs, and keeps them stopped until release is called.
// It lets go of mu while it waits.
func (a *Agent) halt(units []api.UnitID) (release func()) {
	var jobs []*job
	for _, id := range units {
		s := a.slots[id]
		s.halted = true
		if s.job != nil {
			s.job.cancel(resource.ErrAbandoned)
			jobs = append(jobs, s.job)
		}
	}
	a.mu.Unlock()
	for _, j := range jobs {
		<-j.done
	}
	a.mu.Lock()
	return func() {
		for _, id := range units {
			a.slots[id].halted = false
		}
		a.look(units...)
		a.lookAtWaiting("")
	}
}

func (a *Agent) edits(r api.Request, units []api.UnitID) ([]func(*journal.Unit), error) {
	edits := make([]func(*journal.Unit), len(units))
	for i, id := range units {
		var err error
		if edits[i], err = a.edit(r, a.world.Load(), a.state.Unit(id)); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	return edits, nil
}

// edit returns what a request does to one unit's record.
func (a *Agent) edit(r api.Request, w *planner.World, rec *journal.Unit) (func(*journal.Unit), error) {
	content := w.Committed(rec.ID)
	switch r.Verb {
	case api.VerbApprove:
		if plan := a.slots[rec.ID].found.awaiting; a.asked && plan != nil && plan.Digest != r.Digest {
			return nil, fmt.Errorf("the plan that waits is %s, not %s; look at it again", plan.Digest, r.Digest)
		}
		return granting(w, rec, journal.Grant{Kind: journal.GrantPlan, Plan: r.Digest, By: r.By})
	case api.VerbPromote:
		return granting(w, rec, journal.Grant{Kind: journal.GrantPromotion, By: r.By})
	case api.VerbRetry:
		return retry, nil
	case api.VerbRollback:
		return rollback(r, w, rec)
	case api.VerbPause:
		return func(u *journal.Unit) { u.Pause = pauseOf(r) }, nil
	case api.VerbResume:
		if u := w.Unit(rec.ID); u != nil && u.Disabled && r.Unit == string(rec.ID) {
			return nil, errors.New("its Environment is disabled in git; change that instead")
		}
		return func(u *journal.Unit) {
			if !r.OnChange || u.Pause == nil {
				u.Pause = nil
				return
			}
			pause := *u.Pause
			pause.UntilChange = true
			u.Pause, u.PausedAt = &pause, current(content, rec)
		}, nil
	case api.VerbForget:
		return func(u *journal.Unit) {
			// Otherwise a unit that is still in git would adopt everything again at once.
			u.Forgetting, u.Pause = true, pauseOf(r)
			u.Pause.Reason = "its objects were handed back; remove it from git, or resume it to adopt them again"
		}, nil
	}
	return nil, fmt.Errorf("this agent does not know the command %q", r.Verb)
}

func pauseOf(r api.Request) *api.Pause {
	return &api.Pause{By: r.By, Reason: r.Reason, Since: r.Time.Truncate(time.Second)}
}

func granting(w *planner.World, rec *journal.Unit, g journal.Grant) (func(*journal.Unit), error) {
	if goal := w.Goal(rec.ID); goal.Content != nil {
		if !w.Changes(rec.ID, goal) {
			return nil, errors.New("it has no change that waits")
		}
		g.Content = goal.Content.Digest
	} else if g.Revision = w.Revision; w.Desired != nil || g.Revision == "" {
		return nil, errors.New("it has no valid content")
	}
	return func(u *journal.Unit) { u.Grants = append(u.Grants, g) }, nil
}

func retry(u *journal.Unit) {
	u.Release()
	if u.Attempt != nil {
		u.Attempt.Reopen()
	}
	for _, fight := range u.Fights {
		if e, owned := u.Inventory[fight.ID]; owned {
			e.Fingerprint = "" // so that it is compared again
			u.Inventory[fight.ID] = e
		}
	}
	u.Fights = nil
}

// current is the digest of the content that git has for a unit, as far as is known.
func current(committed *resource.Content, rec *journal.Unit) string {
	switch {
	case committed != nil:
		return committed.Digest
	case rec.Hold != nil && rec.Hold.Digest != "":
		return rec.Hold.Digest
	case rec.Attempt != nil:
		return rec.Attempt.Content.Digest
	case len(rec.Good) > 0:
		return rec.Good[0].Content.Digest
	}
	return ""
}

func rollback(r api.Request, w *planner.World, rec *journal.Unit) (func(*journal.Unit), error) {
	// While an attempt is open, the last good is itself the way back.
	candidates := rec.Good
	if rec.Attempt == nil && len(candidates) > 0 {
		candidates = candidates[1:]
	}
	var revisions []string
	for _, g := range candidates {
		if g.Content.Digest == planner.Removed {
			continue
		}
		if !strings.HasPrefix(g.Revision, r.To) {
			revisions = append(revisions, g.Revision)
			continue
		}
		hold := &journal.Hold{
			Digest: current(w.Committed(rec.ID), rec), Revision: w.Revision, Back: g.Content.Digest, Reason: "RolledBackByHand",
			Message: strings.TrimSuffix(fmt.Sprintf("%s went back to %.12s: %s", r.By, g.Revision, r.Reason), ": "),
		}
		if w.Pause(rec.ID) != nil {
			return nil, errors.New("it is paused; resume it first")
		}
		return func(u *journal.Unit) { u.Hold = hold }, nil
	}
	if len(revisions) == 0 {
		return nil, errors.New("it has no earlier good content")
	}
	return nil, fmt.Errorf("%s is not one of its earlier good contents, which are %s", r.To, strings.Join(revisions, ", "))
}

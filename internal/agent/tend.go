package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/drift"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// grace is how long a unit may be unready before it is Degraded, so that a
// scale-up or a restarted pod neither raises an alarm nor restarts a soak.
const grace = 30 * time.Second

// tend looks after the last good content: it heals drift and follows health.
func (j *job) tend(ctx context.Context) error {
	good := j.w.Tended(j.id)
	if good == nil {
		return nil
	}
	j.timeout = good.Policy.Timeout
	work, err := j.Planner.Plan(ctx, j.w, j.id, planner.Goal{Content: good}, planner.Heal)
	if err != nil {
		return err
	}
	if j.wait == nil && work.Wait != nil {
		j.wait, j.watch = work.Wait, work.Watch
	}
	if len(work.Plan.Errors) > 0 {
		j.healErr = errors.New(strings.Join(work.Plan.Errors, "; "))
	}
	err = j.heal(ctx, work)
	if !resource.IsTransient(err) && !errors.Is(err, resource.ErrStale) && ctx.Err() == nil && !fatal(err) && err != nil {
		j.healErr, err = err, nil
	}
	j.components = componentsOf(work)
	j.unwatched = slices.ContainsFunc(good.Resources, func(r *resource.Resource) bool { return r.Use == resource.Counted })
	if work.Unread == nil {
		j.judgeHealth(good.Policy)
	}
	return errors.Join(err, work.Unread)
}

func (j *job) heal(ctx context.Context, work *planner.Work) error {
	verdict := j.drift.Judge(work.Plan.Steps, work.Goal.Content.Policy.Drift, time.Now())
	j.drifted = drift.KeepTimes(verdict.Reported, j.earlier.drifted)
	if verdict.Again > 0 {
		j.lookAgain(time.Now().Add(verdict.Again))
	}
	steps, err := j.applier.Heal(ctx, work, verdict.Leave)
	if len(steps) == 0 && len(verdict.Fights) == 0 {
		return err
	}
	plan := api.UnitPlan{ID: j.id}
	for _, step := range steps {
		plan.Steps = append(plan.Steps, planner.Public(step, j.record().Cluster))
	}
	j.state.Change(func(tx *journal.Tx) {
		rec := tx.Edit(j.id)
		rec.Healed, rec.Fights = j.drift.Healed(plan.Steps, rec.Healed, time.Now()), append(rec.Fights, verdict.Fights...)
	})
	if len(steps) > 0 {
		// What was seen of their health is from before they were healed.
		j.unhealthySince = time.Time{}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.look(j.id)
		j.emit(api.Event{Kind: api.DriftHealed, Unit: j.id, Revision: j.w.Revision, Status: j.slots[j.id].status, Plan: &plan})
	}
	return err
}

func (j *job) lookAgain(at time.Time) {
	if j.again.IsZero() || at.Before(j.again) {
		j.again = at
	}
}

// judgeHealth decides whether the unit is Degraded, and records since when it is healthy.
func (j *job) judgeHealth(policy resource.Policy) {
	unwell := !policy.SkipWait && slices.ContainsFunc(j.components, func(c component) bool { return !c.Ready && c.counts })
	wasDegraded := j.record().HealthySince.IsZero()
	if !unwell {
		j.unhealthySince = time.Time{}
	} else if j.unhealthySince.IsZero() {
		j.unhealthySince = time.Now()
	}
	end := j.unhealthySince.Add(min(grace, policy.Timeout))
	j.degraded = unwell && (wasDegraded || !time.Now().Before(end))
	if unwell && !j.degraded {
		j.lookAgain(end)
	}
	if j.degraded != wasDegraded {
		j.state.Change(func(tx *journal.Tx) {
			if tx.Edit(j.id).HealthySince = (time.Time{}); !j.degraded {
				tx.Edit(j.id).HealthySince = time.Now().UTC().Truncate(time.Second)
			}
		})
	}
}

// component is one resource's health.
type component struct {
	api.Component
	kind string
	// counts is true if the unit is only as healthy as it is.
	counts bool
	// warning is what a ready resource still has to say.
	warning string
}

func componentsOf(work *planner.Work) []component {
	var components []component
	for _, t := range work.Tasks {
		if t.Source != nil && (t.Owned || t.Source.Use == resource.Counted) {
			c := componentOf(t.Source, t.Step.Intent.Have)
			// Drift is a state of its own.
			c.counts = c.counts && t.Await && (t.Step.Intent.Have.Exists || !t.Owned)
			components = append(components, c)
		}
	}
	return components
}

func componentOf(r *resource.Resource, have resource.Observed) component {
	c := component{Component: api.Component{Object: r.ID.String()}, kind: r.ID.Kind, counts: !r.RunsOnce}
	switch {
	case have.Err != nil:
		c.Message = "cannot be read"
	case !have.Exists && r.Use != resource.Counted:
		if c.Ready = r.RunsOnce; !c.Ready {
			c.Message = "does not exist"
		}
	case have.Health.Ready || r.SkipHealth:
		c.Ready, c.warning = true, have.Health.Warning
	default:
		c.Message = have.Health.Message
	}
	return c
}

package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Planner plans against one agent's state.
type Planner struct {
	Providers resource.Providers
	State     *journal.Journal
	// Approval is the policy of content that sets none.
	Approval resource.Approval
	// Track is true for the agent's own planner, whose reads subscribe to changes.
	Track bool
	// Home is the scope of the cluster that holds the state, if one does.
	Home string
}

// Mode is what a plan is for.
type Mode int

// The modes.
const (
	// Change begins an attempt.
	Change Mode = iota
	// Resume goes on with the open attempt.
	Resume
	// Heal returns to the last good content.
	Heal
	// Preview is for people. It checks every step, and waits for nothing.
	Preview
)

// Work is a unit's plan, with all that running it takes.
type Work struct {
	// Plan is the part that may be shown.
	Plan api.UnitPlan
	Goal Goal
	Mode Mode
	// Policy is the approval policy that applies to it.
	Policy resource.Approval
	// Quiet is true if no hook and no Job is started.
	Quiet bool
	Tasks []Task
	// Leaving has the objects that the content no longer has, as the inventory
	// is to record them once the content is good.
	Leaving []journal.Entry
	// Wait is what keeps the plan from running, and Watch the objects whose
	// change may end that.
	Wait  *api.Block
	Watch []resource.ID
	// Unread is the first object that could not be read, if the plan could do without.
	Unread error
}

// Task is one resource's part in a plan, or a barrier if Source is nil.
type Task struct {
	// Source is the resource as the content has it, references unfilled.
	Source *resource.Resource
	// Step has no action if there is nothing to write.
	Step  resource.Step
	After []Link
	// Owned is true if it enters the unit's inventory, and Await if it must be healthy.
	Owned, Await bool
	// Reverts is true if it takes back a write of an attempt that this one inherits.
	Reverts bool
	// Pins lists what cannot be undone once this irreversible step has started.
	Pins []resource.ID
}

// draft is a plan in the making.
type draft struct {
	*Planner
	*Work
	w    *World
	unit api.UnitID
	rec  *journal.Unit
	plan api.UnitPlan
	// place finds a task by its resource.
	place map[resource.ID]int
	// gates are the Gate resources that change in this plan, and foreign those
	// of them that another unit writes.
	gates   []*resource.Resource
	foreign []*resource.Resource
	// onlyCreates is true if no live object can be disturbed, so that no step needs a dry run.
	onlyCreates bool
	// underKept has what the leavers that are kept stand on.
	underKept map[resource.ID]bool
	// leaves has the deletes and forgets that follow the tasks.
	leaves []resource.Step
}

// Plan works out the steps that take a unit to a goal. What the user must fix
// is in the plan's errors; an error that is returned may clear by itself.
func (p *Planner) Plan(ctx context.Context, w *World, unit api.UnitID, goal Goal, mode Mode) (*Work, error) {
	d := &draft{Planner: p, w: w, unit: unit, rec: p.State.Unit(unit), place: map[resource.ID]int{}}
	d.Work = &Work{Goal: goal, Mode: mode, Quiet: goal.Back || mode == Heal || mode == Resume && d.rec.Attempt.Quiet}
	d.plan.ID, d.plan.Removed = unit, goal.Content.Digest == Removed

	d.collect()
	for _, stage := range []func(context.Context) error{d.observe, d.diffAll, d.checkNeeds, d.planLeaving} {
		if d.Wait != nil && mode != Preview && mode != Heal {
			break
		}
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	// Most looks at content that has run find nothing to write, and so nothing to put in order.
	looks := mode == Heal || mode == Preview && d.rec.FindGood(goal.Content.Digest) == 0
	if !looks || slices.ContainsFunc(d.Tasks, func(t Task) bool { return t.Step.Action != "" }) {
		if tasks, err := order(d.Tasks, p.Providers); err != nil {
			d.fail(err.Error())
		} else {
			d.Tasks = tasks
		}
	}
	d.publish()
	return d.Work, nil
}

func (d *draft) fail(message string) { d.plan.Errors = append(d.plan.Errors, message) }

func (d *draft) note(format string, args ...any) {
	d.plan.Notes = append(d.plan.Notes, fmt.Sprintf(format, args...))
}

func (d *draft) wait(reason api.Reason, id resource.ID, format string, args ...any) {
	if d.Wait == nil {
		d.Wait = &api.Block{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	d.Watch = append(d.Watch, id)
}

// collect makes a task of each resource, and settles which of them this unit writes.
func (d *draft) collect() {
	for _, r := range d.Goal.Content.Resources {
		t := Task{Source: r, Owned: r.Inventoried()}
		if d.Mode == Heal {
			if r.Hook != "" {
				continue
			}
			claims := d.State.Claims(r.ID)
			t.Owned = t.Owned && claims.Owner == d.unit && claims.Holder == ""
		} else if t.Owned {
			t.Owned = d.claim(r)
		}
		t.Step.ID, t.Step.Intent.Want = r.ID, r
		d.place[r.ID] = len(d.Tasks)
		d.Tasks = append(d.Tasks, t)
	}
}

func (d *draft) claim(r *resource.Resource) bool {
	writer := d.w.Writer(d.unit, r.ID)
	switch {
	case writer == d.unit:
		return true
	case d.Mode == Resume || d.Goal.Back:
		// Content that was allowed to run is not stopped by a later commit.
	case d.w.conflict(writer, r):
		d.fail(fmt.Sprintf("%s%s belongs to %s, which renders it differently", at(r), r.ID, writer))
	case !d.w.wantsToOwn(writer, r.ID) || d.State.Claims(r.ID).Owner == d.unit:
		// If that fails, the object comes back to this unit as it was.
		d.wait("HandOver", r.ID, "waits until %s has finished changing %s", writer, r.ID)
	}
	return false
}

// observe reads the tasks' resources, except those that only matter if there
// is something to write.
func (d *draft) observe(ctx context.Context) error {
	d.look(ctx, func(t *Task) bool { return !passive(t.Source) })
	return context.Cause(ctx)
}

// passive resources carry no mark, so reading one costs a request.
func passive(r *resource.Resource) bool {
	return r.Use == resource.Ensured || r.Use == resource.Required
}

func (d *draft) look(ctx context.Context, which func(*Task) bool) {
	var tasks []*Task
	var resources []*resource.Resource
	for i := range d.Tasks {
		if t := &d.Tasks[i]; which(t) {
			tasks, resources = append(tasks, t), append(resources, t.Source.Fill(d.State.Output))
		}
	}
	for i, seen := range d.observeSince(ctx, resources, d.w.loaded) {
		tasks[i].Step.Intent.Have = seen
	}
}

// Observe reads resources, trying again briefly those that may yet be read. A
// cluster that does not exist yet holds nothing.
func (p *Planner) Observe(ctx context.Context, resources []*resource.Resource) []resource.Observed {
	return p.observeSince(ctx, resources, time.Time{})
}

func (p *Planner) observeSince(ctx context.Context, resources []*resource.Resource, since time.Time) []resource.Observed {
	seen := make([]resource.Observed, len(resources))
	var places []int
	for i, r := range resources {
		if !pending(r.ID) {
			places = append(places, i)
		}
	}
	for try := 0; len(places) > 0; try++ {
		batch := make([]*resource.Resource, len(places))
		for i, place := range places {
			batch[i] = resources[place]
		}
		for i, o := range p.Providers.Observe(ctx, batch, resource.ObserveOptions{Track: p.Track, SharedSince: since}) {
			seen[places[i]] = o
		}
		places = slices.DeleteFunc(places, func(place int) bool { return !resource.IsTransient(seen[place].Err) })
		if len(places) == 0 || try == 3 || resource.Sleep(ctx, resource.Backoff(try, time.Second)) != nil {
			break
		}
	}
	return seen
}

func pending(id resource.ID) bool { return strings.HasPrefix(id.Scope, resource.PendingScope) }

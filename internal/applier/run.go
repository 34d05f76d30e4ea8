package applier

import (
	"context"
	"errors"
	"sync"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// run takes one list of tasks through their order.
type run struct {
	*Applier
	unit     api.UnitID
	tasks    []planner.Task
	content  *resource.Content
	progress *tracker
	// undo goes on past a task that fails, and leaves the waiting for health to
	// its caller. heal is undo's like, with no attempt to record anything in.
	undo, heal bool
	// onlyWritten waits for nothing but what it writes.
	onlyWritten bool

	place   map[resource.ID]int
	results []result
}

// result is a task's outcome. Its fields may be read once written is closed,
// and the outputs once healthy is.
type result struct {
	written, healthy chan struct{}
	// needed is true if another task waits for its health.
	needed  bool
	want    *resource.Resource
	have    resource.Observed
	outputs map[string]string
	err     error
}

func (r *result) entry() journal.Entry {
	e := journal.Entry{Resource: r.want, Fingerprint: r.have.Fingerprint, Outputs: r.outputs}
	if r.have.Marked {
		e.UID = r.have.UID
	}
	return e
}

func (a *Applier) newRun(unit api.UnitID, tasks []planner.Task, content *resource.Content, progress Progress) *run {
	r := &run{
		Applier: a, unit: unit, tasks: tasks, content: content, progress: newTracker(progress, tasks),
		place: map[resource.ID]int{}, results: make([]result, len(tasks)),
	}
	for i, t := range tasks {
		r.results[i].written, r.results[i].healthy = make(chan struct{}), make(chan struct{})
		r.place[t.Step.ID] = i
		for _, link := range t.After {
			// Stages are for a rollout; going back waits only for what a step cannot do without.
			r.results[link.Task].needed = r.results[link.Task].needed || link.Healthy && t.Source != nil
		}
	}
	return r
}

func (r *run) forward() bool { return !r.undo && !r.heal }

// run returns the first error. Writes that are in flight then are finished.
func (r *run) run(ctx context.Context) error {
	inner, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var wg sync.WaitGroup
	for i := range r.tasks {
		wg.Go(func() {
			err := r.task(inner, i)
			if r.results[i].err = err; err != nil && r.forward() {
				stop(err)
			}
		})
	}
	wg.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	first := context.Cause(inner)
	var failed *failure
	if errors.As(first, &failed) {
		for i := range r.results {
			if other := (*failure)(nil); errors.As(r.results[i].err, &other) && other != failed {
				failed.evidence = append(failed.evidence, other.evidence...)
			}
		}
	}
	return first
}

func (r *run) task(ctx context.Context, i int) error {
	t, out := r.tasks[i], &r.results[i]
	written := sync.OnceFunc(func() { close(out.written) })
	healthy := sync.OnceFunc(func() { close(out.healthy) })
	if !r.forward() {
		defer healthy()
		defer written()
	}
	out.want, out.have, out.outputs = t.Step.Intent.Want, t.Step.Intent.Have, t.Step.Intent.Have.Outputs
	for _, link := range t.After {
		done := r.results[link.Task].written
		if link.Healthy {
			done = r.results[link.Task].healthy
		}
		select {
		case <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	wrote := false
	if t.Step.Action != "" || t.Step.Unchecked {
		var err error
		if wrote, err = r.write(ctx, t, out); err != nil {
			return r.classify(ctx, err, t.Step.ID)
		}
	}
	written()
	if r.awaits(t, out, wrote) {
		if err := r.wait(ctx, out); err != nil {
			return r.classify(ctx, err, t.Step.ID)
		}
	}
	if wrote && r.forward() {
		if err := r.finished(ctx, t, out); err != nil {
			return err
		}
	}
	r.progress.done(t)
	healthy()
	return nil
}

func (r *run) awaits(t planner.Task, out *result, wrote bool) bool {
	switch {
	case !t.Await || out.want.SkipHealth || !wrote && out.have.Health.Ready:
		return false
	case t.Step.Action == api.Refresh:
		return true // waiting is what carries it out
	case !r.forward():
		return wrote && out.needed
	case !wrote && r.onlyWritten:
		return false
	}
	return !r.content.Policy.SkipWait || out.needed || out.want.Hook != ""
}

func (r *run) wait(ctx context.Context, out *result) error {
	seen, err := r.await(ctx, out.want, out.have)
	// The fingerprint stays that of the write, so an edit made meanwhile still shows as drift.
	if err == nil && seen.Outputs != nil {
		out.outputs = seen.Outputs
	}
	return err
}

func (r *run) await(ctx context.Context, want *resource.Resource, have resource.Observed) (resource.Observed, error) {
	return resource.Retry(ctx, func() (resource.Observed, error) {
		return r.Providers.For(want.ID).Wait(ctx, resource.Waiting{
			Want: want, Have: have, Timeout: r.content.Policy.Timeout, Undo: r.undo, Progress: func(message string) { r.progress.waits(want.ID, message) },
		})
	})
}

// finished records that a hook or a Job has run, since it may be gone by the
// time that a restart looks for it.
func (r *run) finished(ctx context.Context, t planner.Task, out *result) error {
	id := t.Step.ID
	if t.Step.Action != api.Run && (!t.Owned || !t.Source.RunsOnce) {
		return nil
	}
	return r.State.Update(ctx, func(tx *journal.Tx) {
		rec := tx.Edit(r.unit)
		if t.Step.Action == api.Run {
			rec.Hooks[id] = journal.HookRun{Resource: out.want, UID: out.have.UID, Succeeded: r.content.Objects}
		} else if touch, ok := rec.Attempt.Touched[id]; ok {
			touch.Finished = true
			rec.Attempt.Touched[id] = touch
		}
	})
}

// classify turns an error that trying again would not cure into a failure.
func (r *run) classify(ctx context.Context, err error, id resource.ID) error {
	var unhealthy *resource.Unhealthy
	var failed *failure
	switch {
	case errors.As(err, &failed):
		return failed
	case errors.As(err, &unhealthy):
		return &failure{reason: api.Reason(unhealthy.Evidence.Reason), err: err, evidence: []api.Evidence{unhealthy.Evidence}, culprit: id}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case resource.IsTransient(err), errors.Is(err, resource.ErrStale), errors.Is(err, ErrNotLeading), errors.Is(err, journal.ErrFenced):
		return err
	}
	return &failure{reason: "ApplyFailed", err: err}
}

// output is a value that a task which this one waited for has produced.
func (r *run) output(ref resource.Ref) (string, bool) {
	if place, ok := r.place[ref.ID]; ok {
		value, ok := r.results[place].outputs[ref.Output]
		return value, ok
	}
	return r.State.Output(ref)
}

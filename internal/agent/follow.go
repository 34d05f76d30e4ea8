package agent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// pollTries is how often a run with Once asks a source that fails.
	pollTries = 3
	// keptEarlier is how many commits `status --wait` can still find.
	keptEarlier = 20
)

// follow polls the source and hands each new world to the scheduler.
func (a *Agent) follow(ctx context.Context) {
	for failures := 0; ; {
		blocked, err := a.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		if failures++; err == nil && !blocked {
			failures = 0
		}
		// A run with Once has only this chance, so it does not take the first no for an answer.
		again := a.Once && failures > 0 && failures < pollTries
		if a.Once && err != nil && !again {
			a.stop(err)
			return
		}
		a.polledWith(err, again)
		pause := a.Interval
		if again {
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-a.poke:
		case <-a.Source.Rendered():
		case <-time.After(pause):
		}
	}
}

func (a *Agent) polledWith(err error, again bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if errorText(err) != errorText(a.sourceErr) {
		if err == nil {
			a.Log.Info().Msg("the repository can be read again")
		} else if !a.Once {
			a.Log.Error().Err(err).Msg("cannot read the repository; the last good contents are kept")
		}
		signal(a.outbox)
	}
	a.sourceErr, a.loading = err, again
	a.polled = a.polled || err == nil || !a.Once
	signal(a.wake)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// poll also reports whether a unit is blocked by something that may clear.
func (a *Agent) poll(ctx context.Context) (blocked bool, err error) {
	if a.Connect != nil {
		ConnectKnown(ctx, a.state, a.Connect)
	}
	a.mu.Lock()
	reload := a.reload
	a.reload, a.loading = false, a.loading || reload
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reload = a.reload || reload && err != nil
	}()

	// Read before the poll, so that the head is no older than any of their commits.
	grants, w := a.unboundGrants(), a.world.Load()
	head := w.Revision
	if !a.Once || w.Desired == nil {
		if head, err = a.Source.Poll(ctx); a.OnPoll != nil {
			a.OnPoll(head, err)
		}
		if err != nil {
			return false, err
		}
	}
	if err := a.load(ctx, head, grants); err != nil {
		return false, err
	}
	w = a.world.Load()
	a.readPeers(ctx, w)
	return slices.ContainsFunc(w.Desired.Units, func(u *resource.Unit) bool { return u.Blocked != nil }), nil
}

func (a *Agent) load(ctx context.Context, head string, unbound []grant) error {
	facts := Facts(a.state)
	a.mu.Lock()
	facts.Changed = a.moved
	a.mu.Unlock()
	desired, err := a.Source.Follow(ctx, head, facts)
	if w := a.world.Load(); err != nil || w.Desired == desired && w.Revision == head && len(unbound)+len(w.Refused) == 0 {
		return err
	}
	a.state.SetLastValid(desired.LastValid)
	w := planner.NewWorld(head, desired, a.state)
	var commits []Commit
	if seen := a.state.Meta().Head; seen != head {
		if commits, err = a.Source.Since(seen, head); err != nil {
			return err
		}
	}
	bound, err := a.bind(ctx, w, slices.Concat(unbound, trailerGrants(w, commits)))
	if err != nil {
		return err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.remember(w, commits, unbound, bound)
	old := a.world.Swap(w)
	changed, all := w.Changed(old)
	all = all || len(bound) > 0
	if old.Revision != head || old.Desired == nil {
		a.Log.Info().Str("revision", head).Int("units", len(desired.Units)).Msg("read a commit")
		for _, problem := range desired.Errors {
			a.Log.Error().Msg(problem)
		}
	} else if !all && len(changed) == 0 {
		return nil
	}
	a.unsettle()
	a.lookAtChanged(changed, all)
	return nil
}

// remember records the head together with its trailers, so that each is used once.
func (a *Agent) remember(w *planner.World, commits []Commit, unbound, bound []grant) {
	meta, pins := a.state.Meta(), a.pins(w)
	var unpaused []api.UnitID
	if meta.PauseAll != nil {
		unpaused = slices.DeleteFunc(w.Units(), a.state.Has)
	}
	a.state.Change(func(tx *journal.Tx) {
		if meta.Head != w.Revision {
			var earlier []string
			for _, c := range commits {
				earlier = append(earlier, c.ID)
			}
			earlier = slices.DeleteFunc(slices.Concat(earlier, []string{meta.Head}, meta.Earlier), func(id string) bool {
				return id == "" || id == w.Revision
			})
			tx.Meta().Head, tx.Meta().Earlier = w.Revision, earlier[:min(len(earlier), keptEarlier)]
		}
		if w.Desired.Declared && !meta.Declared {
			tx.Meta().Declared = true
		}
		if !maps.Equal(pins, meta.Clusters) {
			tx.Meta().Clusters = pins
		}
		for _, id := range unpaused {
			tx.Edit(id).Pause = meta.PauseAll
		}
		replaceGrants(tx, unbound, bound)
	})
}

// pins returns the clusters to remember: those of the commit, and those that
// the state still has, or has objects in.
func (a *Agent) pins(w *planner.World) map[string]journal.Pin {
	pins := map[string]journal.Pin{}
	for _, u := range w.Desired.Units {
		if u := w.Unit(u.ID); !u.Foreign && planner.Reached(u) {
			pins[u.Target.Name] = journal.Pin{Target: u.Target, Scope: u.Scope}
		}
	}
	var inUse map[string]bool
	for name, pin := range a.state.Meta().Clusters {
		if _, current := pins[name]; current {
			continue
		}
		if inUse == nil {
			inUse = planner.ScopesInUse(a.state)
		}
		if inUse[pin.Scope] || a.state.Has(api.ClusterID(name)) {
			pins[name] = pin
		}
	}
	return pins
}

// readPeers follows the units of other agents that this one's depend on.
func (a *Agent) readPeers(ctx context.Context, w *planner.World) {
	awaited := slices.DeleteFunc(slices.Clone(w.Desired.Units), func(u *resource.Unit) bool {
		return !u.Foreign || len(w.Dependents(u.ID)) == 0
	})
	if a.Peers == nil || len(awaited) == 0 {
		return
	}
	statuses, err := a.Peers(ctx)
	if err != nil {
		a.Log.Warn().Err(err).Msg("cannot read the other agents' status")
		return
	}
	peers := planner.Peers{}
	for _, u := range awaited {
		for _, name := range slices.Sorted(maps.Keys(statuses)) {
			// An agent that once had the unit may have left its folder behind.
			if s, ok := statuses[name].Units[u.ID]; ok && peers[u.ID].SourceDigest != cmp.Or(u.SourceDigest, "-") {
				peers[u.ID] = s
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, u := range awaited {
		if !reflect.DeepEqual(peers[u.ID], a.peers[u.ID]) {
			a.look(w.Dependents(u.ID)...)
		}
	}
	a.peers = peers
}

// Package agent is the loop: what triggers work on a unit, and which units are
// worked on when. Commits, watch events, timers and operators' requests only
// say "look again"; the work always starts from current state.
package agent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/applier"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Source is where the desired state comes from.
type Source interface {
	// Poll returns the newest commit.
	Poll(ctx context.Context) (string, error)
	// Follow renders the commit that the agent works from. It is cheap, and returns
	// the same pointer, if nothing has changed.
	Follow(ctx context.Context, revision string, facts resource.Facts) (*resource.Desired, error)
	// Rendered receives when a unit that was reported as Rendering has finished.
	Rendered() <-chan struct{}
	// Load renders another commit.
	Load(ctx context.Context, revision string, facts resource.Facts) (*resource.Desired, error)
	// Since lists the commits after one, which may be empty, up to another, newest first.
	Since(old, head string) ([]Commit, error)
}

// Commit is what a commit's trailers ask for, as patterns of unit ids.
type Commit struct {
	ID, Author       string
	Approve, Promote []string
	// Before is set if the commit does not come after the last head seen. It is
	// the commit's parent, or the commit itself if it has none.
	Before string
}

// Config is an agent's parts and settings.
type Config struct {
	Source  Source
	Planner *planner.Planner
	Mailbox journal.Mailbox
	// Connect, if not nil, reaches a cluster that only the state still names.
	Connect func(context.Context, resource.Target) error
	// Peers, if not nil, returns the status of the other agents.
	Peers func(context.Context) (map[string]*api.Status, error)
	// Leading, if not nil, says whether the lease is still held.
	Leading func() bool
	// Trouble, if not nil, returns a problem that status is to show.
	Trouble func() error

	// Interval is the time between polls, and FullCheck that between full checks.
	Interval, FullCheck time.Duration
	// Once makes Run return when nothing more can happen by itself.
	Once bool

	// These may be nil. They must not block or call the agent.
	OnPoll   func(commit string, err error)
	OnStatus func(*api.Status)
	OnEvent  func(api.Event)
	Log      zerolog.Logger
}

// Agent keeps units equal to a source.
type Agent struct {
	Config
	state   *journal.Journal
	applier *applier.Applier
	world   atomic.Pointer[planner.World]

	// These each hold one pending signal: for the scheduler, the poll, the
	// status, and the end of a burst of work.
	wake, poke, outbox, calm chan struct{}
	stop                     context.CancelCauseFunc
	jobs                     sync.WaitGroup

	// mu guards the rest, and every slot.
	mu    sync.Mutex
	slots map[api.UnitID]*slot
	// dirty has the units to look at. They go from noticed through a lane to a job,
	// or stay behind one that may write the same objects, which busy has.
	dirty           map[api.UnitID]bool
	noticed, behind []api.UnitID
	lanes           map[string]*lane
	busy            map[resource.ID]bool
	// waiting has the units that wait for another unit, and watchers, by object,
	// those that wait for it.
	waiting  map[api.UnitID]bool
	watchers map[resource.ID]map[api.UnitID]bool
	peers    planner.Peers
	// polled is true once the source has answered, or has had its time to.
	polled    bool
	sourceErr error
	// reload asks for the commit to be loaded again; loading is true until that is done.
	reload, loading bool
	// moved is when a unit's attempt last ended.
	moved time.Time
	// asked is true once the requests that waited at the start have been read.
	asked bool
	// settled turns false with new work and true when all of it is done; looking
	// at drift leaves it alone, so that idle status does not flicker.
	settled bool
	// announced is true once there is a status worth publishing.
	announced bool
	// answered lists the requests to delete once the status shows their effect.
	answered []string
}

// New makes an agent over the planner's state, which must be open for writing.
func New(config Config) *Agent {
	tracking := *config.Planner
	tracking.Track, config.Planner = true, &tracking
	a := &Agent{
		Config: config, state: config.Planner.State,
		applier: &applier.Applier{Planner: config.Planner, Leading: config.Leading},
		wake:    make(chan struct{}, 1), poke: make(chan struct{}, 1), outbox: make(chan struct{}, 1), calm: make(chan struct{}, 1),
		slots: map[api.UnitID]*slot{}, dirty: map[api.UnitID]bool{}, lanes: map[string]*lane{}, busy: map[resource.ID]bool{},
		waiting: map[api.UnitID]bool{}, watchers: map[resource.ID]map[api.UnitID]bool{},
	}
	a.world.Store(planner.NewWorld(a.state.Meta().Head, nil, a.state))
	return a
}

var errDone = errors.New("nothing more can happen")

// Run works until ctx ends, the state is lost to another agent, or, with Once,
// nothing more can happen. Writes in flight are finished before it returns.
func (a *Agent) Run(ctx context.Context) (*api.Status, error) {
	run, stop := context.WithCancelCause(ctx)
	a.stop = stop
	a.mu.Lock()
	a.lookAtAll()
	// What was reported before a restart is no news now. Without it, it is only told again.
	if last, err := a.Mailbox.Status(ctx); err == nil {
		for id, s := range a.slots {
			s.told = last.Units[id].State
		}
	}
	a.mu.Unlock()

	var helpers sync.WaitGroup
	helpers.Go(func() { a.follow(run) })
	helpers.Go(func() { a.serveRequests(run) })
	helpers.Go(func() { a.publishLoop(run) })
	for _, provider := range a.Planner.Providers {
		if w, ok := provider.(resource.Watcher); ok {
			helpers.Go(func() { w.Watch(run, a.changed) })
			helpers.Go(func() { a.recheck(run, w) })
		}
	}
	a.schedule(run)
	helpers.Wait()
	a.jobs.Wait()

	cause := context.Cause(run)
	switch {
	case errors.Is(cause, errDone):
		return resource.Retry(ctx, func() (*api.Status, error) { return a.publish(ctx) })
	case ctx.Err() != nil:
		return nil, nil
	}
	return nil, cause
}

// World returns the commit that the agent works from, or nil before one was loaded.
func (a *Agent) World() *planner.World {
	if w := a.world.Load(); w.Desired != nil {
		return w
	}
	return nil
}

// Poke makes the agent poll now.
func (a *Agent) Poke() { signal(a.poke) }

// Refresh makes the agent publish its status, because Trouble has changed.
func (a *Agent) Refresh() { signal(a.outbox) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// changed is told of an object that may have changed.
func (a *Agent) changed(id resource.ID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if claims := a.state.Claims(id); claims.Holder != "" {
		a.look(claims.Holder)
	} else if claims.Owner != "" {
		a.look(claims.Owner)
	}
	for unit := range a.watchers[id] {
		a.look(unit)
	}
}

// recheck is the slow full check, which catches what a watch can miss.
func (a *Agent) recheck(ctx context.Context, w resource.Watcher) {
	for a.FullCheck > 0 && resource.Sleep(ctx, a.FullCheck) == nil {
		w.Recheck(ctx)
		a.mu.Lock()
		a.lookAtAll()
		a.mu.Unlock()
	}
}

// Facts returns what loading a commit needs to know from a state.
func Facts(state *journal.Journal) resource.Facts {
	meta := state.Meta()
	return resource.Facts{
		Declared: meta.Declared, Key: meta.Key, Output: state.Output, LastValid: state.LastValid(),
		Installed: func(unit api.UnitID) bool {
			good := state.Unit(unit).LastGood()
			return good != nil && good.Digest != planner.Removed
		},
	}
}

// ConnectKnown reaches the clusters that the state remembers, so that their
// objects can be read even if git no longer names them. One that cannot be
// reached shows in its units' status.
func ConnectKnown(ctx context.Context, state *journal.Journal, connect func(context.Context, resource.Target) error) {
	var wg sync.WaitGroup
	for _, pin := range state.Meta().Clusters {
		wg.Go(func() { _ = connect(ctx, pin.Target) })
	}
	wg.Wait()
}

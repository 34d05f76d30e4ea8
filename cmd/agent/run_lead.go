package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/windlass-cd/windlass/internal/agent"
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/applier"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/status"
)

// lastPush bounds the push of the status at a shutdown.
const lastPush = 10 * time.Second

// A tenure is one stretch of acting under the agent's name.
type tenure struct {
	// first is true if the agent has no units to look after yet.
	first bool
	// held, if there is a lease, says whether it is still held.
	held func() bool
}

// lead becomes the one process that acts under the agent's name, and acts.
func (r *running) lead(ctx context.Context) (final *api.Status, err error) {
	f := r.flags
	switch {
	case f.readOnly:
		return r.work(ctx, tenure{first: true}, func(ctx context.Context, config agent.Config) (*api.Status, error) {
			config.Planner = r.planner(nil)
			r.services.SetLeader(true) // it has no standby
			return agent.Observe(ctx, config, func(ctx context.Context) (*journal.Journal, error) { return journal.Read(ctx, r.private) })
		})
	case f.cluster.stateDir != "":
		unlock, err := lockFolder(ctx, f.cluster.lockFile())
		if err != nil {
			return nil, err
		}
		defer unlock()
		// A move may have held the lock until now.
		if err := f.cluster.checkNotMoved(); err != nil {
			return nil, err
		}
		return r.act(ctx, 0, nil)
	}

	lease := state.NewLease(state.Options{
		Client: r.client, Agent: f.cluster.name, Namespace: state.Namespace, Once: f.once, Duration: f.lease,
		Fingerprint: strings.Join([]string{r.git.Repo.URL(), f.branch, r.loading.Path, f.selector}, "\n"),
		Waiting:     func(holder string) { r.log.Info().Str("holder", holder).Msg("waiting for the lease") },
	})
	for {
		err := lease.Lead(ctx, func(ctx context.Context, epoch int64) (err error) {
			final, err = r.act(ctx, epoch, lease.Held)
			return err
		})
		// An outage of the API server ends every lease; the agent outlives it.
		lost := errors.Is(err, state.ErrLost) || errors.Is(err, applier.ErrNotLeading) || errors.Is(err, journal.ErrFenced)
		if !lost || ctx.Err() != nil {
			return final, err
		}
		r.log.Warn().Err(err).Msg("stopped leading; standing by")
	}
}

// act runs the agent for one term as the leader.
func (r *running) act(ctx context.Context, epoch int64, held func() bool) (*api.Status, error) {
	opened, err := journal.Open(ctx, r.private, epoch, held)
	if err != nil {
		return nil, err
	}
	r.cloud.Lead()
	if held != nil {
		r.held.Store(&held)
	}
	return r.work(ctx, tenure{first: len(opened.Units()) == 0, held: held}, func(ctx context.Context, config agent.Config) (*api.Status, error) {
		config.Planner, config.Leading = r.planner(opened), held
		a := agent.New(config)
		r.agent.Store(a)
		defer r.agent.Store(nil)
		defer r.review(ctx, a, config.Planner)()
		defer r.services.Lead(ctx, func() { a.Poke(); r.reviews.Poke() })()
		r.log.Info().Str("agent", r.flags.cluster.name).Str("repo", r.git.Repo.URL()).Msg("leading")
		return a.Run(ctx)
	})
}

// work runs an agent, and the status branch beside it.
func (r *running) work(ctx context.Context, t tenure, run func(context.Context, agent.Config) (*api.Status, error)) (*api.Status, error) {
	f := r.flags
	config := agent.Config{
		Source: r.git, Mailbox: r.mailbox, Connect: r.connect,
		Interval: f.interval, FullCheck: f.fullCheck, Once: f.once, OnPoll: r.services.OnPoll, Log: r.log,
	}
	if f.statusBranch == "" {
		config.OnStatus, config.OnEvent = each(r.onStatus), each(r.onEvent)
		return run(ctx, config)
	}
	branch, err := status.New(status.Options{
		Repo: r.git.Repo, Branch: f.statusBranch, Tracked: f.branch, Agent: f.cluster.name, Claim: r.claim(), Leading: t.held, Log: r.log,
		ErrChanged: func() {
			if a := r.agent.Load(); a != nil {
				a.Refresh()
			}
		},
	})
	if err != nil {
		return nil, err
	}
	// An agent with units is only refused its pushes, so that neither git's
	// silence nor a file on the branch keeps it from healing them.
	if t.first {
		if err := branch.CheckName(ctx); err != nil {
			return nil, err
		}
	}
	config.Peers, config.Trouble = branch.Peers, branch.Err
	config.OnStatus, config.OnEvent = each(append(r.onStatus, branch.Publish)), each(append(r.onEvent, branch.Record))

	pushing, stop := context.WithCancel(ctx)
	var pusher sync.WaitGroup
	pusher.Go(func() { branch.Run(pushing) })
	final, err := run(ctx, config)
	stop()
	pusher.Wait()
	// One that lost the lease must not push an old status over the new leader's.
	if err != nil || ctx.Err() != nil && !errors.Is(context.Cause(ctx), context.Canceled) {
		return final, err
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastPush)
		defer cancel()
	}
	if err := branch.Flush(ctx); err != nil {
		return final, fmt.Errorf(`%w; --status-branch "" runs without one`, err)
	}
	return final, nil
}

func each[T any](listeners []func(T)) func(T) {
	return func(news T) {
		for _, tell := range listeners {
			tell(news)
		}
	}
}

// claim says on the status branch which agent has this name.
func (r *running) claim() status.Claim {
	folder := r.flags.cluster.stateDir
	return status.Claim{Home: resource.Sum(cmp.Or(folder, r.home)), InCluster: folder == "", Select: r.flags.selector}
}

// lockFolder is the lease of an agent whose state is in a folder.
func lockFolder(ctx context.Context, file string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	// Commands that ask whether an agent is alive hold the lock for an instant.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lock := flock.New(file)
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another agent is running on %s", filepath.Dir(file))
	} else if err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

package server

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// pollRecord changes whenever a standby wants the leader to poll.
	pollRecord = "poll"
	// pollGap makes a burst of deliveries one poll at once and one after it.
	pollGap = 100 * time.Millisecond
)

// Relay takes requests for a poll to the leader. A Service sends a webhook to
// any replica, so a standby passes it on through a record that the leader watches.
type Relay struct {
	store  journal.WatchedStore
	log    zerolog.Logger
	wanted chan struct{}
	poke   atomic.Pointer[func()]
}

// NewRelay takes the store that replicas share, or nil if there can be only one.
func NewRelay(store journal.WatchedStore, log zerolog.Logger) *Relay {
	return &Relay{store: store, log: log, wanted: make(chan struct{}, 1)}
}

// Request asks for a poll, and does not block.
func (r *Relay) Request() {
	select {
	case r.wanted <- struct{}{}:
	default:
	}
}

// Run delivers requests until ctx ends.
func (r *Relay) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wanted:
		}
		if poke := r.poke.Load(); poke != nil {
			(*poke)()
		} else if err := r.pass(ctx); err != nil && ctx.Err() == nil {
			r.log.Warn().Err(err).Msg("could not pass a webhook on to the leader; its next poll will find the push")
		}
		if resource.Sleep(ctx, pollGap) != nil {
			return
		}
	}
}

func (r *Relay) pass(ctx context.Context) error {
	if r.store == nil {
		return nil
	}
	_, version, err := r.store.Get(ctx, pollRecord)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	// After a conflict, another standby's write has woken the leader.
	if _, err = r.store.Put(ctx, pollRecord, []byte(rand.Text()), version); errors.Is(err, journal.ErrConflict) {
		return nil
	}
	return err
}

// Lead has poke called for this replica's requests and for those of the others,
// until stop is called.
func (r *Relay) Lead(ctx context.Context, poke func()) (stop func()) {
	r.poke.Store(&poke)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	if r.store != nil {
		watching.Go(func() {
			// A watch also reports when it reconnects, which is no reason to poll.
			var seen string
			r.store.Watch(ctx, pollRecord, func() {
				if _, version, err := r.store.Get(ctx, pollRecord); err == nil && version != seen {
					seen = version
					poke()
				}
			})
		})
	}
	return func() {
		r.poke.Store(nil)
		cancel()
		watching.Wait()
	}
}

package agent

import (
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// stalled is how long transient errors last before status shows them as a block.
const stalled = 2 * resource.Patience

// unwatchedEvery is how often an App's components are counted.
const unwatchedEvery = 15 * time.Second

// remind sets the timer for what no event will announce.
func (a *Agent) remind(id api.UnitID, s *slot) {
	f := s.found
	if s.timer != nil {
		s.timer.Stop()
	}
	// hope is for how long it counts as about to clear by itself.
	var after, hope time.Duration
	switch {
	case f.err != nil:
		after, hope = resource.Backoff(s.waits+2, 30*time.Second), stalled
	case f.pruning.Underway || f.wait != nil && f.wait.Reason == "Terminating":
		after, hope = resource.Backoff(s.waits+2, 30*time.Second), f.timeout
	case f.wait != nil && f.wait.Reason == "Missing":
		after, hope = resource.Backoff(s.waits+2, 10*time.Second), resource.Patience
	case f.wait != nil:
		after = resource.Backoff(s.waits+4, 10*time.Second)
	case f.unwatched:
		after = unwatchedEvery
	case f.rejected != nil || f.healErr != nil:
		after = time.Minute
	}
	if s.waits++; after == 0 {
		s.waits = 0
	} else if s.waits == 1 {
		s.waitingSince = f.started
	}
	s.soon = after > 0 && time.Since(s.waitingSince) < hope
	if !f.again.IsZero() {
		if s.soon = true; after == 0 || time.Until(f.again) < after {
			after = max(time.Until(f.again), time.Millisecond)
		}
	}
	if after > 0 {
		s.timer = time.AfterFunc(after, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.look(id)
		})
	}
}

package kube

// This file shares reads among units that are planned at the same time. Without
// it a first sync would read every object, and every App's namespace, before
// writing it.

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	listLife = 10 * time.Second
	readLife = time.Second
)

// sharedSince returns the time after which a read of at most that age must have
// been made in order to be shared. It reports false if none may be.
func sharedSince(how resource.ObserveOptions, age time.Duration) (time.Time, bool) {
	if oldest := time.Now().Add(-age); how.SharedSince.Before(oldest) {
		return oldest, !how.SharedSince.IsZero()
	}
	return how.SharedSince, true
}

// unlabelledList names the objects of a kind that the kind's watch does not show.
type unlabelledList struct {
	lock *semaphore.Weighted
	// names is nil if the list that began then failed or was too long.
	names map[key]bool
	began time.Time
	// misses counts the questions that no list could answer, since firstMiss.
	misses    int
	firstMiss time.Time
}

// wasAbsent reports whether a recent list shows that there is no such object
// without the agent's label. It lists once the question has come up often enough.
func (w *watch) wasAbsent(ctx context.Context, k key, how resource.ObserveOptions) bool {
	since, allowed := sharedSince(how, listLife)
	l := &w.unlabelled
	if !allowed || l.lock.Acquire(ctx, 1) != nil {
		return false
	}
	defer l.lock.Release(1)
	if l.began.Before(since) {
		if l.firstMiss.Before(since) {
			l.firstMiss, l.misses = time.Now(), 0
		}
		l.misses++
		if l.misses < listFrom {
			return false
		}
		l.began = time.Now()
		l.names = w.cluster.names(ctx, w.of, object.AgentLabel+"!="+w.cluster.fleet.options.Agent)
	}
	return l.names != nil && !l.names[k]
}

// sharedReads holds, for readLife or until the agent writes one, what is known of
// objects that no watch follows.
type sharedReads struct {
	mu sync.Mutex
	// latest has, by object, the read of each user.
	latest map[objectKey]map[string]*sharedRead
}

type objectKey struct {
	group, kind string
	key
}

type sharedRead struct {
	lock *semaphore.Weighted
	live *snapshot
	// live is from a read that began, or from a create that ended, at these times.
	began, ensured time.Time
	// allowed is true once a dry run of creating it has passed.
	allowed bool
}

func (a address) objectKey() objectKey { return objectKey{a.gvk.Group, a.gvk.Kind, a.key} }

// lock returns the shared read of an object, which the caller must release.
func (r *sharedReads) lock(ctx context.Context, a address) (*sharedRead, error) {
	r.mu.Lock()
	k := a.objectKey()
	if r.latest[k] == nil {
		r.latest[k] = map[string]*sharedRead{}
		time.AfterFunc(readLife, func() { r.drop(a) })
	}
	if r.latest[k][a.as] == nil {
		r.latest[k][a.as] = &sharedRead{lock: semaphore.NewWeighted(1)}
	}
	found := r.latest[k][a.as]
	r.mu.Unlock()
	return found, found.lock.Acquire(ctx, 1)
}

func (r *sharedReads) drop(a address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.latest, a.objectKey())
}

// fetchShared is fetch that shares its answer where the options allow.
func (c *Cluster) fetchShared(ctx context.Context, a address, how resource.ObserveOptions) (*snapshot, error) {
	since, allowed := sharedSince(how, readLife)
	if !allowed {
		return c.fetch(ctx, a)
	}
	r, err := c.reads.lock(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.lock.Release(1)
	if r.began.Before(since) {
		began := time.Now()
		live, err := c.fetch(ctx, a)
		if err != nil {
			return nil, err
		}
		r.began, r.live = began, live
	}
	return r.live, nil
}

// ensure makes one request for all the units that ask for an object at once.
func (c *Cluster) ensure(ctx context.Context, a address, in resource.Intent) (*snapshot, error) {
	body, err := c.fresh(in)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	r, err := c.reads.lock(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.lock.Release(1)
	if r.live != nil && r.ensured.After(asked) {
		return r.live, nil
	}
	r.live, err = c.post(ctx, a, forReal, body)
	if isCode(err, http.StatusConflict) {
		if live, readErr := c.fetch(ctx, a); live != nil || readErr != nil {
			r.live, err = live, readErr
		}
	}
	r.began, r.ensured = time.Time{}, time.Now()
	return r.live, err
}

// checkEnsure likewise makes one dry run for all of them.
func (c *Cluster) checkEnsure(ctx context.Context, a address, body map[string]any) error {
	r, err := c.reads.lock(ctx, a)
	if err != nil {
		return err
	}
	defer r.lock.Release(1)
	if !r.allowed {
		if _, err := c.post(ctx, a, dryRun, body); err != nil && !isCode(err, http.StatusConflict) {
			return err
		}
		r.allowed = true
	}
	return nil
}

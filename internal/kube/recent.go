package kube

// This file shares reads among units that are planned at the same time. Without
// it a first sync would read every object, and every App's namespace, before
// writing it.

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	censusLife  = 10 * time.Second
	readingLife = time.Second
	// censusLimit is the most objects that a census takes in. Among more, asking
	// for each new object is the lighter load.
	censusLimit = "5000"
)

// sharedSince returns the time after which a read of at most that age must have
// been made in order to be shared. It reports false if none may be.
func sharedSince(how resource.ObserveOptions, age time.Duration) (time.Time, bool) {
	if oldest := time.Now().Add(-age); how.SharedSince.Before(oldest) {
		return oldest, !how.SharedSince.IsZero()
	}
	return how.SharedSince, true
}

// turn is a lock that a context can give up on.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }

// census names the objects of a kind that the kind's watch does not show.
type census struct {
	turn
	// others is nil if the list that began then failed or was too long.
	others map[key]bool
	began  time.Time
	// questions counts those that no list could answer, from counting on.
	questions int
	counting  time.Time
}

// wasAbsent reports whether a recent list shows that there is no such object
// without the agent's label. It lists once the question has come up often enough.
func (w *watch) wasAbsent(ctx context.Context, k key, how resource.ObserveOptions) bool {
	since, allowed := sharedSince(how, censusLife)
	c := &w.census
	if !allowed || c.take(ctx) != nil {
		return false
	}
	defer c.end()
	if c.began.Before(since) {
		if c.counting.Before(since) {
			c.counting, c.questions = time.Now(), 0
		}
		if c.questions++; c.questions < listFrom {
			return false
		}
		c.began = time.Now()
		c.others = w.unlabelled(ctx)
	}
	return c.others != nil && !c.others[k]
}

func (w *watch) unlabelled(ctx context.Context) map[key]bool {
	var list struct {
		Metadata metav1.ListMeta
		Items    []struct {
			Metadata struct{ Namespace, Name string }
		}
	}
	query := url.Values{"labelSelector": {object.AgentLabel + "!=" + w.cluster.fleet.options.Agent}, "limit": {censusLimit}}
	err := w.cluster.getJSON(ctx, request{path: w.api.path("", ""), query: query, accept: acceptMetadata}, &list)
	if err != nil || list.Metadata.Continue != "" {
		return nil
	}
	others := make(map[key]bool, len(list.Items))
	for _, item := range list.Items {
		others[key{item.Metadata.Namespace, item.Metadata.Name}] = true
	}
	return others
}

// readings holds, for readingLife or until the agent writes one, what is known of
// objects that no watch follows.
type readings struct {
	mu sync.Mutex
	// latest has, by object, the read of each user.
	latest map[readingKey]map[string]*reading
}

type readingKey struct {
	group, kind string
	key
}

type reading struct {
	turn
	live *snapshot
	// live is from a read that began, or from a create that ended, at these times.
	began, ensured time.Time
	// allowed is true once a dry run of creating it has passed.
	allowed bool
}

func (a address) readingKey() readingKey { return readingKey{a.gvk.Group, a.gvk.Kind, a.key} }

// of returns the reading of an object with its turn taken.
func (r *readings) of(ctx context.Context, a address) (*reading, error) {
	r.mu.Lock()
	k := a.readingKey()
	if r.latest[k] == nil {
		r.latest[k] = map[string]*reading{}
		time.AfterFunc(readingLife, func() { r.drop(a) })
	}
	if r.latest[k][a.as] == nil {
		r.latest[k][a.as] = &reading{turn: newTurn()}
	}
	found := r.latest[k][a.as]
	r.mu.Unlock()
	return found, found.take(ctx)
}

func (r *readings) drop(a address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.latest, a.readingKey())
}

// fetchRecent is fetch that shares its answer where the options allow.
func (c *Cluster) fetchRecent(ctx context.Context, a address, how resource.ObserveOptions) (*snapshot, error) {
	since, allowed := sharedSince(how, readingLife)
	if !allowed {
		return c.fetch(ctx, a)
	}
	r, err := c.readings.of(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.end()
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
	r, err := c.readings.of(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.end()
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
	r, err := c.readings.of(ctx, a)
	if err != nil {
		return err
	}
	defer r.end()
	if !r.allowed {
		if _, err := c.post(ctx, a, dryRun, body); err != nil && !isCode(err, http.StatusConflict) {
			return err
		}
		r.allowed = true
	}
	return nil
}

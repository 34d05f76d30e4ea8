package kube

// This file keeps each watch fed: listing, following and starting again.

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	pageSize = "500"
	// forbiddenPause is how often a kind that may not be watched is tried again.
	forbiddenPause = 30 * time.Second
)

// watchOf returns the watch of a kind, once its first attempt has an outcome.
func (c *Cluster) watchOf(ctx context.Context, api endpoint) *watch {
	c.mu.Lock()
	w, running := c.watches[api.gvk]
	if !running {
		w = &watch{
			cluster: c, api: api, census: census{turn: newTurn()}, restart: func() {},
			written: map[key]*snapshot{}, ended: map[key]*snapshot{}, asked: map[key]*resource.HealthRule{},
			awaited: map[key]chan struct{}{}, started: make(chan struct{}),
		}
		c.watches[api.gvk] = w
	}
	c.mu.Unlock()
	if !running {
		c.fleet.spawn(w.run)
	}
	w.await(ctx)
	return w
}

func (w *watch) await(ctx context.Context) {
	w.mu.Lock()
	started := w.started
	w.mu.Unlock()
	select {
	case <-started:
	case <-ctx.Done():
	case <-w.cluster.fleet.ctx.Done():
	}
}

func (c *Cluster) watching(match func(schema.GroupVersionKind) bool) []*watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.watches)), func(w *watch) bool { return !match(w.api.gvk) })
}

func (w *watch) run() {
	c := w.cluster
	for pause := minPause; c.fleet.ctx.Err() == nil; pause = min(2*pause, maxPause) {
		ctx, restart := context.WithCancel(c.fleet.ctx)
		w.mu.Lock()
		w.restart = restart
		started := w.started
		w.mu.Unlock()
		settle := func() {
			select {
			case <-started:
			default:
				close(started)
			}
		}
		began := time.Now()
		err := w.mirror(ctx, settle)
		w.mu.Lock()
		w.current = false
		w.signalAll()
		w.mu.Unlock()
		settle()

		switch {
		case isCode(err, http.StatusNotFound):
			w.retire()
			restart()
			return
		case isCode(err, http.StatusForbidden), isCode(err, http.StatusMethodNotAllowed):
			pause = forbiddenPause
		case time.Since(began) > maxPause:
			pause = minPause
		}
		c.fleet.options.Log.Debug().Err(err).Stringer("kind", w.api.gvk).Msg("watch ended; reading objects directly meanwhile")
		_ = resource.Sleep(ctx, pause) // what follows notices the end of ctx
		restart()
	}
}

// retire ends the watch of a kind, or a version, that is no longer served.
func (w *watch) retire() {
	c := w.cluster
	c.discovery.invalidate()
	c.mu.Lock()
	delete(c.watches, w.api.gvk)
	c.mu.Unlock()
	w.mu.Lock()
	keys := slices.Collect(maps.Keys(w.objects))
	w.retired = true
	select {
	case <-w.started:
	default:
		close(w.started)
	}
	w.mu.Unlock()
	w.notify(keys...)
}

// mirror lists, and then follows the changes for as long as it can.
func (w *watch) mirror(ctx context.Context, started func()) error {
	c := w.cluster
	selector := object.AgentLabel + "=" + c.fleet.options.Agent
	listed, version, err := c.list(ctx, w.api, "", "", url.Values{"labelSelector": {selector}})
	if err != nil {
		return err
	}
	changed := w.replace(listed, version)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn := c.connection()
	for doubts := conn.doubts.Load(); ; changed = nil {
		deadline := time.AfterFunc(requestTimeout, cancel)
		stream, err := conn.open(ctx, request{method: http.MethodGet, path: w.api.path("", ""), query: url.Values{
			"watch": {"true"}, "labelSelector": {selector}, "resourceVersion": {version},
		}})
		deadline.Stop()
		w.mu.Lock()
		w.current = err == nil
		w.signalAll()
		w.mu.Unlock()
		w.notify(changed...)
		if err != nil {
			return err
		}
		started()
		reached, err := w.follow(stream)
		// A server ends a stream that falls behind in a burst. Listing again just
		// then, and reading each object meanwhile, would add to the load.
		// A custom kind's stream also ends when its CRD changes, and may by then have
		// shown objects through the old schema, which only a list corrects.
		_, builtin := object.BuiltinScope(w.api.gvk.Group, w.api.gvk.Kind)
		if !builtin || !errors.Is(err, io.EOF) || reached == "" || conn.doubts.Load() != doubts {
			return err
		}
		version = reached
	}
}

// follow takes in a stream's events until it ends, and returns the version of the last.
func (w *watch) follow(stream io.ReadCloser) (version string, _ error) {
	defer stream.Close()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := events.Decode(&event); err != nil {
			return version, err
		}
		if event.Type == "ERROR" {
			return version, errors.New("the server ended the watch")
		}
		s, err := newSnapshot(event.Object, w.api.gvk)
		if err != nil {
			return version, err
		}
		if version = s.resourceVersion; w.record(s, event.Type == "DELETED") {
			if w.api.gvk.GroupKind() == crdKind {
				w.cluster.discovery.invalidate()
			}
			w.notify(s.key)
		}
	}
}

// recheck lists again, and names the objects that the list cannot vouch for.
func (w *watch) recheck(ctx context.Context) {
	w.await(ctx)
	w.mu.Lock()
	select {
	case <-w.started:
		if !w.retired {
			w.started = make(chan struct{})
			w.restart()
		}
	default:
	}
	maps.DeleteFunc(w.written, func(k key, s *snapshot) bool { return s == nil && w.objects[k] == nil })
	maps.DeleteFunc(w.ended, func(k key, _ *snapshot) bool { _, asked := w.asked[k]; return !asked })
	w.mu.Unlock()
	w.await(ctx)

	var unseen []key
	w.mu.Lock()
	for k := range w.asked {
		if s := w.objects[k]; s == nil || !w.current {
			unseen = append(unseen, k)
			delete(w.asked, k)
		} else if s.reconciler != (reconciler{}) {
			unseen = append(unseen, k)
		}
	}
	w.mu.Unlock()
	w.notify(unseen...)
}

func (c *Cluster) recheck(ctx context.Context) {
	c.discovery.invalidate()
	var kinds sync.WaitGroup
	for _, w := range c.watching(func(schema.GroupVersionKind) bool { return true }) {
		kinds.Go(func() { w.recheck(ctx) })
	}
	kinds.Wait()
}

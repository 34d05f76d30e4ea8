package kube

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

// watch mirrors the objects of one kind that carry the agent's label. After
// any fault it starts from a new list, so an outage is not replayed while answers are given.
type watch struct {
	cluster *Cluster
	api     endpoint
	census  census

	mu      sync.Mutex
	objects map[key]*snapshot
	squeezer
	// current is true while the stream is open. Otherwise objects is only what
	// the next list is compared with.
	current bool
	version string
	// written holds replies to writes that the stream has yet to show. A nil one
	// is a write whose outcome only a read can tell.
	written map[key]*snapshot
	// ended holds the last form of deleted Jobs, which says how they ended.
	ended map[key]*snapshot
	// asked holds the objects that were observed, with their health rules.
	asked map[key]*resource.HealthRule
	// awaited has a channel for each object that is waited for, which its next event closes.
	awaited map[key]chan struct{}
	// started is closed once the present attempt to list and watch has an outcome.
	started chan struct{}
	restart context.CancelFunc
	retired bool
}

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
		sleep(ctx, pause)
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
		if !errors.Is(err, io.EOF) || reached == "" || conn.doubts.Load() != doubts {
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

// replace takes a new list and returns what differs from the one before.
func (w *watch) replace(listed []*snapshot, version string) (changed []key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	objects := make(map[key]*snapshot, len(listed))
	for _, s := range listed {
		_, asked := w.asked[s.key]
		if w.differs(w.objects[s.key], s) && (w.objects != nil || asked) {
			changed = append(changed, s.key)
		}
		objects[s.key] = w.squeeze(s)
	}
	for k := range w.objects {
		if objects[k] == nil {
			changed = append(changed, k)
		}
	}
	for k, s := range w.written {
		if s != nil && reached(version, s.resourceVersion) {
			delete(w.written, k)
			if objects[k] == nil {
				changed = append(changed, k)
			}
		}
	}
	w.objects, w.version = objects, version
	return changed
}

// differs also dates s, which is not shared yet.
func (w *watch) differs(old, s *snapshot) bool {
	if old == nil {
		return true
	}
	if s.edited = old.edited; old.fingerprint != s.fingerprint {
		s.edited = time.Now().UTC().Truncate(time.Second)
	}
	rule := w.asked[s.key]
	return old.summary != s.summary || old.judge(rule) != s.judge(rule)
}

// record takes an event and reports whether it changes what is observed.
func (w *watch) record(s *snapshot, deleted bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.signal(s.key)
	w.version = s.resourceVersion
	if written := w.written[s.key]; written != nil && reached(s.resourceVersion, written.resourceVersion) {
		delete(w.written, s.key)
	}
	if deleted {
		delete(w.objects, s.key)
		if w.api.gvk.GroupKind() == jobKind {
			w.ended[s.key] = s
		}
		return true
	}
	differs := w.differs(w.objects[s.key], s)
	w.objects[s.key] = w.squeeze(s)
	return differs
}

func (w *watch) signal(k key) {
	if next := w.awaited[k]; next != nil {
		close(next)
		delete(w.awaited, k)
	}
}

func (w *watch) signalAll() {
	for k := range w.awaited {
		w.signal(k)
	}
}

// next returns a channel that is closed at an object's next event.
func (w *watch) next(k key) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited[k] == nil {
		w.awaited[k] = make(chan struct{})
	}
	return w.awaited[k]
}

func (w *watch) notify(keys ...key) {
	for _, k := range keys {
		w.cluster.fleet.notify(resource.ID{
			Provider: resource.Kubernetes, Scope: w.cluster.scope,
			Group: w.api.gvk.Group, Kind: w.api.gvk.Kind, Namespace: k.namespace, Name: k.name,
		})
	}
}

// get returns the object, or nil if the server has to be asked.
func (w *watch) get(k key) *snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.known(k)
}

func (w *watch) known(k key) *snapshot {
	if !w.current {
		return nil
	}
	if s, ok := w.written[k]; ok {
		return s
	}
	return w.objects[k]
}

// ask is get for an object that is to be followed from now on. unheard is true if
// it does not exist with the agent's label, and was never asked for or written.
func (w *watch) ask(k key, rule *resource.HealthRule) (live *snapshot, unheard bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, asked := w.asked[k]
	_, written := w.written[k]
	w.asked[k] = rule
	live = w.known(k)
	return live, w.current && live == nil && !asked && !written
}

func (w *watch) lastForm(k key) *snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended[k]
}

// wrote records the outcome of a write, which is nil if it is not known or the
// watch will not show it.
func (w *watch) wrote(k key, s *snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s != nil && reached(w.version, s.resourceVersion):
		delete(w.written, k)
	case s != nil && reached(s.resourceVersion, "0"):
		w.written[k] = s
	default:
		w.written[k] = nil
	}
}

// confirm trusts the mirror again once a read has agreed with it.
func (w *watch) confirm(read *snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.objects[read.key]; s != nil && s.resourceVersion == read.resourceVersion && w.written[read.key] == nil {
		delete(w.written, read.key)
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

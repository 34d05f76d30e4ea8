package kube

import (
	"context"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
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

package gitdb

import "sync"

// Recent remembers recently used values within a budget of bytes. It keeps two
// generations and drops the older one whole, which needs no list.
type Recent[K comparable, V any] struct {
	mu         sync.Mutex
	half, used int
	young, old map[K]costed[V]
}

type costed[V any] struct {
	value V
	cost  int
}

// NewRecent returns an empty Recent.
func NewRecent[K comparable, V any](budget int) *Recent[K, V] {
	return &Recent[K, V]{half: budget / 2, young: map[K]costed[V]{}}
}

// Get returns the value for key, if it is remembered.
func (r *Recent[K, V]) Get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, ok := r.young[key]
	if !ok {
		if c, ok = r.old[key]; ok {
			r.put(key, c)
		}
	}
	return c.value, ok
}

// Put remembers a value of about size bytes, unless it is too large.
func (r *Recent[K, V]) Put(key K, value V, size int) {
	const overhead = 128
	r.mu.Lock()
	defer r.mu.Unlock()
	if size+overhead <= r.half {
		r.put(key, costed[V]{value, size + overhead})
	}
}

// Clear forgets everything.
func (r *Recent[K, V]) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.young, r.old, r.used = map[K]costed[V]{}, nil, 0
}

func (r *Recent[K, V]) put(key K, c costed[V]) {
	if r.used+c.cost > r.half {
		r.young, r.old, r.used = map[K]costed[V]{}, r.young, 0
	}
	r.young[key] = c
	r.used += c.cost
}

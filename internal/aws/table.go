package aws

import "sync"

// A table is a map that is safe for concurrent use.
type table[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
}

func (t *table[K, V]) with(use func(map[K]V)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	use(t.entries)
}

func (t *table[K, V]) get(key K) (value V, ok bool) {
	t.with(func(m map[K]V) { value, ok = m[key] })
	return value, ok
}

// first returns the key's value, after storing this one if it has none.
func (t *table[K, V]) first(key K, value V) V {
	t.with(func(m map[K]V) {
		if earlier, ok := m[key]; ok {
			value = earlier
		}
		m[key] = value
	})
	return value
}

func (t *table[K, V]) set(key K, value V) { t.with(func(m map[K]V) { m[key] = value }) }
func (t *table[K, V]) delete(key K)       { t.with(func(m map[K]V) { delete(m, key) }) }

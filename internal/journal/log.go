package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// ErrFenced means that the state is no longer this process's to write.
var ErrFenced = errors.New("the state was taken over by another agent, or deleted")

const (
	// maxTail is small because the tail is sent again with every write.
	maxTail = 16 << 10
	// maxSegments bounds the reads at a start.
	maxSegments = 64
	// A write that served a crowd is followed by a pause, so that the next serves
	// a larger one. A unit that is alone, or nearly, never waits.
	crowd          = 3
	pausePerCaller = 40 * time.Millisecond
	maxPause       = 400 * time.Millisecond
)

// log writes batches to a store. Whoever holds turn owns the other fields.
type log struct {
	store Store
	turn  chan struct{}
	// callers counts those that have arrived since the last write began.
	callers atomic.Int64

	// resume is when the pause after that write ends.
	resume  time.Time
	head    head
	version string
	// durable is the journal's seq that the head holds.
	durable uint64
	// stored has the keys of the resources in the segments.
	stored map[string]bool
	// lastValid is the journal's, as the segments have it.
	lastValid map[string]json.RawMessage
	// base is the size of the first segment, and growth that of the others.
	base, growth int
	chunks       int
	fenced       bool
}

// Sync returns once every change made so far is stored. Callers that arrive
// during a write share the next one.
func (j *Journal) Sync(ctx context.Context) error {
	l := j.log
	if l == nil {
		return errors.New("the state was opened for reading only")
	}
	j.mu.RLock()
	want := j.seq
	j.mu.RUnlock()
	l.callers.Add(1)
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if l.fenced {
		return ErrFenced
	}
	if l.durable >= want {
		return nil
	}
	if err := resource.Sleep(ctx, time.Until(l.resume)); err != nil {
		return err
	}
	callers := l.callers.Swap(0)
	if err := j.flush(ctx); err != nil {
		return fmt.Errorf("writing the state: %w", err)
	}
	l.resume = time.Now().Add(min(time.Duration(callers-crowd)*pausePerCaller, maxPause))
	return nil
}

func (j *Journal) flush(ctx context.Context) error {
	l := j.log
	compact := len(l.head.Segments) >= maxSegments || l.growth > 2*l.base+MaxRecord
	e := encoder{batch{Units: map[api.UnitID]*storedUnit{}, Resources: map[string]*resource.Resource{}}, l.stored}
	next := l.head

	j.mu.RLock()
	seq, units := j.seq, map[api.UnitID]*Unit{}
	e.Meta = j.meta
	lastValid, storedValid := j.lastValid, l.lastValid
	if compact {
		storedValid = nil
		maps.Copy(units, j.units)
		e.stored, next.Segments = map[string]bool{}, nil
	} else {
		for id := range j.changed {
			units[id] = j.units[id]
		}
	}
	j.mu.RUnlock()

	e.LastValid = difference(storedValid, lastValid)
	for id, u := range units {
		e.Units[id] = e.unit(u)
	}
	packed, err := pack(&e.batch)
	if err != nil {
		return err
	}
	next.Tail = packed
	segment := compact || len(packed) > maxTail
	if segment {
		names, err := l.putChunks(ctx, packed)
		if err != nil {
			return err
		}
		next.Segments = append(slices.Clip(next.Segments), names)
		if next.Tail, err = pack(&batch{Meta: e.Meta}); err != nil {
			return err
		}
	}
	before := slices.Concat(l.head.Segments...)
	if err := l.putHead(ctx, next); err != nil {
		return err
	}
	l.durable = seq
	if !segment {
		return nil
	}

	for key := range e.Resources {
		e.stored[key] = true
	}
	l.stored, l.lastValid = e.stored, lastValid
	l.count(len(next.Segments)-1, len(packed))
	j.mu.Lock()
	maps.DeleteFunc(j.changed, func(_ api.UnitID, at uint64) bool { return at <= seq })
	j.mu.Unlock()
	l.sweep(ctx, before)
	return nil
}

// count notes the size of the segment at a place in the head.
func (l *log) count(place, size int) {
	if place == 0 {
		l.base, l.growth = size, 0
	} else {
		l.growth += size
	}
}

func (l *log) putChunks(ctx context.Context, packed []byte) ([]string, error) {
	var names []string
	for data := range slices.Chunk(packed, MaxRecord) {
		l.chunks++
		name := fmt.Sprintf("%s%d-%s-%d", chunkPrefix, l.head.Epoch, l.head.Writer, l.chunks)
		_, err := resource.Retry(ctx, func() (string, error) { return l.store.Put(ctx, name, data, "") })
		// No one else uses the name, so a conflict is a write whose reply was lost.
		if err != nil && !errors.Is(err, ErrConflict) {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func (l *log) putHead(ctx context.Context, next head) error {
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	for {
		version, err := resource.Retry(ctx, func() (string, error) { return l.store.Put(ctx, headRecord, data, l.version) })
		if err == nil {
			l.head, l.version = next, version
			return nil
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
		// The head is still ours if the change was our own, with its reply lost.
		current, version, err := l.get(ctx, headRecord)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if h, err := parseHead(current); err != nil || h.Epoch != next.Epoch || h.Writer != next.Writer {
			l.fenced = true
			return ErrFenced
		}
		l.version = version
		if string(current) == string(data) {
			l.head = next
			return nil
		}
	}
}

// sweep deletes those of the chunks that the head does not name. One that
// stays wastes only space, and the next start tries again.
func (l *log) sweep(ctx context.Context, chunks []string) {
	live := slices.Concat(l.head.Segments...)
	for _, name := range chunks {
		if !slices.Contains(live, name) && l.store.Delete(ctx, name) != nil {
			return
		}
	}
}

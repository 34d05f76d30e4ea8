package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	headRecord  = "head"
	chunkPrefix = "chunk-"
)

// Read returns the state as it is now, for planning. It writes nothing, and
// changes to it stay in memory.
func Read(ctx context.Context, store Store) (*Journal, error) {
	j, _, err := load(ctx, store)
	return j, err
}

// Open takes the state over for the holder of the lease with that epoch. From
// then on, a journal that was opened earlier cannot write. held, if not nil,
// says whether the lease is still held.
func Open(ctx context.Context, store Store, epoch int64, held func() bool) (*Journal, error) {
	for {
		// Listed before the takeover, so that none of these can be a later leader's.
		chunks, err := resource.Retry(ctx, func() ([]string, error) { return store.List(ctx, chunkPrefix) })
		if err != nil {
			return nil, fmt.Errorf("reading the state: %w", err)
		}
		j, l, err := load(ctx, store)
		if err != nil {
			return nil, err
		}
		if held != nil && !held() {
			return nil, ErrFenced
		}
		// A lease that was deleted starts counting again; the state's epoch never does.
		l.head.Epoch, l.head.Writer = max(epoch, l.head.Epoch+1), strings.ToLower(rand.Text()[:10])
		j.log = l
		j.seq++
		if err := j.Sync(ctx); errors.Is(err, ErrFenced) {
			continue // the old leader's last write came between the read and the takeover
		} else if err != nil {
			return nil, err
		}
		l.sweep(ctx, chunks)
		return j, nil
	}
}

// Copy moves the state into a store that has none, and leaves the source as it is.
func Copy(ctx context.Context, from, to Store) error {
	j, source, err := load(ctx, from)
	if err != nil {
		return err
	}
	if source.version == "" {
		return errors.New("there is no state to move")
	}
	existing, target, err := load(ctx, to)
	if err != nil {
		return err
	}
	if len(existing.units) > 0 {
		return fmt.Errorf("the destination already has state for %d units", len(existing.units))
	}
	target.head.Epoch, target.head.Writer = max(source.head.Epoch, target.head.Epoch)+1, source.head.Writer
	for id := range j.units {
		j.changed[id] = 1
	}
	j.log, j.seq = target, 1
	return j.Sync(ctx)
}

func load(ctx context.Context, store Store) (*Journal, *log, error) {
	var failed string
	for {
		l := &log{store: store, turn: make(chan struct{}, 1), stored: map[string]bool{}, head: head{Format: Format}}
		j, err := l.read(ctx)
		// A leader may have compacted the chunks away while they were read.
		if errors.Is(err, ErrNotFound) && l.version != failed {
			failed = l.version
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading the state: %w", err)
		}
		return j, l, nil
	}
}

func (l *log) get(ctx context.Context, name string) (data []byte, version string, err error) {
	data, err = resource.Retry(ctx, func() ([]byte, error) {
		data, version, err = l.store.Get(ctx, name)
		return data, err
	})
	return data, version, err
}

func (l *log) read(ctx context.Context) (*Journal, error) {
	j := newJournal()
	data, version, err := l.get(ctx, headRecord)
	if errors.Is(err, ErrNotFound) {
		j.meta.Key = make([]byte, 32)
		rand.Read(j.meta.Key)
		return j, nil
	}
	if err != nil {
		return nil, err
	}
	l.version = version
	if l.head, err = parseHead(data); err != nil {
		return nil, err
	}

	all := batch{Units: map[api.UnitID]*storedUnit{}, Resources: map[string]*resource.Resource{}, LastValid: map[string]json.RawMessage{}}
	for i, chunks := range l.head.Segments {
		var packed []byte
		for _, name := range chunks {
			data, _, err := l.get(ctx, name)
			if errors.Is(err, ErrNotFound) {
				return nil, damaged(name, err)
			} else if err != nil {
				return nil, err
			}
			packed = append(packed, data...)
		}
		if _, err := all.add(packed); err != nil {
			return nil, damaged(strings.Join(chunks, ", "), err)
		}
		l.count(i, len(packed))
	}
	for key := range all.Resources {
		l.stored[key] = true
	}
	l.lastValid = maps.Clone(all.LastValid)
	tail, err := all.add(l.head.Tail)
	if err != nil {
		return nil, damaged(headRecord, err)
	}
	for id := range tail.Units {
		j.changed[id] = 0
	}

	j.meta, j.lastValid = all.Meta, all.LastValid
	if len(j.meta.Key) == 0 {
		return nil, damaged(headRecord, errors.New("it has no key"))
	}
	d := decoder{resources: all.Resources}
	for _, id := range slices.Sorted(maps.Keys(all.Units)) {
		if s := all.Units[id]; s != nil {
			j.put(id, d.unit(id, s))
		}
		if d.err != nil {
			return nil, damaged(string(id), d.err)
		}
	}
	return j, nil
}

func parseHead(data []byte) (head, error) {
	// The format is read by itself, since a newer head may not fit this type.
	var v struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &v); err != nil || v.Format < 1 {
		return head{}, damaged(headRecord, errors.New("it names no format"))
	}
	if v.Format > Format {
		return head{}, fmt.Errorf("it has format %d and this windlass reads up to %d; run the release that wrote it, or a later one", v.Format, Format)
	}
	var h head
	if err := json.Unmarshal(data, &h); err != nil {
		return head{}, damaged(headRecord, err)
	}
	return h, nil
}

func (b *batch) add(packed []byte) (batch, error) {
	var next batch
	if err := unpack(packed, &next); err != nil {
		return batch{}, err
	}
	b.Meta = next.Meta
	maps.Copy(b.Units, next.Units)
	maps.Copy(b.Resources, next.Resources)
	maps.Copy(b.LastValid, next.LastValid)
	maps.DeleteFunc(b.LastValid, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return next, nil
}

func damaged(where string, err error) error {
	return fmt.Errorf("%s is damaged (%w); restore the state from a backup, or delete its head record to adopt everything again", where, err)
}

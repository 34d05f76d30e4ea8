// Package store keeps git objects on disk, with go-git's pack reader, indexes and
// file storage. It adds what those lack: locks, a check of each object against
// its id, and packs that come and go while the store is open.
package store

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// ErrMissing means that there is no such object.
var ErrMissing = errors.New("it is missing")

// Object is a commit, tree, blob or tag. It is shared and must not change.
type Object = plumbing.EncodedObject

// NewObject returns an object in memory.
func NewObject(kind plumbing.ObjectType, data []byte) Object {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	_, _ = o.Write(data) // Writes to memory cannot fail.
	return o
}

// Content returns a copy of an object's data.
func Content(o Object) ([]byte, error) {
	r, err := o.Reader()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, o.Size())
	_, err = io.ReadFull(r, data)
	return data, err
}

// Store is an objects folder, safe for concurrent use.
type Store struct {
	dir    string
	recent cache.Object
	loose  []billy.Filesystem // the repository of each folder, or none in a cache

	writing sync.Mutex   // orders changes to the set of packs
	scanned []string     // dir and the folders that it borrows from, until Close
	mu      sync.RWMutex // write-locked only to swap packs
	packs   []*pack
	epoch   int
}

func open(dirs ...string) *Store {
	s := &Store{dir: dirs[0], scanned: dirs, recent: cache.NewObjectLRU(6 * cache.MiByte)}
	s.scan()
	return s
}

// scan opens the packs that another writer has added, and then drops those that
// they replace. Packs that were only deleted stay readable through their open files.
func (s *Store) scan() {
	s.writing.Lock()
	defer s.writing.Unlock()
	var packs []*pack
	kept, found := 0, false
	for _, dir := range s.scanned {
		entries, _ := os.ReadDir(filepath.Join(dir, "pack"))
		for _, e := range entries {
			base, ok := strings.CutSuffix(filepath.Join(dir, "pack", e.Name()), ".idx")
			if !ok {
				continue
			}
			if i := slices.IndexFunc(s.packs, func(p *pack) bool { return p.base == base }); i >= 0 {
				packs, kept = append(packs, s.packs[i]), kept+1
			} else if p, err := openPack(base, s.recent); err == nil { // The objects of a damaged pack are missing.
				packs, found = append(packs, p), true
			}
		}
	}
	if found {
		s.swap(packs, kept < len(s.packs))
	}
}

// swap installs packs and closes the others. The caller holds s.writing.
func (s *Store) swap(packs []*pack, newEpoch bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		if !slices.Contains(packs, p) {
			_ = p.file.Close()
		}
	}
	s.packs = packs
	if newEpoch {
		s.epoch++
	}
}

// Epoch counts the times that objects may have been dropped.
func (s *Store) Epoch() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.epoch
}

// Forget drops what was kept in memory for speed.
func (s *Store) Forget() { s.recent.Clear() }

// Close releases the open files.
func (s *Store) Close() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.swap(nil, false)
	s.scanned = nil
}

// Has reports whether an object is stored, without checking its content.
func (s *Store) Has(id plumbing.Hash) bool {
	return s.locate(id, func(*pack) error { return nil }, func(Object) error { return nil }) == nil
}

// Size returns an object's length without reading it.
func (s *Store) Size(id plumbing.Hash) (size int64, err error) {
	err = s.locate(id,
		func(p *pack) (err error) { size, err = p.objectSize(id); return err },
		func(o Object) error { size = o.Size(); return nil })
	return size, err
}

// Get reads an object into memory.
func (s *Store) Get(id plumbing.Hash) (object Object, err error) {
	err = s.locate(id,
		func(p *pack) (err error) { object, err = p.object(id); return err },
		func(o Object) error {
			data, err := Content(o)
			object = NewObject(o.Type(), data)
			return err
		})
	if err == nil && object.Hash() != id {
		return nil, fmt.Errorf("object %s does not match its id", id)
	}
	return object, err
}

func (s *Store) locate(id plumbing.Hash, packed func(*pack) error, loose func(Object) error) error {
	err := s.inPacks(id, packed)
	if errors.Is(err, ErrMissing) {
		err = s.inLoose(id, loose)
	}
	if errors.Is(err, ErrMissing) {
		s.scan()
		err = s.inPacks(id, packed)
	}
	if err != nil {
		return fmt.Errorf("object %s: %w", id, err)
	}
	return nil
}

func (s *Store) inPacks(id plumbing.Hash, use func(*pack) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, p := range s.packs {
		if ok, _ := p.index.Contains(id); ok {
			return use(p)
		}
	}
	return ErrMissing
}

// storage is made for each use, because it is not safe for concurrent ones.
func (s *Store) storage(files billy.Filesystem) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(files, s.recent, filesystem.Options{LargeObjectThreshold: 1 << 20})
}

func (s *Store) inLoose(id plumbing.Hash, use func(Object) error) error {
	for _, files := range s.loose {
		if o, err := s.storage(files).EncodedObject(plumbing.AnyObject, id); err == nil {
			return use(o)
		} else if !errors.Is(err, plumbing.ErrObjectNotFound) {
			return err
		}
	}
	return ErrMissing
}

// WithPrefix returns the ids that start with four or more hexadecimal digits.
func (s *Store) WithPrefix(prefix string) (ids []plumbing.Hash) {
	start, err := hex.DecodeString(prefix[:min(4, len(prefix))])
	if err != nil || len(start) < 2 {
		return nil
	}
	for _, files := range s.loose {
		more, _ := s.storage(files).HashesWithPrefix(start)
		ids = append(ids, more...)
	}
	s.scan()
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, p := range s.packs {
		_ = p.index.each(func(e *idxfile.Entry) { // A damaged entry is a missing one.
			if e.Hash[0] == start[0] {
				ids = append(ids, e.Hash)
			}
		})
	}
	return slices.DeleteFunc(ids, func(id plumbing.Hash) bool { return !strings.HasPrefix(id.String(), prefix) })
}

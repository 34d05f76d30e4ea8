// Package gitdb stores and reads git objects on disk.
//
// It stands in for go-git's own storage, which is not safe for concurrent use
// and holds every pack's index in memory. Here indexes are searched in place,
// so memory does not grow with history, and each object is checked against its
// id as it is read.
package gitdb

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
)

// ErrMissing means that there is no such object.
var ErrMissing = errors.New("is missing")

// Object is a commit, tree, blob or tag. Data is shared and must not change.
type Object struct {
	Type plumbing.ObjectType
	Data []byte
}

// ID computes the object's id.
func (o Object) ID() (id plumbing.Hash) {
	h := sha1.New()
	fmt.Fprintf(h, "%s %d\x00", o.Type, len(o.Data))
	h.Write(o.Data)
	h.Sum(id[:0])
	return id
}

// Encoded returns the object as go-git's decoders want it.
func (o Object) Encoded() plumbing.EncodedObject {
	m := &plumbing.MemoryObject{}
	m.SetType(o.Type)
	_, _ = m.Write(o.Data) // Writes to memory cannot fail.
	return m
}

// DB is an objects folder, safe for concurrent use.
type DB struct {
	dirs    []string // the objects folder, then those that it borrows from
	foreign bool     // git writes here too, so packs come and go
	bases   *Recent[location, Object]

	writing sync.Mutex   // orders changes to the set of packs
	mu      sync.RWMutex // write-locked only to swap packs
	packs   []*pack
	epoch   int
}

func open(dirs []string, foreign bool) *DB {
	db := &DB{dirs: dirs, foreign: foreign, bases: NewRecent[location, Object](12 << 20)}
	db.scan()
	return db
}

// scan opens new packs and drops those that are gone. It skips a pack that it
// cannot open, whose objects are then missing.
func (db *DB) scan() {
	db.writing.Lock()
	defer db.writing.Unlock()
	var packs []*pack
	for _, dir := range db.dirs {
		entries, _ := os.ReadDir(filepath.Join(dir, "pack"))
		for _, e := range entries {
			base, ok := strings.CutSuffix(filepath.Join(dir, "pack", e.Name()), ".idx")
			if !ok {
				continue
			}
			if i := slices.IndexFunc(db.packs, func(p *pack) bool { return p.base == base }); i >= 0 {
				packs = append(packs, db.packs[i])
			} else if p, err := openPack(base); err == nil {
				packs = append(packs, p)
			}
		}
	}
	db.swap(packs)
}

// swap installs packs and closes the others. The caller holds db.writing.
func (db *DB) swap(packs []*pack) {
	db.mu.Lock()
	old := db.packs
	db.packs = packs
	db.mu.Unlock()
	for _, p := range old {
		if !slices.Contains(packs, p) {
			p.close()
		}
	}
}

// Forget drops the objects that were kept in memory for speed.
func (db *DB) Forget() { db.bases.Clear() }

// Close releases the open files.
func (db *DB) Close() {
	db.writing.Lock()
	defer db.writing.Unlock()
	db.swap(nil)
}

// Has reports whether an object is stored, without checking its content.
func (db *DB) Has(id plumbing.Hash) bool {
	return db.locate(id,
		func(location) error { return nil },
		func(plumbing.ObjectType, int64, io.Reader) error { return nil }) == nil
}

// Size returns an object's length without reading it.
func (db *DB) Size(id plumbing.Hash) (size int64, err error) {
	err = db.locate(id,
		func(at location) (err error) { size, err = at.objectSize(); return err },
		func(_ plumbing.ObjectType, n int64, _ io.Reader) error { size = n; return nil })
	return size, err
}

// Get reads an object.
func (db *DB) Get(id plumbing.Hash) (o Object, err error) {
	err = db.locate(id,
		func(at location) (err error) { o, err = at.object(db.bases, 0); return err },
		func(kind plumbing.ObjectType, size int64, r io.Reader) (err error) {
			o.Type = kind
			o.Data, err = readSized(r, size)
			return err
		})
	if err == nil && o.ID() != id {
		return Object{}, fmt.Errorf("object %s does not match its id", id)
	}
	return o, err
}

type looseReader func(kind plumbing.ObjectType, size int64, content io.Reader) error

func (db *DB) locate(id plumbing.Hash, packed func(location) error, loose looseReader) error {
	err := db.inPacks(id, packed)
	if db.foreign && errors.Is(err, ErrMissing) {
		if err = db.inLoose(id, loose); errors.Is(err, ErrMissing) {
			db.scan()
			err = db.inPacks(id, packed)
		}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrMissing):
		return fmt.Errorf("object %s %w", id, ErrMissing)
	}
	// Only the text, so that no file error can pass for an absent file.
	return fmt.Errorf("object %s is unreadable: %s", id, err.Error())
}

func (db *DB) inPacks(id plumbing.Hash, use func(location) error) error {
	db.mu.RLock()
	defer db.mu.RUnlock()
	failure := ErrMissing
	for _, p := range db.packs {
		if at, err := p.find(id); err == nil {
			return use(at)
		} else if !errors.Is(err, ErrMissing) {
			failure = err
		}
	}
	return failure
}

func loosePath(dir string, id plumbing.Hash) string {
	name := id.String()
	return filepath.Join(dir, name[:2], name[2:])
}

func (db *DB) inLoose(id plumbing.Hash, use looseReader) error {
	for _, dir := range db.dirs {
		if err := readLoose(loosePath(dir, id), use); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return ErrMissing
}

func readLoose(name string, use looseReader) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	r, err := objfile.NewReader(bufio.NewReader(f))
	if err != nil {
		return err
	}
	defer r.Close()
	kind, size, err := r.Header()
	if err != nil {
		return err
	}
	return use(kind, size, r)
}

// readSized does not trust size for its allocation: the header may be damaged.
func readSized(r io.Reader, size int64) ([]byte, error) {
	if size >= 0 && size <= 1<<20 {
		data := make([]byte, size)
		_, err := io.ReadFull(r, data)
		return data, err
	}
	var b bytes.Buffer
	_, err := io.CopyN(&b, r, size)
	return b.Bytes(), err
}

// WithPrefix returns the ids that start with four or more hexadecimal digits.
func (db *DB) WithPrefix(prefix string) []plumbing.Hash {
	first, err := hex.DecodeString(prefix[:min(2, len(prefix))])
	if err != nil || len(prefix) < 4 {
		return nil
	}
	var ids []plumbing.Hash
	consider := func(id plumbing.Hash) {
		if strings.HasPrefix(id.String(), prefix) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if db.foreign {
		db.scan()
		for _, dir := range db.dirs {
			entries, _ := os.ReadDir(filepath.Join(dir, prefix[:2]))
			for _, e := range entries {
				consider(plumbing.NewHash(prefix[:2] + e.Name()))
			}
		}
	}
	db.mu.RLock()
	defer db.mu.RUnlock()
	for _, p := range db.packs {
		for i, end := p.bucket(first[0]); i < end; i++ {
			if id, err := p.id(i); err == nil {
				consider(id)
			}
		}
	}
	return ids
}

package store

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func blobs(texts ...string) (objects []Object, download func(io.Writer) error) {
	byID := map[plumbing.Hash]Object{}
	for i, text := range texts {
		objects = append(objects, NewObject(plumbing.BlobObject, []byte(text)))
		byID[objects[i].Hash()] = objects[i]
	}
	return objects, func(w io.Writer) error {
		data, err := Pack(byID)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
}

func content(o Object) string {
	if o == nil {
		return ""
	}
	data, _ := Content(o)
	return string(data)
}

func openCache(t testing.TB, dir string) *Store {
	db, err := OpenCache(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func TestPackFromBeforeARebuildIsRefused(t *testing.T) {
	db := openCache(t, t.TempDir())
	objects, download := blobs("late")
	epoch := db.Epoch()
	if err := db.Replace(nil); err != nil {
		t.Fatal(err)
	}
	if err := db.Add(epoch, download); !errors.Is(err, ErrReplaced) || db.Has(objects[0].Hash()) {
		t.Errorf("got %v", err)
	}
}

func TestJoinedPacksMayOverlap(t *testing.T) {
	db := openCache(t, t.TempDir())
	var all []Object
	for i := range 60 {
		objects, download := blobs("shared", string(rune('A'+i)))
		all = append(all, objects...)
		if err := db.Add(0, download); err != nil {
			t.Fatal(err)
		}
	}
	if len(db.packs) > tidyPacks {
		t.Errorf("%d packs", len(db.packs))
	}
	for _, want := range all {
		if got, err := db.Get(want.Hash()); err != nil || content(got) != content(want) {
			t.Errorf("got %q, %v; want %q", content(got), err, content(want))
		}
	}
}

func FuzzDamageNeverReadsAsContent(f *testing.F) {
	f.Add(true, uint16(12), []byte{0xe5, 0})
	f.Add(false, uint16(1080), []byte{0xff})
	objects, download := blobs("one", "two")
	f.Fuzz(func(t *testing.T, inPack bool, at uint16, damage []byte) {
		dir := t.TempDir()
		db := openCache(t, dir)
		if err := db.Add(0, download); err != nil {
			t.Fatal(err)
		}
		name := db.packs[0].base + map[bool]string{true: ".pack", false: ".idx"}[inPack]
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		copy(data[int(at)%len(data):], damage)
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		db = openCache(t, dir)
		for _, want := range objects {
			_, _ = db.Size(want.Hash())
			if got, err := db.Get(want.Hash()); err == nil && content(got) != content(want) {
				t.Errorf("read %q for %q", content(got), content(want))
			}
		}
	})
}

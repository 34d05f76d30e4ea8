package fetch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
)

// Cache is a disposable folder that several processes may share. Each file starts
// with its digest, so that a damaged one counts as absent.
type Cache string

func (c Cache) path(key string) string { return filepath.Join(string(c), resource.Sum(key)) }

// touch marks a key as used now, and reports whether the cache has it.
func (c Cache) touch(key string) bool {
	return !errors.Is(os.Chtimes(c.path(key), time.Time{}, time.Now()), os.ErrNotExist)
}

// Read returns what was written under a key.
func (c Cache) Read(key string) ([]byte, bool) {
	data, err := os.ReadFile(c.path(key))
	n := len(digest(nil))
	if err != nil || len(data) < n || string(data[:n]) != digest(data[n:]) {
		return nil, false
	}
	c.touch(key)
	return data[n:], true
}

// Write stores data so that readers see all of it or none.
func (c Cache) Write(key string, data []byte) error {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(string(c), "new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(append([]byte(digest(data)), data...))
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), c.path(key))
}

// Prune removes what has not been used for that long. What it cannot remove only takes up space.
func (c Cache) Prune(unused time.Duration) {
	entries, _ := os.ReadDir(string(c))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > unused {
			_ = os.RemoveAll(filepath.Join(string(c), e.Name()))
		}
	}
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

package source

import "github.com/go-git/go-git/v5/plumbing"

// What is kept of an object.
const (
	itsListing = iota
	itsSize
	itsNode
)

// decoded lets a value into go-git's cache, which calls only these two methods of an object.
type decoded struct {
	plumbing.EncodedObject
	key   plumbing.Hash
	bytes int
	value any
}

func (d *decoded) Hash() plumbing.Hash { return d.key }
func (d *decoded) Size() int64         { return int64(d.bytes) }

// recall returns what is kept of an object. read makes it if need be, and estimates its bytes.
func recall[V any](o *Objects, id plumbing.Hash, what byte, read func() (V, int, error)) (V, error) {
	id[0] ^= what
	if d, ok := o.recent.Get(id); ok {
		if value, ok := d.(*decoded).value.(V); ok {
			return value, nil
		}
	}
	const overhead = 200
	value, bytes, err := read()
	if err == nil {
		o.recent.Put(&decoded{key: id, bytes: bytes + overhead, value: value})
	}
	return value, err
}

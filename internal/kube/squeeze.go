package kube

import (
	"bytes"

	"github.com/klauspost/compress/s2"
)

// squeezer keeps a watch's objects small. Those of one kind share most of their
// text, above all in managedFields, so each is compressed against the first.
type squeezer struct{ dict *s2.Dict }

// squeeze returns a copy of s that is to be kept for long.
func (q *squeezer) squeeze(s *snapshot) *snapshot {
	if q.dict == nil {
		if q.dict = s2.MakeDict(s.body, nil); q.dict == nil {
			return s
		}
	}
	small := *s
	small.body, small.dict = bytes.Clone(q.dict.Encode(nil, s.body)), q.dict
	return &small
}

// json returns the object, which the caller must not change.
func (s *snapshot) json() []byte {
	if s.dict == nil {
		return s.body
	}
	body, _ := s.dict.Decode(nil, s.body) // squeeze encoded it
	return body
}

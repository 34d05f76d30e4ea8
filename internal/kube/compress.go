package kube

import (
	"bytes"

	"github.com/klauspost/compress/s2"
)

// compressor keeps a watch's objects small. Those of one kind share most of their
// text, above all in managedFields, so each is compressed against the first.
type compressor struct{ dict *s2.Dict }

// compress returns a copy of s that is to be kept for long.
func (c *compressor) compress(s *snapshot) *snapshot {
	if c.dict == nil {
		c.dict = s2.MakeDict(s.body, nil)
	}
	if c.dict == nil {
		return s
	}
	small := *s
	small.body, small.dict = bytes.Clone(c.dict.Encode(nil, s.body)), c.dict
	return &small
}

// json returns the object, which the caller must not change.
func (s *snapshot) json() []byte {
	if s.dict == nil {
		return s.body
	}
	body, _ := s.dict.Decode(nil, s.body) // compress encoded it
	return body
}

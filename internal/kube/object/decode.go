package object

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

var errNotAnObject = errors.New("not a Kubernetes object: expected a map with apiVersion, kind and metadata")

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Decode reads a body with the number types that unstructured objects use. Every
// reply and watch event passes through it, so it reads tokens in one pass.
func Decode(body []byte) (map[string]any, error) {
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := decodeValue(d)
	doc, isObject := value.(map[string]any)
	if _, end := d.ReadToken(); err != nil || !isObject || !errors.Is(end, io.EOF) {
		// The decoder's own message may quote a secret.
		return nil, errNotAnObject
	}
	return doc, nil
}

func decodeValue(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		fields := map[string]any{}
		for {
			if token, err = d.ReadToken(); err != nil || token.Kind() == '}' {
				return fields, err
			}
			name := token.String()
			if fields[name], err = decodeValue(d); err != nil {
				return nil, err
			}
		}
	case '[':
		items := []any{}
		for d.PeekKind() != ']' {
			item, err := decodeValue(d)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err = d.ReadToken()
		return items, err
	case '"':
		return token.String(), nil
	case '0':
		text := token.String()
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole, nil
		}
		return strconv.ParseFloat(text, 64)
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}

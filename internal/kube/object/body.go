package object

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// decodeExactly keeps numbers as they were written, however long.
func decodeExactly(body []byte) (map[string]any, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var doc map[string]any
	if decoder.Decode(&doc) != nil || doc == nil {
		return nil, errNotAnObject
	}
	return doc, nil
}

// Encode returns decoded JSON, or a plain struct, as compact JSON with sorted map keys.
func Encode(doc any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(doc) // what was decoded from JSON cannot fail to encode
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// dropServerFields removes what only the server may write, and what
// `kubectl get -o yaml` and code generators leave in a manifest.
func dropServerFields(doc, metadata map[string]any) {
	delete(doc, "status")
	for _, field := range []string{
		"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation",
		"managedFields", "resourceVersion", "selfLink", "uid",
	} {
		delete(metadata, field)
	}
	if annotations, ok := metadata["annotations"].(map[string]any); ok {
		delete(annotations, lastApplied)
	}
	dropNullTimestamps(doc)
}

func dropNullTimestamps(node any) {
	switch node := node.(type) {
	case map[string]any:
		if metadata, ok := node["metadata"].(map[string]any); ok && metadata["creationTimestamp"] == nil {
			delete(metadata, "creationTimestamp")
		}
		for _, child := range node {
			dropNullTimestamps(child)
		}
	case []any:
		for _, child := range node {
			dropNullTimestamps(child)
		}
	}
}

// stringMap returns an object's labels or annotations, and tidies them as the
// server would: a null value is an empty one, and an empty map is none.
func stringMap(metadata map[string]any, field string) (map[string]string, error) {
	raw, ok := metadata[field].(map[string]any)
	if !ok && metadata[field] != nil {
		return nil, fmt.Errorf("metadata.%s must be a map", field)
	}
	if len(raw) == 0 {
		delete(metadata, field)
	}
	values := make(map[string]string, len(raw))
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		if raw[key] == nil {
			raw[key] = ""
		}
		if values[key], ok = raw[key].(string); !ok {
			return nil, fmt.Errorf("%s must be a string: put the value in quotes", Path{}.Field("metadata").Field(field).Field(key))
		}
	}
	return values, nil
}

func stringField(fields map[string]any, name string) (string, error) {
	value, ok := fields[name].(string)
	if !ok && fields[name] != nil {
		return "", fmt.Errorf("%s must be a string: put the value in quotes", name)
	}
	return value, nil
}

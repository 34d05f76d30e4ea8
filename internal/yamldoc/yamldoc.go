// Package yamldoc is the one place that reads YAML and JSON files. It accepts
// them as people save them, keeps true line numbers, and refuses input past its
// limits before building it, so that it is safe in the agent's own process.
// Its errors never quote a value, because any value may be a secret.
package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on one file.
const (
	// MaxSize is in bytes, before and after aliases are expanded.
	MaxSize = 32 << 20
	// MaxDepth is how deep maps and lists may nest.
	MaxDepth = 256
	// MaxNodes counts keys, values, maps and lists.
	MaxNodes = 2_000_000
	// MaxAliased is how many nodes aliases may add.
	MaxAliased = 250_000
)

// ErrLimit is wrapped by the errors for input past a limit.
var ErrLimit = errors.New("past a limit")

// Document is one YAML document or JSON value.
type Document struct {
	File string
	// Line is where its content starts.
	Line int
	// Root holds no alias, merge key or duplicate key, and shares no node.
	Root *yaml.Node
}

// Origin reads "file:line".
func (d Document) Origin() string { return d.File + ":" + strconv.Itoa(d.Line) }

// Value returns the document as kubectl reads it.
func (d Document) Value() (any, error) {
	v, err := Value(d.Root)
	return v, inFile(d.File, err)
}

// JSON returns the document as compact JSON with sorted keys.
func (d Document) JSON() ([]byte, error) {
	data, err := JSON(d.Root)
	return data, inFile(d.File, err)
}

// Error is a fault at a place in a file.
type Error struct {
	File string
	// Line is zero if the fault is the whole file's.
	Line  int
	Cause string
	limit bool
}

func (e *Error) Error() string {
	switch {
	case e.File == "" && e.Line == 0:
		return e.Cause
	case e.File == "":
		return fmt.Sprintf("line %d: %s", e.Line, e.Cause)
	case e.Line == 0:
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// Is matches ErrLimit.
func (e *Error) Is(target error) bool { return e.limit && target == ErrLimit }

// Errorf returns an *Error.
func Errorf(file string, line int, format string, args ...any) error {
	return &Error{File: file, Line: line, Cause: fmt.Sprintf(format, args...)}
}

func pastLimit(line int, format string, args ...any) error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...), limit: true}
}

func inFile(file string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		e.File = file
	}
	return err
}

// HasExtension reports whether name ends in .yaml, .yml or .json, in any case.
func HasExtension(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// Read returns the documents of a file that are not empty. With an error it
// returns those that came before the fault.
func Read(file string, data []byte) ([]Document, error) {
	return read(file, data, &expander{})
}

// ReadLastWins is Read for text that a program wrote, such as a chart's
// output, where a repeated key replaces the earlier one as it does in Helm.
func ReadLastWins(file string, data []byte) ([]Document, error) {
	return read(file, data, &expander{lastWins: true})
}

func read(file string, data []byte, x *expander) ([]Document, error) {
	text, err := Text(file, data)
	if err != nil {
		return nil, err
	}
	strictJSON := strings.EqualFold(path.Ext(file), ".json")
	var docs []Document
	for p := range parts(text) {
		roots, parseErr := p.parse(strictJSON, MaxNodes-x.total.nodes)
		for _, root := range roots {
			if root, err = x.document(root); err != nil {
				return docs, inFile(file, err)
			}
			if !IsNull(root) {
				docs = append(docs, Document{File: file, Line: root.Line, Root: root})
			}
		}
		if parseErr != nil {
			return docs, inFile(file, parseErr)
		}
	}
	return docs, nil
}

// Field follows keys through maps. It returns nil if one is absent or n is nil.
func Field(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if n == nil || n.Kind != yaml.MappingNode {
			return nil
		}
		pairs := n.Content
		n = nil
		for i := 0; n == nil && i+1 < len(pairs); i += 2 {
			if pairs[i].Value == key {
				n = pairs[i+1]
			}
		}
	}
	return n
}

// Pairs yields the keys and values of a map, and nothing if n is nil or no map.
func Pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Walk visits n and then every node below it.
func Walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		Walk(child, visit)
	}
}

// Encode writes n as one YAML document, indented by two spaces.
func Encode(w io.Writer, n *yaml.Node) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(n); err != nil {
		return err
	}
	return encoder.Close()
}

// String returns the scalar at keys as it was typed, or "" if it is absent,
// null or no scalar.
func String(n *yaml.Node, keys ...string) string {
	if n = Field(n, keys...); IsNull(n) || n.Kind != yaml.ScalarNode {
		return ""
	}
	return n.Value
}

// IsNull reports whether n is nil or null.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

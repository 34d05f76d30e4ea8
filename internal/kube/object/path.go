package object

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxSegments bounds the recursion over a path.
const maxSegments = 200

// Path names fields of an object: spec.containers[name=web].args[0],
// metadata.annotations["a.b/c"] or webhooks[*].clientConfig.
type Path []Segment

// Segment is one step of a path.
type Segment struct {
	kind  segmentKind
	name  string
	index int
	keys  []listKey
}

type segmentKind int

const (
	byField segmentKind = iota
	byIndex
	byKeys
	wildcard
)

type listKey struct{ name, value string }

func (p Path) with(s Segment) Path { return append(slices.Clip(p), s) }

// Field returns the path of a field of the map at p.
func (p Path) Field(name string) Path { return p.with(Segment{kind: byField, name: name}) }

// Index returns the path of an element of the list at p.
func (p Path) Index(i int) Path { return p.with(Segment{kind: byIndex, index: i}) }

// Keyed returns the path of the element of the list at p whose field key has this value.
func (p Path) Keyed(key, value string) Path {
	return p.with(Segment{kind: byKeys, keys: []listKey{{key, value}}})
}

// String returns the form that ParsePath reads.
func (p Path) String() string {
	var b strings.Builder
	for i, s := range p {
		switch {
		case s.kind == wildcard:
			b.WriteString("[*]")
		case s.kind == byIndex:
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		case s.kind == byKeys:
			pairs := make([]string, len(s.keys))
			for j, k := range s.keys {
				pairs[j] = quoteWord(k.name) + "=" + quoteWord(k.value)
			}
			b.WriteString("[" + strings.Join(pairs, ",") + "]")
		case s.name == "" || strings.ContainsFunc(s.name, endsField) || strings.Contains(s.name, "/"):
			b.WriteString("[" + strconv.Quote(s.name) + "]")
		case i > 0:
			b.WriteString("." + s.name)
		default:
			b.WriteString(s.name)
		}
	}
	return b.String()
}

func endsWord(r rune) bool {
	return strings.ContainsRune(`[]"',=*\ `, r) || !unicode.IsPrint(r) || r == unicode.ReplacementChar
}

func endsField(r rune) bool { return r == '.' || endsWord(r) }

func quoteWord(word string) string {
	if word == "" || strings.ContainsFunc(word, endsWord) {
		return strconv.Quote(word)
	}
	return word
}

// ParsePath reads a path.
func ParsePath(text string) (Path, error) {
	s := scanner{rest: strings.TrimSpace(text)}
	p, err := s.path()
	if err == nil && s.rest != "" {
		err = s.expected(`"." or "["`)
	}
	if err != nil {
		return nil, fmt.Errorf("field path %.200q: %w", text, err)
	}
	return p, nil
}

// parsePaths reads paths that commas or white space separate.
func parsePaths(text string) ([]Path, error) {
	const separators = ", \t\r\n"
	var paths []Path
	s := scanner{rest: text}
	for {
		s.rest = strings.TrimLeft(s.rest, separators)
		if s.rest == "" {
			return paths, nil
		}
		p, err := s.path()
		if err != nil {
			return nil, err
		}
		if s.rest != "" && !strings.Contains(separators, s.rest[:1]) {
			return nil, s.expected(`".", "[" or ","`)
		}
		paths = append(paths, p)
	}
}

type scanner struct{ rest string }

func (s *scanner) skip(token string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

func (s *scanner) until(end func(rune) bool) string {
	n := strings.IndexFunc(s.rest, end)
	if n < 0 {
		n = len(s.rest)
	}
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) expected(what string) error {
	if s.rest == "" {
		return fmt.Errorf("expected %s at the end", what)
	}
	return fmt.Errorf("expected %s at %.20q", what, s.rest)
}

func (s *scanner) path() (Path, error) {
	if strings.HasPrefix(s.rest, "/") {
		return nil, errors.New("write spec.replicas, not /spec/replicas")
	}
	var p Path
	for len(p) <= maxSegments {
		switch {
		case s.skip("["):
			segment, err := s.bracket()
			if err != nil {
				return nil, err
			}
			if !s.skip("]") {
				return nil, s.expected(`"]"`)
			}
			p = append(p, segment)
		case s.skip(".") || len(p) == 0:
			name := s.until(endsField)
			if name == "" {
				return nil, s.expected("a field name")
			}
			if strings.Contains(name, "/") {
				return nil, errors.New(`a key with a slash or a dot goes in brackets, as in metadata.labels["a.b/c"]`)
			}
			p = append(p, Segment{kind: byField, name: name})
		default:
			return p, nil
		}
	}
	return nil, fmt.Errorf("more than %d steps", maxSegments)
}

func (s *scanner) bracket() (Segment, error) {
	if s.skip("*") {
		return Segment{kind: wildcard}, nil
	}
	var keys []listKey
	for {
		name, quoted, err := s.word()
		if err != nil {
			return Segment{}, err
		}
		if !s.skip("=") {
			index, err := strconv.ParseUint(name, 10, 31)
			switch {
			case keys == nil && quoted:
				return Segment{kind: byField, name: name}, nil
			case keys == nil && err == nil:
				return Segment{kind: byIndex, index: int(index)}, nil
			}
			return Segment{}, errors.New(`brackets hold an index, *, name=value or a "quoted key"`)
		}
		value, _, err := s.word()
		if err != nil {
			return Segment{}, err
		}
		keys = append(keys, listKey{name, value})
		if !s.skip(",") {
			return Segment{kind: byKeys, keys: keys}, nil
		}
	}
}

func (s *scanner) word() (word string, quoted bool, err error) {
	if s.skip("'") {
		word = s.until(func(r rune) bool { return r == '\'' })
		if !s.skip("'") {
			return "", false, s.expected("a closing quote")
		}
		return word, true, nil
	}
	if strings.HasPrefix(s.rest, `"`) {
		literal, err := strconv.QuotedPrefix(s.rest)
		if err != nil {
			return "", false, s.expected("a quoted string")
		}
		s.skip(literal)
		word, err = strconv.Unquote(literal)
		return word, true, err
	}
	word = s.until(endsWord)
	if word == "" {
		return "", false, s.expected("a name or value")
	}
	return word, false, nil
}

// Covers reports whether q is p or lies below it.
func (p Path) Covers(q Path) bool {
	return len(p) <= len(q) && slices.EqualFunc(p, q[:len(p)], Segment.covers)
}

// Overlaps reports whether q may be at, above or below p. Without the object
// it cannot be told whether an index and a key name one element, so they count
// as doing so.
func (p Path) Overlaps(q Path) bool {
	n := min(len(p), len(q))
	return slices.EqualFunc(p[:n], q[:n], func(a, b Segment) bool {
		return a.covers(b) || b.covers(a) || a.kind != b.kind && a.kind != byField && b.kind != byField
	})
}

func (s Segment) covers(o Segment) bool {
	if s.kind == wildcard {
		return true
	}
	for _, key := range s.keys {
		if !slices.Contains(o.keys, key) {
			return false
		}
	}
	return s.kind == o.kind && s.name == o.name && s.index == o.index
}

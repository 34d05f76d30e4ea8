package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// part is the text of one document, or of a run of JSON values.
type part struct {
	text []byte
	line int
}

// parts splits at the markers, which end a document wherever they start a
// line. Parsing each part alone keeps anchors inside their document, as kubectl
// does, and accepts a document that follows "..." without "---".
func parts(text []byte) iter.Seq[part] {
	return func(yield func(part) bool) {
		var start, offset, number int
		first, filled := 1, false
		for line := range bytes.Lines(text) {
			number++
			rest, marker := cutMarker(line)
			directive := !filled && (bytes.HasPrefix(line, []byte("%YAML")) || bytes.HasPrefix(line, []byte("%TAG")))
			switch {
			case marker && filled && !yield(part{text[start:offset], first}):
				return
			case marker && !blank(rest) && line[0] == '-':
				start, first, filled = offset, number, true
			case marker && !blank(rest):
				start, first, filled = offset+3, number, true
			case marker || directive:
				start, first, filled = offset+len(line), number+1, false
			case !filled:
				filled = !blank(line)
			}
			offset += len(line)
		}
		if filled {
			yield(part{text[start:], first})
		}
	}
}

func cutMarker(line []byte) (rest []byte, ok bool) {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return nil, false
	}
	rest = line[3:]
	// kubectl and Helm take "---#" for a separator, though YAML does not.
	return rest, len(rest) == 0 || isSpace(rest[0]) || rest[0] == '#'
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

func blank(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\n")
	return len(line) == 0 || line[0] == '#'
}

// parse builds the part's nodes if they can fit in room.
func (p part) parse(strictJSON bool, room int) ([]*yaml.Node, error) {
	if estimateNodes(p.text) > room {
		return nil, tooManyNodes(p.line)
	}
	start := bytes.TrimLeft(p.text, " \t\n")
	if len(start) > 0 && (start[0] == '{' || start[0] == '[' || strictJSON && start[0] == '/') {
		// YAML would read `"a": 1 // note` in a .json file as a string.
		if roots, err := p.parseJSON(); err == nil || strictJSON || errors.Is(err, ErrLimit) {
			return roots, err
		}
	}
	root, err := parseYAML(p.text)
	if err != nil {
		return nil, p.explain(err)
	}
	if root == nil {
		return nil, nil
	}
	Walk(root, func(n *yaml.Node) { n.Line += p.line - 2 })
	return []*yaml.Node{root}, nil
}

func tooManyNodes(line int) error {
	return pastLimit(line, "holds more than the limit of %d keys and values", MaxNodes)
}

// estimateNodes counts the punctuation that can start a node. The parser has no
// limit of its own, and needs a hundred times the memory of "[0,0,0".
func estimateNodes(text []byte) int {
	var n int
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			n++
		case '-', '?', ':':
			if i+1 == len(text) || isSpace(text[i+1]) || c == ':' && i > 0 && text[i-1] == '"' {
				n++
				if c != '-' {
					n++
				}
			}
		}
	}
	return n
}

// parseYAML counts lines from 2: the library leaves line 1 out of its errors.
func parseYAML(text []byte) (root *yaml.Node, err error) {
	defer func() {
		if recover() != nil {
			root, err = nil, errors.New("cannot be read as YAML")
		}
	}()
	decoder := yaml.NewDecoder(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(text)))
	var doc, next yaml.Node
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// The library stops at the end of a value and would drop what follows.
	if err := decoder.Decode(&next); err == nil {
		return nil, errors.New("did not find expected <document start>")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return doc.Content[0], nil
}

var libraryPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// Finding the exact line of a fault parses the text about twenty times.
const maxSearched = 1 << 20

// explain turns the library's error into one with the line of the fault. The
// library names the line where the enclosing map starts, so the true one is
// found as the shortest run of lines that fails in the same way.
func (p part) explain(err error) error {
	prefix := libraryPrefix.FindStringSubmatch(err.Error())
	cause := strings.TrimPrefix(err.Error(), prefix[0])
	reported, _ := strconv.Atoi(prefix[1]) // Some errors have no line.
	index := max(reported-2, 0)
	if strings.HasPrefix(cause, "exceeded max depth") {
		return tooDeep(p.line + index)
	}
	if len(p.text) <= maxSearched {
		var ends []int
		var end int
		for line := range bytes.Lines(p.text) {
			end += len(line)
			ends = append(ends, end)
		}
		index = sort.Search(len(ends)-1, func(i int) bool {
			_, again := parseYAML(p.text[:ends[i]])
			return again != nil && again.Error() == err.Error()
		})
	}
	return Errorf("", p.line+index, "%s%s", reword(cause), hint(p.text, index))
}

func reword(cause string) string {
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The name may be a password that starts with "*".
		return "an alias names no anchor of this document; quote a value that starts with *"
	case cause == "found unexpected end of stream":
		return "a quote is never closed"
	case cause == "did not find expected <document start>":
		return "text follows the end of the document; check the indentation, or separate documents with ---"
	case cause == "did not find expected key", cause == "did not find expected '-' indicator":
		return cause + "; check the indentation and the quotes"
	}
	return cause
}

// hint names what is easy to miss at a fault's line. A no-break space is often
// noticed one line late.
func hint(text []byte, index int) string {
	var before []byte
	for line := range bytes.Lines(text) {
		index--
		if index >= 0 {
			before = line
			continue
		}
		indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
		switch {
		case bytes.HasPrefix(line, []byte("<<<<<<<")), bytes.HasPrefix(line, []byte("=======")):
			return " (the line is a merge conflict marker)"
		case bytes.HasPrefix(line, []byte("```")):
			return " (the line is a Markdown code fence; remove it)"
		case bytes.IndexByte(indent, '\t') >= 0:
			return " (indent with spaces, not tabs)"
		case bytes.ContainsRune(line, '\u00a0'), bytes.ContainsRune(before, '\u00a0'):
			return " (this line or the one before has a no-break space; use plain spaces)"
		}
		break
	}
	return ""
}

package yamldoc

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// extent is what a node amounts to once its aliases are expanded.
type extent struct{ nodes, bytes, depth int }

// expander replaces the aliases and merge keys of one file's documents.
type expander struct {
	lastWins bool
	total    extent
	aliased  int
	// anchors holds the anchored nodes whose end has been passed.
	anchors map[*yaml.Node]extent
}

func (x *expander) document(root *yaml.Node) (*yaml.Node, error) {
	x.anchors = map[*yaml.Node]extent{}
	if _, err := x.measure(root, 0); err != nil {
		return nil, err
	}
	return x.expand(root)
}

func tooDeep(line int) error {
	return pastLimit(line, "nests deeper than the limit of %d levels", MaxDepth)
}

// measure checks the limits in one pass over the nodes as they were written.
func (x *expander) measure(n *yaml.Node, above int) (extent, error) {
	e := extent{nodes: 1, bytes: len(n.Value)}
	switch n.Kind {
	case yaml.AliasNode:
		var closed bool
		if e, closed = x.anchors[n.Alias]; !closed {
			return e, pastLimit(n.Line, "the anchor on line %d contains itself through this alias", n.Alias.Line)
		}
		x.aliased += e.nodes
		if x.aliased > MaxAliased {
			return e, pastLimit(n.Line, "aliases expand to more than the limit of %d keys and values", MaxAliased)
		}
	case yaml.MappingNode, yaml.SequenceNode:
		e.depth = 1
	}
	x.total.nodes += e.nodes
	x.total.bytes += e.bytes
	switch {
	case above+e.depth > MaxDepth:
		return e, tooDeep(n.Line)
	case x.total.nodes > MaxNodes:
		return e, tooManyNodes(n.Line)
	case x.total.bytes > MaxSize:
		return e, pastLimit(n.Line, "expands to more than the limit of %d MiB", MaxSize>>20)
	}
	for _, child := range n.Content {
		c, err := x.measure(child, above+1)
		if err != nil {
			return e, err
		}
		e = extent{e.nodes + c.nodes, e.bytes + c.bytes, max(e.depth, c.depth+1)}
	}
	if n.Anchor != "" {
		x.anchors[n] = e
	}
	return e, nil
}

// expand works in place. An anchor comes before its aliases, so what an alias
// copies is expanded already.
func (x *expander) expand(n *yaml.Node) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		return clone(n.Alias), nil
	}
	n.Anchor = ""
	for i, child := range n.Content {
		var err error
		if n.Content[i], err = x.expand(child); err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.MappingNode {
		return n, x.settle(n)
	}
	return n, nil
}

func clone(n *yaml.Node) *yaml.Node {
	c := *n
	c.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		c.Content[i] = clone(child)
	}
	return &c
}

// settle leaves a map with each key once. Its own keys win over merged ones,
// and an earlier merged map over a later one.
func (x *expander) settle(n *yaml.Node) error {
	places := make(map[string]int, len(n.Content)/2)
	pairs := n.Content[:0]
	var merged []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.Tag == "!!merge" && key.Value == "<<" {
			if value.Kind == yaml.SequenceNode {
				merged = append(merged, value.Content...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		name, err := keyName(key)
		if err != nil {
			return err
		}
		switch place, seen := places[name]; {
		case !seen:
			places[name] = len(pairs)
			pairs = append(pairs, key, value)
		case x.lastWins:
			pairs[place+1] = value
		default:
			return Errorf("", key.Line, "duplicate key %.80q, first on line %d", key.Value, pairs[place].Line)
		}
	}
	for _, m := range merged {
		if m.Kind != yaml.MappingNode {
			return Errorf("", m.Line, "the merge key << takes a map or a list of maps")
		}
		for key, value := range Pairs(m) {
			name, _ := keyName(key) // Checked when m was settled.
			if _, seen := places[name]; !seen {
				places[name] = len(pairs)
				pairs = append(pairs, key, value)
			}
		}
	}
	n.Content = pairs
	return checkIndentation(n)
}

// checkIndentation catches text pasted from a web page, which YAML would take
// for keys of the outer map.
func checkIndentation(n *yaml.Node) error {
	for key := range Pairs(n) {
		if key.Style == 0 && strings.HasPrefix(key.Value, "\u00a0") {
			return Errorf("", key.Line, "is indented with no-break spaces; use plain spaces")
		}
	}
	return nil
}

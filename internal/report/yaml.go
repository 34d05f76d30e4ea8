package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/windlass-cd/windlass/internal/yamldoc"
)

// YAML writes a JSON value as YAML that reads back as the same data, under the
// rules of YAML 1.1 too, and that holds no control character.
func YAML(value json.RawMessage) ([]byte, error) {
	dec := json.NewDecoder(bytes.NewReader(value))
	dec.UseNumber()
	node, err := yamlNode(dec)
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	if err := yamldoc.Encode(&buf, node); err != nil {
		return nil, err
	}
	// Hidden characters occur only between double quotes, where an escape means the same.
	return spellHidden(buf.Bytes(), func(r rune) string { return Line(string(r)) }), nil
}

func yamlNode(dec *json.Decoder) (*yaml.Node, error) {
	token, err := dec.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch t := token.(type) {
	case json.Delim:
		node.Kind = yaml.MappingNode
		if t == '[' {
			node.Kind = yaml.SequenceNode
		}
		for dec.More() {
			child, err := yamlNode(dec)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = dec.Token()
	case string:
		node.Tag, node.Value = "!!str", t
		if needsQuotes(t) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(t)
	}
	return node, err
}

// needsQuotes finds the strings that the encoder would leave bare although
// kubectl reads them as something else, or a terminal would act on them.
func needsQuotes(s string) bool {
	if strings.ContainsFunc(s, hiddenRune) || strings.IndexAny(s, " \t\n") == 0 {
		return true
	}
	sexagesimal := strings.Contains(s, ":") && strings.Trim(s, "0123456789:_.+-") == ""
	return sexagesimal || len(s) <= 3 && slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "<<", "="}, strings.ToLower(s))
}

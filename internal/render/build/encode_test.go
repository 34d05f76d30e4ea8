package build

import (
	"testing"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// Patches and replacements mix one node's value with another's tag and style.
func TestObjectsAreDecodedAsTheLibraryWouldWriteThem(t *testing.T) {
	values := []string{
		"", "~", "null", "5", "-5", "007", "0x1F", "1_000", "1.30", "1e3", ".inf", "12345678901234567890", "true", "yes", "1:30",
		"2001-01-01", "2001-01-01 10:00:00", "2001-01-01T10:00:00.50Z", "text", " 5", "a: b", "# c", "<<", "aGk=",
		"a\nb", "a\nb\n", "a\n\n", "a \n\tb\r\n", "5\n",
	}
	for _, around := range []yaml.Style{0, yaml.FlowStyle} {
		for _, style := range []yaml.Style{0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle, yaml.LiteralStyle, yaml.TaggedStyle} {
			for _, tag := range []string{"", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!binary"} {
				for _, value := range values {
					object := kyaml.NewRNode(&yaml.Node{Kind: yaml.MappingNode, Style: around, Content: []*yaml.Node{
						quoted("k"), {Kind: yaml.ScalarNode, Tag: tag, Style: style, Value: value},
					}})
					want, wantErr := object.MarshalJSON()
					if got, err := asJSON(object); string(got) != string(want) || (err == nil) != (wantErr == nil) {
						t.Errorf("%s %q of style %d in %d: got %s, %v; want %s, %v", tag, value, style, around, got, err, want, wantErr)
					}
				}
			}
		}
	}
}

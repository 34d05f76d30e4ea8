package resource

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
)

// Unknown is how a plan shows a value that another resource has yet to produce.
const Unknown = "(known after apply)"

// Ref names an output of another resource, such as a VPC's id.
type Ref struct {
	ID     ID     `json:"id"`
	Output string `json:"output"`
}

// String is the placeholder that stands for the output inside a body's strings.
func (r Ref) String() string {
	id := r.ID
	return "((windlass-ref|" + id.Provider + "|" + id.Scope + "|" + id.Group + "|" + id.Kind + "|" +
		id.Namespace + "|" + id.Name + "|" + r.Output + "))"
}

var placeholder = regexp.MustCompile(`\(\(windlass-ref((?:\|[^|()"\\]*){7})\)\)`)

// FindRefs lists the placeholders in a generated body, each once.
func FindRefs(body []byte) []Ref {
	var refs []Ref
	for _, m := range placeholder.FindAllSubmatch(body, -1) {
		p := bytes.Split(m[1][1:], []byte("|"))
		id := ID{Provider: string(p[0]), Scope: string(p[1]), Group: string(p[2]), Kind: string(p[3]), Namespace: string(p[4]), Name: string(p[5])}
		ref := Ref{id, string(p[6])}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// ShowUnknown replaces the placeholders in text with Unknown, and reports
// whether there was one.
func ShowUnknown(text string) (string, bool) {
	shown := placeholder.ReplaceAllLiteralString(text, Unknown)
	return shown, shown != text
}

// Fill returns r with every known output in place of its placeholder. The
// result's Refs are those still unknown, and its digest follows the values.
func (r *Resource) Fill(output func(Ref) (string, bool)) *Resource {
	if len(r.Refs) == 0 {
		return r
	}
	filled := *r
	filled.Refs = nil
	for _, ref := range r.Refs {
		value, ok := output(ref)
		if !ok {
			filled.Refs = append(filled.Refs, ref)
			continue
		}
		quoted, _ := json.Marshal(value) // a string cannot fail to encode
		filled.Body = bytes.ReplaceAll(filled.Body, []byte(ref.String()), quoted[1:len(quoted)-1])
		filled.Digest = Sum(filled.Digest, ref.String(), value)
	}
	return &filled
}

package review

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/fields"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

// maxNewValue is the size from which a value of a new object is summarised.
const maxNewValue = 2048

// statedStep is a step worked out from the manifests alone, with no server.
func statedStep(in resource.Intent) resource.Step {
	step := resource.Step{Action: api.Update, Reversible: !in.Want.Irreversible, Unchecked: true}
	before := in.Applied
	switch {
	case in.Want.Hook != "":
		step.Action, before = api.Run, nil
	case !in.Have.Exists:
		step.Action, before = api.Create, nil
	case before == nil:
		step.Action = api.Adopt
	}
	step.Changes = statedChanges(before, in.Want)
	return step
}

// statedChanges lists how two forms of an object differ. before is nil for a new one.
func statedChanges(before, after *resource.Resource) []api.Change {
	sensitive := slices.Concat(after.Sensitive, []string{`metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]`})
	left := after.Ignore
	if before != nil {
		sensitive = append(sensitive, before.Sensitive...)
	} else {
		// What a chart makes at random is ignored later, and is often a password.
		sensitive, left = append(sensitive, after.Ignore...), identity()
	}
	changes := []api.Change{}
	for _, d := range fields.Diff(decode(before), decode(after)) {
		if covers(left, d.Path) && (before == nil || d.From != nil) {
			continue
		}
		c := api.Change{Path: d.Path.String(), Sensitive: isSecretData(after.ID, d.Path) || overlaps(sensitive, d.Path)}
		if !c.Sensitive {
			c.From, _ = stated(d.From, false)
			c.To, c.Unknown = stated(d.To, before == nil)
			if c.Unknown {
				c.To = nil
			}
		}
		changes = append(changes, c)
	}
	return changes
}

// identity lists the fields that a step's own name shows.
func identity() []string {
	return []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}
}

// stated encodes a value, and reports whether it has a reference in it.
func stated(value any, brief bool) (json.RawMessage, bool) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value) // it was decoded from JSON
	text, unknown := resource.ShowUnknown(string(bytes.TrimSpace(buf.Bytes())))
	if text == "null" {
		return nil, false
	}
	if brief && len(text) > maxNewValue {
		text = fmt.Sprintf(`"(%d bytes)"`, len(text))
	}
	return json.RawMessage(text), unknown
}

// differing lists the fields in which two forms of an object differ.
func differing(a, b *resource.Resource) []object.Path {
	var paths []object.Path
	for _, d := range fields.Diff(decode(a), decode(b)) {
		paths = append(paths, d.Path)
	}
	return paths
}

// decode gives nil for a resource that has no body.
func decode(r *resource.Resource) map[string]any {
	if r == nil || len(r.Body) == 0 {
		return nil
	}
	doc, _ := object.Decode(r.Body) // a sealed body is JSON
	return doc
}

func overlaps(paths []string, path object.Path) bool {
	return slices.ContainsFunc(paths, func(text string) bool {
		p, err := object.ParsePath(text)
		return err == nil && p.Overlaps(path)
	})
}

func isSecret(id resource.ID) bool {
	return id.Provider == resource.Kubernetes && id.Group == "" && id.Kind == "Secret"
}

func isSecretData(id resource.ID, path object.Path) bool {
	return isSecret(id) && overlaps([]string{"data", "stringData"}, path)
}

func covers(paths []string, path object.Path) bool {
	return slices.ContainsFunc(paths, func(text string) bool {
		p, err := object.ParsePath(text)
		return err == nil && p.Covers(path)
	})
}

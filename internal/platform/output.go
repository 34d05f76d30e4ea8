package platform

import (
	"encoding/json"
	"slices"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Output is what is generated for one unit.
type Output struct {
	// Errors and Warnings read "file:line: cause".
	Errors, Warnings []string
	// Missing names a Secret that must exist first.
	Missing string
	// Preview is true if a value could not be read, and a stand-in took its place.
	Preview bool

	parts    []*part
	external []*resource.Resource
	required []*part
	mount    *mount
}

// part is one generated object.
type part struct {
	// id has no scope.
	id         resource.ID
	apiVersion string
	body       json.RawMessage
	origin     string
	// need is true if it must be healthy before any of the App's pods starts.
	need bool
	// agents is true if it is the Environment's business, not a tenant's.
	agents bool
	refs   bool
	after  []*part
}

// Objects returns the generated Kubernetes objects.
func (o *Output) Objects() []object.Object {
	objects := make([]object.Object, len(o.parts))
	for i, p := range o.parts {
		objects[i] = object.Object{Body: p.body, Origin: p.origin, FindRefs: p.refs, Early: p.need}
	}
	return objects
}

// Finish takes the resources made of Objects and of the unit's sources. It puts
// the needs before everything that runs pods, and adds the resources that are
// no Kubernetes objects of this unit.
func (o *Output) Finish(resources []*resource.Resource, scope string) []*resource.Resource {
	scoped := func(p *part) resource.ID {
		id := p.id
		id.Scope = scope
		return id
	}
	parts := map[resource.ID]*part{}
	var needs []resource.ID
	for _, p := range o.parts {
		parts[scoped(p)] = p
		if p.need && p.id.Kind != "Service" {
			needs = append(needs, scoped(p))
		}
	}
	for _, r := range o.external {
		needs = append(needs, r.ID)
	}
	finished := make([]*resource.Resource, 0, len(resources))
	for _, r := range resources {
		changed := *r
		changed.DependsOn = slices.Clone(r.DependsOn)
		p := parts[r.ID]
		if p != nil {
			for _, earlier := range p.after {
				changed.DependsOn = append(changed.DependsOn, scoped(earlier))
			}
			if p.agents {
				changed.As = ""
			}
		}
		if _, pods := podPath(r.ID.Group, r.ID.Kind); pods && !r.Early {
			changed.DependsOn = append(changed.DependsOn, needs...)
		}
		if len(changed.DependsOn) > len(r.DependsOn) || changed.As != r.As {
			slices.SortFunc(changed.DependsOn, resource.ID.Compare)
			changed.DependsOn = slices.Compact(changed.DependsOn)
			// The old digest stands for the body, as it leaves out what a chart made at random.
			r = changed.SealAs([]byte(r.Digest))
		}
		finished = append(finished, r)
	}
	seen := map[resource.ID]bool{}
	for _, p := range o.required {
		switch {
		case seen[p.id] || parts[scoped(p)] != nil:
		case p.id.Kind == "Namespace":
			finished = append(finished, object.EnsuredNamespace(scope, p.id.Name, "", p.origin))
		default:
			finished = append(finished, object.Required(scope, p.apiVersion, p.id.Kind, p.id.Namespace, p.id.Name, "", p.origin))
		}
		seen[p.id] = true
	}
	return append(finished, o.external...)
}

package object

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/resource"
)

// resolveDependencies turns each depends-on annotation into identities.
func resolveDependencies(drafts []*draft) []error {
	byName := map[string][]*draft{}
	for _, d := range drafts {
		byName[d.ID.Name] = append(byName[d.ID.Name], d)
	}
	var errs []error
	dependents := map[*draft][]*draft{}
	for _, d := range drafts {
		for _, text := range strings.FieldsFunc(d.annotations[DependsOnAnnotation], separator) {
			target, err := d.resolve(text, byName)
			if err != nil {
				errs = append(errs, d.fail(fmt.Errorf("annotation %s: %.200q %w", DependsOnAnnotation, text, err)))
				continue
			}
			d.DependsOn = append(d.DependsOn, target.ID)
			dependents[target] = append(dependents[target], d)
		}
		slices.SortFunc(d.DependsOn, resource.ID.Compare)
		d.DependsOn = slices.Compact(d.DependsOn)
	}

	// What waits for a workload cannot also come before the pre hooks.
	late := slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return d.Early })
	for i := 0; i < len(late); i++ {
		for _, d := range dependents[late[i]] {
			if d.Early {
				d.Early = false
				late = append(late, d)
			}
		}
	}
	return errs
}

// resolve finds Kind/name or Kind/namespace/name, where Kind may be Kind.group.
func (d *draft) resolve(text string, byName map[string][]*draft) (*draft, error) {
	parts := strings.Split(text, "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return nil, errors.New("must read Kind/name or Kind/namespace/name")
	}
	kind, name, namespace := parts[0], parts[len(parts)-1], d.ID.Namespace
	if len(parts) == 3 {
		namespace = parts[1]
	}
	var near, elsewhere []*draft
	for _, c := range byName[name] {
		switch {
		case !strings.EqualFold(kind, c.ID.Kind) && !strings.EqualFold(kind, kindOf(c.ID)) &&
			(c.ID.Group != "" || !strings.EqualFold(kind, c.ID.Kind+".core")):
		case c.ID.Namespace == namespace || c.ID.Namespace == "" || namespace == "":
			near = append(near, c)
		default:
			elsewhere = append(elsewhere, c)
		}
	}
	switch {
	case len(near) > 1:
		return nil, errors.New("names several objects: write Kind.group/namespace/name")
	case len(near) == 1 && near[0] == d:
		return nil, errors.New("is the object itself")
	case len(near) == 1:
		return near[0], nil
	case len(elsewhere) > 0:
		id := elsewhere[0].ID
		return nil, fmt.Errorf("is not in namespace %s (did you mean %s/%s/%s?)", namespace, id.Kind, id.Namespace, id.Name)
	}
	return nil, errors.New("is not an object of this unit; to wait for another App, use the App's dependsOn")
}

package desired

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
)

// made is a unit's resources and content, and what they were made from.
type made struct {
	inputs  madeInputs
	sources []*rendered
	scopes  map[groupKind]bool

	resources []*resource.Resource
	faults    []string
	// refs lists the references to other units' resources, and outputs those known.
	refs    []resource.Ref
	outputs map[resource.Ref]string
	content *resource.Content
}

type madeInputs struct {
	cluster         *manifest.Cluster
	env             *manifest.Environment
	app             *manifest.Instance
	built           *built
	scope, as       string
	namespace       string
	appHasNamespace bool
}

// assemble turns a unit's objects into its content.
func (l *load) assemble(ctx context.Context, n *node) error {
	if !n.ready() {
		return nil
	}
	scopes := l.scopes(ctx, n)
	if !n.ready() {
		return ctx.Err()
	}
	inputs := madeInputs{n.cluster, n.env, n.app, n.memo.built, n.Scope, n.as(), n.namespace, l.namespaces[n]}
	old := n.memo.made
	m := old
	if m == nil || m.inputs != inputs || !slices.Equal(m.sources, n.memo.sources) || !maps.Equal(m.scopes, scopes) {
		m = &made{inputs: inputs, sources: slices.Clone(n.memo.sources), scopes: scopes}
		m.resources, m.faults = l.resources(n, scopes)
		if old != nil {
			share(m.resources, old.content)
		}
		m.refs = outsideRefs(m.resources)
		n.memo.made = m
	}
	outputs := map[resource.Ref]string{}
	for _, ref := range m.refs {
		n.polled = true
		if value, ok := l.output(ref); ok {
			outputs[ref] = value
		} else {
			n.Deferred = true
		}
	}
	if len(m.faults) > 0 {
		if !slices.ContainsFunc(m.faults, func(f string) bool { return !strings.Contains(f, resource.Unknown) }) && n.Deferred {
			// A stand-in for a value is no valid name, which says nothing of the real one.
			m.content = cmp.Or(m.content, resource.NewContent(nil, l.policy(n)))
			n.Content = m.content
			return nil
		}
		n.Errors = append(n.Errors, m.faults...)
		return nil
	}
	if m.content == nil || !maps.Equal(m.outputs, outputs) {
		m.outputs, m.content = outputs, resource.NewContent(fill(m.resources, outputs), l.policy(n))
		if old != nil && old != m && same(old.content, m.content) {
			m.content = old.content
			if len(m.refs) == 0 {
				m.resources = m.content.Resources
			}
		}
	}
	n.Content = m.content
	return nil
}

// share swaps in the resources that an earlier content has just so, since the
// journal keeps that content too.
func share(resources []*resource.Resource, earlier *resource.Content) {
	for i, r := range resources {
		if old := earlier.Find(r.ID); old != nil && reflect.DeepEqual(old, r) {
			resources[i] = old
		}
	}
}

func same(a, b *resource.Content) bool {
	return a != nil && a.Digest == b.Digest &&
		slices.EqualFunc(a.Resources, b.Resources, func(p, q *resource.Resource) bool { return p.Origin == q.Origin })
}

// outsideRefs lists the references that the unit's own resources cannot fill.
func outsideRefs(resources []*resource.Resource) (refs []resource.Ref) {
	for _, r := range resources {
		for _, ref := range r.Refs {
			if !slices.Contains(refs, ref) && !slices.ContainsFunc(resources, func(o *resource.Resource) bool { return o.ID == ref.ID }) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

func fill(resources []*resource.Resource, outputs map[resource.Ref]string) []*resource.Resource {
	filled := make([]*resource.Resource, len(resources))
	for i, r := range resources {
		filled[i] = r.Fill(func(ref resource.Ref) (string, bool) {
			value, ok := outputs[ref]
			return value, ok
		})
	}
	return filled
}

// scopes says which of the unit's custom kinds are namespaced. The revision's
// own CRDs outrank the cluster's.
func (l *load) scopes(ctx context.Context, n *node) map[groupKind]bool {
	var kinds []groupKind
	for _, r := range n.memo.sources {
		kinds = append(kinds, r.custom...)
	}
	if n.app != nil {
		for _, r := range n.app.Spec.Requires {
			kinds = append(kinds, kindOf(r.Version(), r.Kind))
		}
		if c := n.app.Spec.Components; c != nil {
			for _, k := range c.Kinds {
				kinds = append(kinds, kindOf(k.Version(), k.Kind))
			}
		}
	}
	scopes := map[groupKind]bool{}
	for _, kind := range kinds {
		namespaced, known := object.BuiltinScope(kind.group, kind.kind)
		if !known {
			namespaced, known = l.definitions[n.Scope][kind]
		}
		if !known {
			var err error
			if namespaced, known, err = n.site.namespaced(ctx, kind); err != nil {
				n.block(api.ReasonClusterUnreachable, "the scope of %s.%s is not known: %v", kind.kind, kind.group, err)
			}
		}
		if known {
			scopes[kind] = namespaced
		} else if l.options.Connect != nil {
			n.polled = true // an operator may yet install its CRD
		}
	}
	return scopes
}

// resources makes all of a unit's resources, or says what is wrong with them.
func (l *load) resources(n *node, scopes map[groupKind]bool) (resources []*resource.Resource, faults []string) {
	if n.app == nil && n.env == nil {
		return n.cloud.Resources, nil
	}
	generated := n.memo.built.Output
	objects := generated.Objects()
	for _, r := range n.memo.sources {
		for _, o := range r.result.Objects {
			next := object.Object{Body: o.Body, Origin: o.Origin, Generated: o.Generated, Sensitive: o.Sensitive}
			if len(r.accounts) > 0 {
				var err error
				if next.Body, err = generated.Inject(o.Body); err != nil {
					faults = append(faults, o.Origin+": "+err.Error())
					continue
				}
			}
			objects = append(objects, next)
		}
	}
	options := object.Options{Scope: n.Scope, Namespace: n.namespace, As: n.as()}
	options.Namespaced = func(group, kind string) (namespaced, known bool) {
		namespaced, known = scopes[groupKind{group, kind}]
		return namespaced, known
	}
	options.Ignore, options.Health = n.rules()
	resources, errs := object.Resources(objects, options)
	for _, err := range errs {
		faults = append(faults, err.Error())
	}
	if n.tenant != nil {
		n.shield(resources, options)
	}
	resources = generated.Finish(resources, n.Scope)
	held := make(map[resource.ID]bool, len(resources))
	for _, r := range resources {
		held[r.ID] = true
	}
	for _, r := range append(l.namespace(n, len(resources) > 0), n.watched(scopes)...) {
		if !held[r.ID] {
			held[r.ID], resources = true, append(resources, r)
		}
	}
	if n.tenant != nil {
		faults = append(faults, n.checkTenant(resources)...)
	}
	return resources, n.redact(faults)
}

// redact takes the secret values that the unit's sources saw out of messages.
func (n *node) redact(messages []string) []string {
	if len(messages) == 0 {
		return nil
	}
	values := map[int]string{}
	for _, r := range n.memo.sources {
		for _, value := range r.result.Secrets {
			values[len(values)] = value
		}
	}
	secret, _ := json.Marshal(struct { // strings cannot fail to encode
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		StringData map[int]string `json:"stringData"`
	}{"v1", "Secret", values})
	redactor := object.NewRedactor(nil, secret)
	for i, message := range messages {
		messages[i] = redactor.Text(message)
	}
	return messages
}

// namespace says how the unit's default namespace comes to exist, where no
// manifest owns it.
func (l *load) namespace(n *node, hasObjects bool) []*resource.Resource {
	origin := n.place.At("spec.namespace")
	required := []*resource.Resource{object.Required(n.Scope, "v1", "Namespace", "", n.namespace, "", origin)}
	ensured := []*resource.Resource{object.EnsuredNamespace(n.Scope, n.namespace, "", origin)}
	switch {
	case n.app == nil && l.namespaces[n]:
		// The App that renders it waits for this unit, so this unit cannot wait for it.
		if hasObjects {
			return ensured
		}
		return nil
	case n.env != nil && n.namespace == n.env.NamespaceName():
		if n.env.Spec.Namespace == "" {
			return nil
		}
		return required
	case n.namespace == "default":
		return nil
	case n.tenant != nil, n.app.Spec.CreateNamespace != nil && !*n.app.Spec.CreateNamespace:
		return required
	}
	return ensured
}

// watched makes the resources for an App's requires and components.
func (n *node) watched(scopes map[groupKind]bool) (resources []*resource.Resource) {
	if n.app == nil {
		return nil
	}
	namespace := func(apiVersion, kind, stated string) string {
		if namespaced, known := scopes[kindOf(apiVersion, kind)]; known && !namespaced {
			return ""
		}
		return cmp.Or(stated, n.namespace)
	}
	for i, r := range n.app.Spec.Requires {
		origin := n.place.At(fmt.Sprintf("spec.requires[%d]", i))
		resources = append(resources, object.Required(n.Scope, r.Version(), r.Kind, namespace(r.Version(), r.Kind, r.Namespace), r.Name, n.as(), origin))
	}
	if c := n.app.Spec.Components; c != nil {
		_, health := n.rules()
		for _, k := range c.Kinds {
			r := object.Counted(n.Scope, k.Version(), k.Kind, namespace(k.Version(), k.Kind, c.Namespace), c.Selector, n.as(), n.place.At("spec.components"))
			for _, rule := range health {
				if rule.Group == r.ID.Group && rule.Kind == r.ID.Kind {
					r.HealthRule = &rule.Rule
				}
			}
			resources = append(resources, r.Seal())
		}
	}
	return resources
}

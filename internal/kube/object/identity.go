package object

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windlass-cd/windlass/internal/resource"
)

// identify sets a draft's identity, and makes its body say the same.
func (u *unit) identify(d *draft) error {
	d.metadata, _ = d.doc["metadata"].(map[string]any)
	apiVersion, err1 := stringField(d.doc, "apiVersion")
	kind, err2 := stringField(d.doc, "kind")
	name, err3 := stringField(d.metadata, "name")
	namespace, err4 := stringField(d.metadata, "namespace")
	stem, err5 := stringField(d.metadata, "generateName")
	if err := cmp.Or(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	switch {
	case apiVersion == "" || kind == "":
		return errNotAnObject
	case err != nil || version.Version == "" || strings.ContainsFunc(apiVersion, blank):
		return fmt.Errorf("apiVersion %.80q must read like v1 or apps/v1", apiVersion)
	case len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0:
		return fmt.Errorf("kind %.80q is not the name of a kind", kind)
	case name == "" && stem == "":
		return fmt.Errorf("%s has no metadata.name", kind)
	case strings.ContainsFunc(name+stem+namespace, unicode.IsControl):
		return fmt.Errorf("%s %.80q has a control character in its name or namespace", kind, name+stem)
	}

	d.ID = resource.ID{Provider: resource.Kubernetes, Scope: u.Scope, Group: version.Group, Kind: kind, Name: name}
	delete(d.metadata, "namespace")
	if u.namespaced(version.Group, kind, namespace) {
		d.ID.Namespace = cmp.Or(namespace, u.Namespace, "default")
		d.metadata["namespace"], d.ImpliedNamespace = d.ID.Namespace, namespace == ""
	}
	dropServerFields(d.doc, d.metadata)
	d.labels, err1 = stringMap(d.metadata, "labels")
	d.annotations, err2 = stringMap(d.metadata, "annotations")
	if name == "" {
		delete(d.metadata, "name")
		hash := resource.Sum(string(d.stableBody(Encode(d.doc))))[:8]
		delete(d.metadata, "generateName")
		d.rename(stem[:min(len(stem), validation.DNS1123LabelMaxLength-len(hash))] + hash)
	}
	return cmp.Or(err1, err2)
}

func blank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

func separator(r rune) bool { return r == ',' || blank(r) }

func (d *draft) rename(name string) { d.ID.Name, d.metadata["name"] = name, name }

// suffixed stays within the 63 characters that a Job's name may have.
func suffixed(name, suffix string) string {
	if len(name)+len(suffix) <= validation.DNS1123LabelMaxLength {
		return name + suffix
	}
	suffix = resource.Sum(name)[:6] + suffix
	return name[:validation.DNS1123LabelMaxLength-len(suffix)] + suffix
}

func (u *unit) namespaced(group, kind, stated string) bool {
	if namespaced, known := BuiltinScope(group, kind); known {
		return namespaced
	}
	if def, ok := u.defined[groupKind(group, kind)]; ok {
		return def.Namespaced
	}
	if u.Namespaced != nil {
		if namespaced, known := u.Namespaced(group, kind); known {
			return namespaced
		}
	}
	return stated != "" || !seemsClusterWide(kind)
}

// checkNames refuses only what the server is sure to refuse. RBAC and
// aggregated APIs allow nearly any name.
func (u *unit) checkNames(id resource.ID) error {
	const label = "at most 63 lower-case letters, digits and dashes, with a letter or digit at each end"
	_, custom := u.defined[kindOf(id)]
	switch {
	case id.Namespace != "" && len(validation.IsDNS1123Label(id.Namespace)) > 0:
		return errors.New("a namespace must be " + label)
	case kindOf(id) == "Namespace" || kindOf(id) == "Service":
		if len(validation.IsDNS1123Label(id.Name)) > 0 {
			return errors.New("the name must be " + label)
		}
	case custom || id.Group == "" && id.Kind != "Event" || id.Group == "apps" || id.Group == "batch":
		if len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
			return errors.New("the name must be at most 253 lower-case letters, digits, dashes and dots, with a letter or digit at each end")
		}
	case id.Name == "." || id.Name == ".." || strings.ContainsAny(id.Name, "/%"):
		return errors.New(`the name may not be "." or "..", nor contain "/" or "%"`)
	}
	return nil
}

// EnsuredNamespace is a namespace that is created if it is missing, and never
// changed or deleted.
func EnsuredNamespace(scope, name, as, origin string) *resource.Resource {
	r := unmanaged(resource.Ensured, scope, "v1", "Namespace", "", name, as, origin)
	r.Early, r.Gate = true, true
	return r.Seal()
}

// Required is an object that must exist before its unit applies anything.
func Required(scope, apiVersion, kind, namespace, name, as, origin string) *resource.Resource {
	return unmanaged(resource.Required, scope, apiVersion, kind, namespace, name, as, origin).Seal()
}

// Counted stands for the objects that match a label selector, and count in the
// unit's health.
func Counted(scope, apiVersion, kind, namespace, selector, as, origin string) *resource.Resource {
	r := unmanaged(resource.Counted, scope, apiVersion, kind, namespace, selector, as, origin)
	r.Body = Encode(map[string]string{"apiVersion": apiVersion, "kind": kind})
	return r.Seal()
}

func unmanaged(use resource.Use, scope, apiVersion, kind, namespace, name, as, origin string) *resource.Resource {
	group := schema.FromAPIVersionAndKind(apiVersion, kind).Group
	if namespaced, known := BuiltinScope(group, kind); known && !namespaced {
		namespace = ""
	}
	metadata := map[string]string{"name": name}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	return &resource.Resource{
		ID:     resource.ID{Provider: resource.Kubernetes, Scope: scope, Group: group, Kind: kind, Namespace: namespace, Name: name},
		Body:   Encode(map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}),
		Origin: origin,
		Traits: resource.Traits{Use: use, As: as},
	}
}

package desired

import (
	"errors"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// claim is an Environment's statement that a folder belongs to a tenant.
type claim struct {
	folder string
	env    *manifest.Environment
	tenant *manifest.Tenant
	// void is true if a tenant may have written it. It confines, and grants nothing.
	void bool
}

// tenancy says which files are tenants'.
type tenancy struct {
	claims []claim
	via    map[string]string
	// unsure names a file whose claims cannot be read and are not remembered.
	unsure string
}

func (t tenancy) over(file string) []claim {
	var claims []claim
	for _, c := range t.claims {
		if link, ok := t.via[file]; manifest.Within(file, c.folder) || ok && manifest.Within(link, c.folder) {
			claims = append(claims, c)
		}
	}
	return claims
}

// tenancy gathers the claims. Every doubt is settled toward fewer rights.
func (l *load) tenancy(set *manifest.Set) (tenancy, error) {
	t := tenancy{via: set.Via}
	faulty := map[string]bool{}
	for _, f := range set.Files {
		faulty[f.Name] = len(f.Errors) > 0
		for _, env := range f.Environments {
			faulty[f.Name] = faulty[f.Name] || len(env.Errors) > 0
			for i := range env.Spec.Tenants {
				tenant := &env.Spec.Tenants[i]
				folder := env.Path(tenant.Path)
				if real, err := l.tree.Resolve(folder); err == nil {
					folder = real
				} else if errors.Is(err, tree.ErrBroken) {
					return t, err
				}
				if !manifest.Within(f.Name, folder) {
					t.claims = append(t.claims, claim{folder: folder, env: env, tenant: tenant})
				}
			}
		}
	}
	// A fault in an Environment's file must not set its tenants free.
	for _, c := range l.claims {
		if faulty[c.env.File] || len(set.Errors) > 0 {
			t.claims = append(t.claims, c)
		}
	}
	// A tenant cannot answer a claim by claiming the platform's folder in turn.
	standing := tenancy{via: set.Via}
	for _, c := range t.claims {
		if slices.ContainsFunc(l.claims, func(old claim) bool { return old.folder == c.folder }) {
			standing.claims = append(standing.claims, c)
		}
	}
	t.claims = slices.DeleteFunc(t.claims, func(c claim) bool { return len(standing.over(c.env.File)) > 0 })
	// With nothing remembered, a claim from a file that nobody claims settles it.
	sure := tenancy{via: set.Via}
	for _, c := range t.claims {
		if len(t.over(c.env.File)) == 0 {
			sure.claims = append(sure.claims, c)
		}
	}
	t.claims = slices.DeleteFunc(t.claims, func(c claim) bool { return len(sure.over(c.env.File)) > 0 })
	for i, c := range t.claims {
		t.claims[i].void = len(t.over(c.env.File)) > 0
	}
	type key struct {
		folder, env string
		void        bool
	}
	seen := map[key]bool{}
	t.claims = slices.DeleteFunc(t.claims, func(c claim) bool {
		k := key{c.folder, c.env.Metadata.Name, c.void}
		drop := seen[k]
		seen[k] = true
		return drop
	})
	for _, f := range set.Files {
		if f.HidesTenants && l.claims == nil && len(t.over(f.Name)) == 0 {
			t.unsure = f.Name
			return t, nil
		}
	}
	l.claims = append([]claim{}, t.claims...)
	return t, nil
}

func (l *load) refusePlaces(f *manifest.File, claims []claim) {
	if len(claims) == 0 {
		return
	}
	const refusal = "%s belongs to a tenant of the Environment %s, and may only hold Apps"
	for _, c := range f.Clusters {
		l.errors = append(l.errors, c.Errorf("kind", refusal, claims[0].folder, claims[0].env.Metadata.Name))
	}
	for _, e := range f.Environments {
		l.errors = append(l.errors, e.Errorf("kind", refusal, claims[0].folder, claims[0].env.Metadata.Name))
	}
}

func sameFolder(n *node, claims []claim) bool {
	return slices.ContainsFunc(claims, func(c claim) bool { return manifest.Within(n.place.File, c.folder) })
}

// granting returns the claim that gives an App its rights, or nil.
func granting(claims []claim, app *manifest.Instance) *claim {
	for i, c := range claims {
		if !c.void && !app.OnCluster && c.env.Metadata.Name == app.Target {
			return &claims[i]
		}
	}
	return nil
}

// foreignName says why an App in a tenant's folder may not have its unit's id,
// or returns "". Whoever has the id has the unit's objects pruned.
func (l *load) foreignName(id api.UnitID, app *manifest.Instance, claims []claim) string {
	const hint = "add it to apps in the tenant's entry of the Environment"
	c, old := granting(claims, app), l.valid[id]
	if c != nil && c.tenant.Apps.Has(app.Name) {
		return ""
	}
	if c != nil && len(c.tenant.Apps) > 0 {
		return app.Errorf("metadata.name", "the name is not one of the tenant's (%s); %s", strings.Join(c.tenant.Apps, ", "), hint)
	}
	if env := l.byID[api.EnvID(app.Target)]; env != nil {
		for _, other := range env.env.Spec.Tenants {
			if other.Apps.Has(app.Name) {
				return app.Errorf("metadata.name", "the name is reserved for the tenant %s", other.Path)
			}
		}
	}
	if old == nil || sameFolder(old, claims) || c != nil && len(c.env.Errors) == 0 && old.as() == c.tenant.User() {
		return ""
	}
	return app.Errorf("metadata.name", "the name belongs to another team's App, at %s; to hand that over, %s", old.app.Origin(), hint)
}

// strangerTo reports whether the unit is a tenant's App, and other is not that tenant's.
func (n *node) strangerTo(other *node) bool {
	return n != nil && len(n.claims) > 0 && !sameFolder(other, n.claims)
}

// confine binds an App in a tenant's folder to that tenant's rights.
func (n *node) confine(claims []claim) {
	before := len(n.Errors)
	defer func() { n.refused = len(n.Errors) > before || n.tenant == nil }()
	n.claims = claims
	c := granting(claims, n.app)
	if c == nil {
		var names []string
		for _, c := range claims {
			if !c.void {
				names = append(names, c.env.Metadata.Name)
			}
		}
		n.errorf(n.app.Field, "is in the tenant's folder %s, so it may only have environments: [%s]", claims[0].folder, strings.Join(names, ", "))
		return
	}
	if len(c.env.Errors) > 0 {
		return // the App waits for its Environment to be mended
	}
	n.tenant, n.folder, n.namespace = c.tenant, c.folder, c.tenant.Namespaces[0]
	spec := &n.app.Spec
	if spec.Namespace != "" && !slices.Contains(c.tenant.Namespaces, spec.Namespace) {
		n.errorf("spec.namespace", "namespace %q is not one of the tenant's: %s", spec.Namespace, strings.Join(c.tenant.Namespaces, ", "))
	}
	if spec.Approval == string(resource.ApproveNever) {
		n.errorf("spec.approval", "a tenant's App cannot turn approval off")
	}
	sources, fields := spec.EachSource()
	for i, s := range sources {
		// The agent's credentials would reach repositories that the tenant's do not.
		if s.Repo != "" && s.Chart == "" && !slices.Contains(c.tenant.Sources, s.Repo) {
			n.errorf(fields[i]+".repo", "a tenant's App cannot read another git repository, unless its exact URL is among the sources in the tenant's entry of the Environment")
		}
	}
}

// as is the user who reads and writes the unit's objects; empty is the agent.
func (n *node) as() string {
	if n.tenant == nil {
		return ""
	}
	return n.tenant.User()
}

// shield puts the objects that are made with the agent's rights out of reach of
// the tenant's rules, which could leave their fields out or quote them.
func (n *node) shield(resources []*resource.Resource, options object.Options) {
	generated := n.memo.built.Output
	options.Ignore, options.Health = n.parent.rules()
	plain, _ := object.Resources(generated.Objects(), options) // their faults have been reported
	for _, r := range plain {
		if !generated.ByAgent(r.ID) {
			continue
		}
		if i := slices.IndexFunc(resources, func(o *resource.Resource) bool { return o.ID == r.ID }); i >= 0 {
			resources[i] = r
		}
	}
}

// checkTenant refuses objects outside the tenant's namespaces, whatever its
// account may do. That goes for those that it only waits for too, because
// Windlass does not delete what some unit still wants.
func (n *node) checkTenant(resources []*resource.Resource) (faults []string) {
	for _, r := range resources {
		if r.As != "" && !slices.Contains(n.tenant.Namespaces, r.ID.Namespace) {
			faults = append(faults, r.Origin+": "+r.ID.String()+": a tenant's App may only have objects in the namespaces "+
				strings.Join(n.tenant.Namespaces, ", "))
		}
	}
	return faults
}

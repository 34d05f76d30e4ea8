package desired

import (
	"maps"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/platform"
)

// group shows each App the others of its Environment. One that has a fault, or
// is in an unreadable file, counts as it last was, so that a typo in it neither
// restarts the Apps that use it nor takes its topics away.
func (l *load) group() {
	valid := map[api.UnitID]*node{}
	members := map[string][]*platform.App{}
	join := func(n *node) *platform.App {
		member := &platform.App{Instance: n.app, Namespace: n.namespace, As: n.as(), Tenant: n.tenant}
		members[n.app.Target] = append(members[n.app.Target], member)
		return member
	}
	for _, n := range l.nodes {
		switch old := l.valid[n.ID]; {
		case n.app == nil:
		case len(n.app.Errors) == 0 && !n.refused:
			valid[n.ID] = &node{app: n.app, place: n.place, namespace: n.namespace, tenant: n.tenant}
			n.member = join(n)
		case old != nil:
			valid[n.ID] = old
			join(old)
		case !n.refused:
			join(n)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.valid)) {
		if l.byID[id] == nil && len(l.errors) > 0 {
			valid[id] = l.valid[id]
			join(valid[id])
		}
	}
	l.valid = valid

	settings := map[string]*platform.Environment{}
	for _, n := range l.nodes {
		name := n.ID.Place()
		if settings[name] == nil {
			settings[name] = platform.NewEnvironment(name, n.env, n.cluster, members[name])
		}
		n.setting = settings[name]
		if n.env != nil && n.app == nil {
			n.Info.Apps, n.Info.Prometheus = n.setting.Describe()
		}
		if n.member != nil && n.parentFault() == nil {
			n.Errors = append(n.Errors, n.setting.Check(n.member)...)
		}
	}
	for _, n := range l.nodes {
		if faulty := n.parentFault(); faulty != nil {
			n.block(api.ReasonParentInvalid, "%s is invalid: %s", faulty.ID, faulty.Errors[0])
		}
	}
}

package desired

import (
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/platform"
)

// group shows each App the others of its Environment. One that has a fault, or
// is in an unreadable file, counts as it last was, so that a typo in it neither
// restarts the Apps that use it nor takes its topics away.
func (l *layout) group() {
	members := map[string][]*platform.App{}
	join := func(n *node) *platform.App {
		member := &platform.App{Instance: n.app, Namespace: n.namespace, As: n.as(), Tenant: n.tenant}
		members[n.app.Target] = append(members[n.app.Target], member)
		return member
	}
	joinLastValid := func(id api.UnitID) bool {
		old := l.lastValidApp(id)
		if old != nil {
			l.lastValid[appKey+string(id)] = l.before[appKey+string(id)]
			join(old)
		}
		return old != nil
	}
	for _, n := range l.nodes {
		switch {
		case n.app == nil:
		case n.implicit:
			n.member = join(n)
		case len(n.app.Errors) == 0 && !n.refused:
			n.member, n.encoded = join(n), encodeApp(n, l.previous.byID[n.ID])
			l.lastValid[appKey+string(n.ID)] = n.encoded
		case !joinLastValid(n.ID) && !n.refused:
			join(n)
		}
	}
	if len(l.errors) > 0 {
		for _, id := range keysUnder(l.before, appKey) {
			if l.byID[api.UnitID(id)] == nil {
				joinLastValid(api.UnitID(id))
			}
		}
	}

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

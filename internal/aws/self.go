package aws

// This file keeps the agent from locking itself out.

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

// principal reduces an ARN, or its part from the account on, to what STS and
// IAM agree on: STS adds a session to a role's name and leaves out its path.
func principal(arn string) string {
	if _, rest, whole := strings.Cut(arn, "::"); whole {
		arn = rest
	}
	account, name, _ := strings.Cut(arn, ":")
	kind, name, _ := strings.Cut(name, "/")
	if kind == "assumed-role" {
		kind, name = "role", path.Dir(name)
	}
	return account + ":" + kind + "/" + path.Base(name)
}

// is reports whether the session's calls are made as that user or role.
func (s *session) is(arn string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.caller != "" && principal(s.caller) == principal(arn)
}

// protected reports whether a resource that has been observed is the agent's own
// role or access entry, which must be handed back instead of deleted.
func (p *Provider) protected(id resource.ID) bool {
	at := placeOf(id, "")
	var who string
	switch id.Kind {
	case spec.KindAccessEntry:
		_, who, _ = strings.Cut(id.Name, "/")
	case spec.KindRole:
		who = at.account + ":role/" + id.Name
	default:
		return false
	}
	var sessions []*session
	p.sessions.with(func(all map[place]*session) { sessions = slices.Collect(maps.Values(all)) })
	return slices.ContainsFunc(sessions, func(s *session) bool { return s.account == at.account && s.region == at.region && s.is(who) })
}

// ownAdminPolicy returns the administrator's policy if the agent would lose it
// by making its own entry as wanted. It could not go on, and the cluster's
// creator has that policy whatever git says.
func (s *scope) ownAdminPolicy(have, want spec.AccessEntry) (arn string, ok bool) {
	admin := find(without(have.Policies, want.Policies), func(arn string) bool { return path.Base(arn) == "AmazonEKSClusterAdminPolicy" })
	if admin == nil || s.led.Load() == nil || !s.is(want.Principal) {
		return "", false
	}
	return *admin, true
}

func keepOwnAccess(_ context.Context, j *job[spec.AccessEntry]) error {
	if arn, ok := j.ownAdminPolicy(val(j.have).Spec, j.want); ok {
		j.want.Policies = append(j.want.Policies, arn)
	}
	return nil
}

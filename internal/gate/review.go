package gate

import (
	"fmt"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

// masked stands for a value that a plan did not show. A review is planned without
// the keys, so it cannot vouch for a secret's value. The merged content, to which
// the grant is bound, does.
const masked = "*"

// maxFields is how many fields one difference names.
const maxFields = 5

// Reviewed records steps as a reviewer saw them.
func Reviewed(steps []api.Step) []unit.ReviewedStep {
	var seen []unit.ReviewedStep
	for _, s := range committed(steps) {
		// A digest for each field, so that a difference can be named.
		values := make([]string, len(s.Changes))
		for i, c := range s.Changes {
			values[i] = fieldDigest(c) + "=" + valueDigest(c)
		}
		seen = append(seen, unit.ReviewedStep{
			Action: s.Action, ID: s.ObjectID, UID: s.UID, Destructive: s.Destructive, Values: strings.Join(values, " "),
		})
	}
	return seen
}

func fieldDigest(c api.Change) string {
	// The server keeps a Secret's stringData as data.
	if rest, ok := strings.CutPrefix(c.Path, "stringData"); ok && c.Sensitive {
		c.Path = "data" + rest
	}
	return resource.Sum(c.Path)
}

func valueDigest(c api.Change) string {
	if c.Sensitive || c.Unknown {
		return masked
	}
	return resource.Sum(string(c.To))
}

// Unreviewed says how a plan goes beyond what was reviewed. Under the policy
// "always" every step counts, and otherwise only the destructive ones.
func Unreviewed(reviewed []unit.ReviewedStep, policy resource.Approval, steps []api.Step) []string {
	type key struct {
		resource.ID
		api.Action
	}
	seen := make(map[key]unit.ReviewedStep, len(reviewed))
	for _, r := range reviewed {
		seen[key{r.ID, r.Action}] = r
	}
	var differences []string
	for _, s := range committed(steps) {
		if !s.Destructive && policy != resource.ApproveAlways {
			continue
		}
		differs := func(how string) {
			differences = append(differences, fmt.Sprintf("%s %s %s", s.Action, s.ObjectID, how))
		}
		r, ok := seen[key{s.ObjectID, s.Action}]
		switch {
		case !ok:
			differs("was not in the reviewed plan")
		case r.UID != s.UID && s.Action != api.Run: // a hook's last run may have been cleaned up since
			differs("concerns another object than the one reviewed")
		case s.Destructive && !r.Destructive:
			differs("was not shown as destructive")
		case policy == resource.ApproveAlways:
			if fields := unreviewedFields(r, s); len(fields) > maxFields {
				differs(fmt.Sprintf("differs from the reviewed plan in %s and %d more", strings.Join(fields[:maxFields], ", "), len(fields)-maxFields))
			} else if len(fields) > 0 {
				differs("differs from the reviewed plan in " + strings.Join(fields, ", "))
			}
		}
	}
	return differences
}

func unreviewedFields(r unit.ReviewedStep, s api.Step) (paths []string) {
	shown := map[string]string{}
	for pair := range strings.FieldsSeq(r.Values) {
		field, value, _ := strings.Cut(pair, "=")
		shown[field] = value
	}
	for _, c := range s.Changes {
		was, ok := shown[fieldDigest(c)]
		now := valueDigest(c)
		// A review of an adoption shows what git states, and not what only the live object has.
		removal := !ok && s.Action == api.Adopt && len(c.To) == 0 && now != masked
		if !removal && (!ok || was != now && was != masked && now != masked) {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

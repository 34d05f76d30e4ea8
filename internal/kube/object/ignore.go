package object

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/windlass-cd/windlass/internal/resource"
)

// IgnoreRule leaves fields of the objects that it selects to others. An empty
// selector matches everything, * matches any text, and the core group is "core".
type IgnoreRule struct {
	Group, Kind, Namespace, Name string
	Paths                        []string
	// Origin is the "file:line" that declares it.
	Origin string
}

// compileRules checks the rules, and puts their paths in their one printed form.
func compileRules(rules []IgnoreRule) (checked []IgnoreRule, errs []error) {
	for _, rule := range rules {
		for _, pattern := range []string{rule.Group, rule.Kind, rule.Namespace, rule.Name} {
			if _, err := path.Match(pattern, ""); err != nil {
				errs = append(errs, at(rule.Origin, fmt.Errorf("ignore: %.80q is not a name or a pattern with *", pattern)))
			}
		}
		var paths []string
		for _, text := range rule.Paths {
			p, err := ParsePath(text)
			if err == nil {
				err = ignorable(p)
			}
			if err != nil {
				errs = append(errs, at(rule.Origin, fmt.Errorf("ignore: %w", err)))
				continue
			}
			paths = append(paths, p.String())
		}
		rule.Paths = paths
		checked = append(checked, rule)
	}
	return checked, errs
}

func (r IgnoreRule) matches(id resource.ID) bool {
	fits := func(pattern, value string) bool {
		ok, _ := path.Match(pattern, value) // compileRules reports a bad pattern
		return ok || pattern == ""
	}
	return fits(r.Group, cmp.Or(id.Group, "core")) && fits(r.Kind, id.Kind) && fits(r.Namespace, id.Namespace) && fits(r.Name, id.Name)
}

func (d *draft) readIgnore() error {
	paths, err := parsePaths(d.annotations[IgnoreAnnotation])
	for _, p := range paths {
		err = cmp.Or(err, ignorable(p))
		d.Ignore = append(d.Ignore, p.String())
	}
	if err != nil {
		return fmt.Errorf("annotation %s: %w", IgnoreAnnotation, err)
	}
	return nil
}

func ignorable(p Path) error {
	if coversIdentity(p) {
		return fmt.Errorf("%s identifies the object and cannot be ignored", p)
	}
	return nil
}

func coversIdentity(p Path) bool {
	metadata := Path{}.Field("metadata")
	return slices.ContainsFunc([]Path{
		Path{}.Field("apiVersion"), Path{}.Field("kind"), metadata.Field("name"), metadata.Field("namespace"),
	}, p.Covers)
}

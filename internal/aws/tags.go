package aws

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

// tagGap returns the tags to set, and those that Windlass set earlier and no
// longer wants.
func (j *job[S]) tagGap(in resource.Intent) (set map[string]string, unset []string) {
	if j.have.Partial {
		return nil, nil
	}
	set = map[string]string{}
	for key, value := range j.tags {
		if have, ok := j.have.Tags[key]; (!ok || have != value) && !strings.HasPrefix(key, "aws:") {
			set[key] = value
		}
	}
	ours := []string{AgentTag}
	if in.Restore != nil {
		ours = append(ours, IDTag, passwordTag, addonTag)
	}
	for _, r := range []*resource.Resource{in.Applied, in.Want} {
		var body spec.Body[json.RawMessage]
		if r != nil && json.Unmarshal(r.Body, &body) == nil {
			ours = slices.AppendSeq(ours, maps.Keys(body.Tags))
		}
	}
	slices.Sort(ours)
	for _, key := range slices.Compact(ours) {
		_, have := j.have.Tags[key]
		if _, want := j.tags[key]; have && !want {
			unset = append(unset, key)
		}
	}
	return set, unset
}

// tagChanges leaves out the provider's own tags, unless one is all that drifted.
func (j *job[S]) tagChanges(unset []string) []api.Change {
	have, want := fields{}, fields{}
	for _, key := range slices.AppendSeq(slices.Clone(unset), maps.Keys(j.tags)) {
		if key == passwordTag || val(j.have).Partial || j.have == nil && strings.HasPrefix(key, "windlass.dev/") {
			continue
		}
		if value, ok := j.tags[key]; ok {
			want[below("tags", key)] = asJSON(value)
		}
		if value, ok := val(j.have).Tags[key]; ok {
			have[below("tags", key)] = asJSON(value)
		}
	}
	return compare(have, want)
}

func tagMap[T any](tags []T, split func(T) (key, value *string)) map[string]string {
	m := map[string]string{}
	for _, tag := range tags {
		key, value := split(tag)
		m[val(key)] = val(value)
	}
	return m
}

func tagList[T any](tags map[string]string, join func(key, value *string) T) []T {
	return each(slices.Sorted(maps.Keys(tags)), func(key string) T { return join(&key, new(tags[key])) })
}

// retagWith makes whichever of a service's two tagging calls are needed.
func retagWith(set map[string]string, unset []string, tag, untag func() error) error {
	if len(set) > 0 {
		if err := tag(); err != nil {
			return err
		}
	}
	if len(unset) > 0 {
		return untag()
	}
	return nil
}

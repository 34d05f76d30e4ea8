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
func (j *job[S]) tagGap() (set map[string]string, unset []string) {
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
	if j.intent.Restore != nil {
		ours = append(ours, IDTag, passwordTag, addonTag)
	}
	for _, r := range []*resource.Resource{j.intent.Applied, j.intent.Want} {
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

// passwordTag holds a digest of a generated password, which AWS never returns.
const passwordTag = "windlass.dev/password-digest"

func passwordDigest(id resource.ID, password string) string {
	return resource.Sum(id.Scope, id.Name, password)
}

// resolvePassword makes the live password equal the wanted one if the tag says so.
func resolvePassword[S any](j *job[S], password func(*S) *string) {
	want := *password(&j.want)
	if want == "" {
		return
	}
	j.tags[passwordTag] = passwordDigest(j.id, want)
	if j.have != nil && (j.have.Partial || j.have.Tags[passwordTag] == j.tags[passwordTag]) {
		*password(&j.have.Spec) = want
	}
}

func passwordOf(r *resource.Resource) string {
	var body spec.Body[struct{ Password string }]
	_ = json.Unmarshal(r.Body, &body) // a body that cannot be read was never sent
	return body.Spec.Password
}

package aws

import (
	"encoding/json"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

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

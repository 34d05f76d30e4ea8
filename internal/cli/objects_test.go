package cli

import (
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/resource"
)

func TestRenderMasksSecretValuesWhereverTheyAre(t *testing.T) {
	for _, r := range []*resource.Resource{
		{ID: resource.ID{Kind: "Secret"}, Body: []byte(`{"stringData":{"shown":"hunter2"},` +
			`"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"hunter2"}}}`)},
		{ID: resource.ID{Kind: "Pod"}, Traits: resource.Traits{Sensitive: []string{"spec.containers[name=web].args[1]"}},
			Body: []byte(`{"spec":{"containers":[{"name":"web","args":["shown","hunter2"]}]}}`)},
	} {
		for _, show := range []bool{false, true} {
			got, err := objectYAML(r, show)
			if err != nil || strings.Contains(got, "hunter2") != show || !strings.Contains(got, "shown") {
				t.Errorf("%s with --show-secrets=%t: %v\n%s", r.ID.Kind, show, err, got)
			}
		}
	}
}

package e2e

import (
	"fmt"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
)

func TestSourceInAnotherRepositoryNeedsPermissionAndFollowsItsRef(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	library, url := s.git.MustCreate(t, "library"), s.git.URL("library")
	publish := func(value string) string {
		library.WriteAll(map[string]string{"base/all.yaml": configMap("library", value), "base/kustomization.yaml": "resources: [all.yaml]\n"})
		return library.MustPush(t, "Publish "+value)
	}
	first := publish("1")
	s.write("apps.yaml", declare("App", "following", fmt.Sprintf("source: {repo: %q, path: base}", url))+declare("App", "pinned", "source: ./pinned"))
	s.write("pinned/kustomization.yaml", fmt.Sprintf("namePrefix: pinned-\nresources: [%q]\n", url+"//base?ref="+first))
	agent := s.start()
	s.mentions("the message", s.endsAs("First", "app/local/following", api.Invalid).Message, "--allow-source")
	s.mentions("the message", s.reaches("app/local/pinned", api.Invalid).Message, "--allow-source")
	agent.Stop()

	s.start("--allow-source", url, "--remote-interval", "300ms")
	resolves := func(unit, commit string) {
		t.Helper()
		s.await(func(status *api.Status) error {
			u := status.Units[api.UnitID(unit)]
			if !status.Settled || u.State != api.Healthy || len(u.Info.Sources) != 1 || u.Info.Sources[0].Revision != commit {
				return fmt.Errorf("want %s healthy at %s", unit, commit)
			}
			return nil
		})
	}
	resolves("app/local/following", first)
	s.has("configmap/library", ".data.key", "1")
	resolves("app/local/following", publish("2"))
	s.has("configmap/library", ".data.key", "2")
	resolves("app/local/pinned", first)
	s.has("configmap/pinned-library", ".data.key", "1")

	library.Remove("base")
	library.Write("README.md", "moved")
	library.MustPush(t, "Remove the folder")
	s.reaches("app/local/following", api.Invalid)
	s.has("configmap/library", ".data.key", "2")
}

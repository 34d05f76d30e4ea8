package e2e

import (
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
)

// backUp saves the state as the manual says, and returns what restores it.
func (s *scene) backUp() (restore func()) {
	selector := "--selector=" + state.Label + "=" + s.name
	file := s.tempFile(s.kubectl("-n", state.Namespace, "get", "secrets", selector, "-o", "yaml"))
	return func() {
		s.kubectl("-n", state.Namespace, "delete", "secrets", selector)
		s.kubectl("-n", state.Namespace, "create", "-f", file)
	}
}

func TestARestoredBackupDeletesNothingThatWasHandedBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", configMap("web", "1")+secret("precious", "1"))
	agent := s.launch()
	same, restore := s.pinned("secret/precious"), s.backUp()
	s.write("web/all.yaml", configMap("web", "1")+annotated(secret("precious", "1"), `windlass.dev/prune: "false"`))
	s.sync("Mark it")
	s.write("web/all.yaml", configMap("web", "1"))
	s.sync("Hand it back")
	agent.Stop()

	restore()
	s.windlass("run", "--once")
	same()
	s.deletedNothing()
}

func TestARestoredBackupHealsNothingUntilACommitIsApplied(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", deployment("web", "web:1")+configMap("removed", "1"))
	agent := s.launch()
	restore := s.backUp()
	s.write("web/all.yaml", deployment("web", "web:2"))
	s.sync("Release 2")
	agent.Stop()

	restore()
	s.proxy.Reset()
	s.write("web/all.yaml", "kind: [")
	s.start()
	s.endsAs("Break the head", "app/local/web", api.Invalid)
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
	s.write("web/all.yaml", deployment("web", "web:2"))
	s.sync("Mend the head")
	s.has("deployment/web", imagePath, "web:2")
	s.gone("configmap/removed")
	s.kubectl("set", "image", "deployment/web", "main=web:by-hand")
	s.becomes("deployment/web", imagePath, "web:2")
}

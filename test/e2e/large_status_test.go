package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
)

func TestAStatusTooLargeForItsRecordIsShortened(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("sound.yaml", app("sound"))
	s.write("sound/all.yaml", configMap("sound", "1"))
	s.launch("--events=false")

	// Each error quotes a path that is missing, and that does not compress.
	const count = 3000
	var apps strings.Builder
	for i := range count {
		var path string
		for range 30 {
			path += "/" + rand.Text()
		}
		apps.WriteString(declare("App", fmt.Sprint("broken-", i), "source: {path: ."+path+"}"))
	}
	s.write("broken.yaml", apps.String())
	commit := s.push("Add Apps with long errors")
	status := s.settled(commit)

	if status.State != api.Invalid || len(status.Units) < count {
		t.Errorf("the status is %s with %d units, want Invalid with every unit", status.State, len(status.Units))
	}
	s.unitsAre(status.Units, api.Healthy, "sound")
	s.unitsAre(status.Units, api.Invalid, "broken-0", fmt.Sprint("broken-", count-1))
	s.says(status.Units["app/local/broken-0"].Message, "broken.yaml")
	shown := s.windlass("status")
	s.says(shown[:min(len(shown), 2000)], "Invalid at "+commit[:8], "shortened")

	s.repo.Remove("broken.yaml")
	if status = s.sync("Remove them"); len(status.Errors) > 0 {
		t.Errorf("a status that fits has the errors %q", status.Errors)
	}
}

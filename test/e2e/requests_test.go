package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/workload"
)

// asked counts, by verb, the requests that named an App's object, and starts a new count.
func (s *scene) asked() (byVerb map[string]int, total int) {
	requests := s.proxy.Requests()
	s.proxy.Reset()
	byVerb = map[string]int{}
	for _, r := range requests {
		if r.Namespace == s.ns && strings.HasPrefix(r.Name, "app-") {
			if r.DryRun {
				r.Verb = "dry run"
			}
			byVerb[r.Verb]++
		}
	}
	return byVerb, len(requests)
}

// No controller runs here, so nothing but the agent decides how many requests it
// needs. The test has the machine to itself, since state is written in batches.
func TestRequestsGrowWithWhatChanged(t *testing.T) {
	s := newSceneOn(t, sandbox.New(t, sandbox.Options{APIOnly: true}))
	apps := workload.Apps{Count: 1000, Namespace: s.ns}
	objects := apps.Count * workload.ObjectsPerApp
	wantAsked := func(what string, want map[string]int) {
		t.Helper()
		if got, _ := s.asked(); !cmp.Equal(want, got) {
			t.Errorf("%s asked %v about objects, want %v", what, got, want)
		}
	}

	s.repo.WriteAll(apps.Files(1))

	agent := s.launch("--lease-duration", "5m")
	got, total := s.asked()
	t.Logf("a first sync made %d requests, %v of them about objects", total, got)
	if got["patch"] != objects || got["dry run"] > 0 || got["get"] > objects/20 || total > objects*12/10 {
		t.Errorf("a first sync of %d objects made %d requests, %v of them about objects; want one write each and 1.2 each in all", objects, total, got)
	}

	s.repo.WriteAll(apps.ChangeOne(7, 2))
	if steps := s.plan().Units; len(steps) != 1 {
		t.Errorf("the plan has %d units, want 1", len(steps))
	}
	wantAsked("planning one change", map[string]int{"dry run": 1})
	s.sync("Change one App")
	wantAsked("one change", map[string]int{"dry run": 1, "patch": 1})

	for i := range 100 {
		s.repo.WriteAll(apps.ChangeOne(i, 3))
	}
	s.sync("Change a hundred Apps")
	wantAsked("a hundred changes", map[string]int{"dry run": 100, "patch": 100})

	s.write("README.md", "Nothing to apply.")
	s.sync("Change no App")
	wantAsked("an unrelated commit", map[string]int{})

	agent.Stop()
	s.start()
	s.sync("Start again")
	wantAsked("a restart", map[string]int{})
}

func TestAppsThatShareANamespaceCreateItAFewTimesAtMost(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	apps := workload.Apps{Count: 60, Namespace: s.ns + "-new"}
	for name, text := range apps.Files(1) {
		if strings.HasPrefix(name, "apps/") {
			text += "  namespace: " + apps.Namespace + "\n"
		}
		s.write(name, text)
	}
	s.launch()
	asked := slices.DeleteFunc(s.proxy.Requests(), func(r sandbox.Request) bool { return r.Resource != "namespaces" || r.Name != apps.Namespace })
	if len(asked) == 0 || len(asked) > apps.Count/2 {
		t.Errorf("%d Apps made %d requests about their namespace: %v", apps.Count, len(asked), asked)
	}
}

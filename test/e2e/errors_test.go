package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// mentions fails unless text has every one of the parts.
func (s *scene) mentions(what, text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if part = s.expand(part); !strings.Contains(text, part) {
			s.Errorf("%s does not mention %q:\n%s", what, part, text)
		}
	}
}

// deletedNothing fails if the agent has asked to delete anything but its own state.
func (s *scene) deletedNothing() {
	s.Helper()
	if deletes := slices.DeleteFunc(s.writes(), func(r sandbox.Request) bool { return !strings.HasPrefix(r.Verb, "delete") }); len(deletes) > 0 {
		s.Errorf("want nothing deleted, got %v", deletes)
	}
}

// failsWithOneLine runs a command that must fail with one message beside its log.
func (s *scene) failsWithOneLine(args []string, parts ...string) outcome {
	s.Helper()
	o := s.try(args...)
	if o.code != 1 || o.stdout != "" || strings.Count(o.stderr, "windlass: ") != 1 {
		s.Errorf("windlass %v: want exit 1 and one error, got %s", args, o)
	}
	_, message, _ := strings.Cut(o.stderr, "windlass: ")
	s.mentions("the error", message, parts...)
	return o
}

func TestFaultInTheRepositoryIsOneClearErrorAndDeletesNothing(t *testing.T) {
	t.Parallel()
	const db = "---\napiVersion: windlass.dev/v1\nkind: App\nmetadata: {name: database}\nspec:\n  source: {path: ./database}\n"
	for _, c := range []struct {
		name, file, content string
		want                []string
	}{
		{"broken manifest", "apps.yaml", app("web", "dependsOn: [database") + db, []string{"apps.yaml:6:"}},
		{"broken source file", "web/b.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\tname: b\n", []string{"web/b.yaml:4:", "tab"}},
		{"unknown field", "apps.yaml", app("web", "dependOn: [database]") + db, []string{"apps.yaml:6:", "dependOn", `"dependsOn"`}},
		{"missing dependency", "apps.yaml", app("web", "dependsOn: [databse]") + db, []string{"apps.yaml:6:", "databse", `"database"`}},
		{"cycle", "apps.yaml", app("web", "dependsOn: [database]") + db + "  dependsOn: [web]\n", []string{"apps.yaml:", "cycle", "app/local/web", "app/local/database"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.write("apps.yaml", app("web")+db)
			s.write("web/a.yaml", configMap("a", "1"))
			s.write("web/b.yaml", configMap("b", "1"))
			s.write("database/all.yaml", configMap("database", "1"))
			s.push("First")
			s.windlass("run", "--once")

			s.proxy.Reset()
			s.write(c.file, c.content)
			s.push("Break it")
			validated := s.try("validate")
			if validated.code != 1 || strings.Count(validated.stderr, ".yaml:") != 1 {
				t.Errorf("validate: want exit 1 and one error, got %s", validated)
			}
			s.mentions("validate", validated.stderr, c.want...)
			for _, args := range [][]string{{"plan"}, {"run", "--once"}} {
				o := s.try(args...)
				if o.code != 1 {
					t.Errorf("%v: want exit 1, got %s", args, o)
				}
				s.mentions(args[0], o.stdout, c.want...)
			}
			if status := must(s.status(t.Context()))(t); status.State != api.Invalid {
				t.Errorf("the state is %s, want Invalid", status.State)
			}
			if writes := s.writes(); len(writes) > 0 {
				t.Errorf("want the cluster left alone, got %v", writes)
			}
		})
	}
}

func TestWhatCannotBeReachedIsOneClearErrorAndDeletesNothing(t *testing.T) {
	t.Parallel()
	const wrong = "wrong-t0ken-value"
	once := []string{"run", "--once"}
	for name, check := range map[string]func(*scene){
		"repository down": func(s *scene) {
			s.git.SetDown(true)
			s.failsWithOneLine(once, s.url, "503")
		},
		"no such repository": func(s *scene) {
			s.failsWithOneLine(append(once, "--repo", s.git.URL("typo"), "--name", s.name+"-typo"), s.git.URL("typo"))
		},
		"no such branch": func(s *scene) {
			s.failsWithOneLine(append(once, "--branch", "mian", "--name", s.name+"-typo"), "mian", "branch")
		},
		"wrong git token": func(s *scene) {
			s.git.SetToken("right")
			s.env = []string{"WINDLASS_GIT_TOKEN=" + wrong}
			if o := s.failsWithOneLine(once, s.url, "credential"); strings.Contains(o.String(), wrong) {
				s.Errorf("the token was printed: %s", o)
			}
		},
		"cluster down": func(s *scene) {
			s.proxy.Refuse()
			for _, args := range [][]string{once, {"plan"}, {"status"}} {
				s.failsWithOneLine(args, strings.TrimPrefix(s.proxy.Config().Host, "https://"), "refused")
			}
		},
		"wrong cluster token": func(s *scene) {
			config := s.proxy.Config()
			config.BearerToken = wrong
			s.env = []string{"WINDLASS_KUBECONFIG=" + must(s.cluster.KubeconfigFor(config))(s.T)}
			for _, args := range [][]string{once, {"plan"}, {"status"}} {
				if o := s.failsWithOneLine(args, "Unauthorized"); strings.Contains(o.String(), wrong) {
					s.Errorf("the token was printed: %s", o)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.write("all.yaml", configMap("a", "1")+configMap("b", "1"))
			s.push("First")
			s.windlass("run", "--once")
			s.write("all.yaml", configMap("a", "1"))
			s.push("Remove one, which cannot be seen or done")
			check(s)
			if s.deletedNothing(); s.uid("configmap/b") == "" {
				t.Error("the ConfigMap is gone")
			}
		})
	}
}

func TestAgentReportsAGitOutageOnceAndOutlivesIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("a", "1"))
	agent := s.syncFirst()

	s.git.SetDown(true)
	s.await(func(status *api.Status) error {
		if !slices.ContainsFunc(status.Errors, func(e string) bool { return strings.Contains(e, s.url) }) {
			return fmt.Errorf("no error names %s", s.url)
		}
		return nil
	})
	polls := s.git.Counters().Requests
	sandbox.Eventually(t, func(context.Context) error {
		if n := s.git.Counters().Requests - polls; n < 3 {
			return fmt.Errorf("%d more polls, want 3", n)
		}
		return nil
	})
	s.mentions("status", s.windlass("status"), s.url)
	if n := strings.Count(agent.Log(), "cannot read the repository"); n != 1 {
		t.Errorf("the outage was logged %d times, want once", n)
	}

	s.git.SetDown(false)
	s.write("all.yaml", configMap("a", "2"))
	s.sync("Change it")
	s.has("configmap/a", ".data.key", "2")
	s.deletedNothing()
}

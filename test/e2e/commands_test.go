package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/status"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// exits runs a command that must end with a code.
func (s *scene) exits(code int, args ...string) outcome {
	s.Helper()
	o := s.try(args...)
	if o.code != code {
		s.Fatalf("windlass %s: want exit %d, got %s", strings.Join(args, " "), code, o)
	}
	return o
}

func (s *scene) branchFile(name string) string {
	s.Helper()
	return must(s.repo.Show(status.DefaultBranch, s.name+"/"+name))(s.T)
}

func TestPlanExitCodeTellsChangesFromErrors(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", deployment("web", "web:1"))
	s.exits(0, "plan")
	s.exits(2, "plan", "--detailed-exitcode")
	if writes := s.proxy.Writes(); len(writes) > 0 {
		t.Errorf("plan wrote %v", writes)
	}
	s.push("First")
	s.windlass("run", "--once")
	s.exits(0, "plan", "--detailed-exitcode")

	s.write("all.yaml", deployment("web", "web:2"))
	for _, format := range []string{"text", "json", "markdown"} {
		s.mentions("the plan as "+format, s.exits(2, "plan", "--detailed-exitcode", "-o", format).stdout,
			"spec.template.spec.containers[name=main].image", "web:1", "web:2")
	}
	s.write("all.yaml", strings.Replace(deployment("web", "web:2"), "replicas", "replcas", 1))
	s.mentions("the plan", s.exits(1, "plan", "--detailed-exitcode").stdout, "all.yaml:", "replcas")
	s.has("deployment/web", imagePath, "web:1")
}

func TestReadOnlyAgentWritesOnlyTheStatusBranch(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("a", "1")+configMap("b", "1"))
	s.push("First")
	observe := func(want api.State) {
		t.Helper()
		s.proxy.Reset()
		code := 1
		if want == api.Healthy {
			code = 0
		}
		s.exits(code, "run", "--once", "--read-only")
		if writes := s.proxy.Writes(); len(writes) > 0 {
			t.Errorf("a read-only agent wrote %v", writes)
		}
		var published api.Status
		if err := json.Unmarshal([]byte(s.branchFile("status.json")), &published); err != nil || published.State != want {
			t.Errorf("the branch says %s (%v), want %s", published.State, err, want)
		}
	}
	observe(api.Drifted)
	s.windlass("run", "--once")
	observe(api.Healthy)
	s.write("all.yaml", configMap("a", "2"))
	s.push("Change one and remove the other")
	observe(api.Drifted)
}

func TestOnceNamesALiveHolderAndWaitsOutADeadOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.env = []string{"WINDLASS_LEASE_DURATION=10s"}
	s.write("all.yaml", configMap("a", "1"))
	agent := s.syncFirst()
	s.failsWithOneLine([]string{"run", "--once"}, must(os.Hostname())(t))

	agent.Kill()
	s.write("all.yaml", configMap("a", "2"))
	s.push("Change it")
	s.windlass("run", "--once")
	s.has("configmap/a", ".data.key", "2")
}

func TestStatusWaitEndsWithTheOutcomeOfACommit(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web")+"---\n"+app("other"))
	s.write("web/all.yaml", deployment("web", "web:1"))
	s.write("other/all.yaml", configMap("other", "1"))
	s.syncFirst()

	s.write("web/all.yaml", deployment("web", "web:2"))
	passedOver := must(s.repo.Commit("Release"))(t)
	s.mentions("the wait", s.exits(1, "status", "--wait", "HEAD", "--wait-timeout", "3s").stderr, "gave up")
	s.write("other/all.yaml", configMap("other", "2"))
	s.push("Push it along with another")
	s.windlass("status", "--wait", passedOver[:8])
	s.has("deployment/web", ".status.updatedReplicas", "1")
	s.has("deployment/web", imagePath, "web:2")

	s.write("web/all.yaml", deployment("web", notAnImage))
	s.push("Break it")
	s.mentions("the outcome", s.exits(1, "status", "--wait", "HEAD").stdout, "RolledBack", "InvalidImageName", "windlass retry app/local/web")
	s.exits(0, "status", "app/local/other", "--wait", "HEAD")
}

// stoppedMidWrite starts an agent and sends it SIGTERM while the proxy holds its first write.
func stoppedMidWrite(t *testing.T) (s *scene, agent *programs.Process, release func()) {
	s = newScene(t)
	s.write("all.yaml", configMap("settings", "1")+
		strings.Replace(deployment("web", "web:1"), "name: main", "name: main, envFrom: [{configMapRef: {name: settings}}]", 1))
	s.push("First")
	arrived, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	s.proxy.Inject(sandbox.First(1, func(r sandbox.Request) bool { return r.IsWrite() && r.Name == "settings" }), sandbox.Before(func() {
		close(arrived)
		<-released
	}))
	agent = s.start("--lease-duration", "10s")
	select {
	case <-arrived:
	case <-agent.Done():
		t.Fatal("the agent ended before its first write")
	}
	terminate(t, agent)
	if err := agent.WaitReady(t.Context(), func(context.Context) error {
		if !strings.Contains(agent.Log(), "stopping") {
			return errors.New("the agent has not said that it is stopping")
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return s, agent, release
}

func terminate(t *testing.T, p *programs.Process) {
	t.Helper()
	if err := must(os.FindProcess(p.PID()))(t).Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}

func TestSignalFinishesTheWriteInFlightAndStartsNoOther(t *testing.T) {
	t.Parallel()
	s, agent, release := stoppedMidWrite(t)
	release()
	if err := agent.Wait(); err != nil {
		t.Errorf("the agent ended with %v, want success", err)
	}
	s.has("configmap/settings", ".data.key", "1")
	s.has("deployment/web", imagePath, "")

	if o := s.exits(0, "run", "--once"); strings.Contains(o.stderr, "waiting for the lease") {
		t.Errorf("the lease was not given up: %s", o)
	}
	s.has("deployment/web", imagePath, "web:1")
}

func TestSecondSignalExitsAtOnceAndTheNextRunFinishes(t *testing.T) {
	t.Parallel()
	s, agent, release := stoppedMidWrite(t)
	terminate(t, agent)
	if err := agent.Wait(); err == nil {
		t.Error("the agent ended with success, want it cut short")
	}
	release()
	s.windlass("run", "--once")
	s.has("deployment/web", imagePath, "web:1")
}

func TestStatusBranchTellsWhatHappenedAndWhatToDo(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const password = "canary-passw0rd"
	s.write("apps.yaml", app("db")+"---\n"+app("web", "dependsOn: [db]", "descriptor: {owners: [shop-team], links: ['https://example.com/runbook']}"))
	s.write("db/all.yaml", configMap("db", "1"))
	s.write("web/all.yaml", deployment("web", "web:1")+secret("login", password))
	good := s.push("First")
	s.windlass("run", "--once")
	s.write("web/all.yaml", deployment("web", notAnImage)+secret("login", password+"2"))
	bad := s.push("Break it")
	s.exits(1, "run", "--once")

	// Scripts read these names, so they are spelled out here.
	type unit struct{ State, Reason, AppliedRevision string }
	type document struct {
		Version         int
		Revision, State string
		Units           map[string]unit
	}
	var got document
	if err := json.Unmarshal([]byte(s.branchFile("status.json")), &got); err != nil {
		t.Fatal(err)
	}
	want := document{1, bad, "RolledBack", map[string]unit{
		"app/local/db":  {"Healthy", "", good},
		"app/local/web": {"RolledBack", "InvalidImageName", good},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("status.json, -want +got:\n%s", diff)
	}
	s.mentions("README.md", s.branchFile("README.md"),
		"RolledBack", "InvalidImageName", "windlass retry app/local/web", "shop-team", "https://example.com/runbook", "```mermaid")

	plans := slices.DeleteFunc(must(s.repo.Files(status.DefaultBranch))(t), func(name string) bool { return !strings.HasPrefix(name, s.name+"/plans/") })
	if len(plans) != 3 {
		t.Fatalf("the plans are %v, want one for each attempt", plans)
	}
	s.mentions("the last plan", must(s.repo.Show(status.DefaultBranch, plans[2]))(t), "web:1", notAnImage)

	messages := must(s.repo.Log(status.DefaultBranch))(t)
	for _, message := range messages {
		s.mentions("a status commit", message, "[skip ci]")
	}
	s.mentions("the last status commit", messages[0], "app/local/web", "RolledBack")
	if base, err := s.repo.Git("--git-dir", s.repo.Bare, "merge-base", "main", status.DefaultBranch); err == nil {
		t.Errorf("the branches share the commit %s", base)
	}
	history := s.repo.MustGit(t, "--git-dir", s.repo.Bare, "log", "-p", status.DefaultBranch)
	if encoded := s.field("secret/login", ".data.key"); strings.Contains(history, password) || strings.Contains(history, encoded) {
		t.Errorf("the Secret's value is on the branch:\n%s", history)
	}
}

func TestRepositoryIsReachedInEveryUsualWay(t *testing.T) {
	t.Parallel()
	serve := func(s *scene, options gitserver.Options) {
		s.git = gitserver.New(s.T, options)
		s.repo = s.git.MustCreate(s.T, "repo")
	}
	for name, flags := range map[string]func(*scene) []string{
		"SSH": func(s *scene) []string {
			serve(s, gitserver.Options{SSH: true})
			return []string{"--repo", s.git.SSHURL("repo"), "--ssh-key-file", s.git.KeyFile, "--ssh-known-hosts-file", s.git.KnownHostsFile}
		},
		"HTTPS with a token": func(s *scene) []string {
			serve(s, gitserver.Options{TLS: true, Token: "t0ken"})
			s.env = []string{"WINDLASS_GIT_TOKEN=t0ken"}
			return []string{"--repo", s.repo.URL, "--git-ca-file", s.git.CAFile}
		},
		"bare folder": func(s *scene) []string { return []string{"--repo", s.repo.Bare} },
		"file URL":    func(s *scene) []string { return []string{"--repo", "file://" + s.repo.Bare} },
		"work tree": func(s *scene) []string {
			s.repo.Bare = s.repo.Dir + "/.git" // where the status branch is looked for
			return []string{"--repo", "."}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			run := append([]string{"run", "--once"}, flags(s)...)
			for i := range 2 {
				s.write("all.yaml", configMap("a", fmt.Sprint(i)))
				commit := s.push("Change it")
				s.write("all.yaml", configMap("a", "not committed"))
				s.windlass(run...)
				s.has("configmap/a", ".data.key", fmt.Sprint(i))
				s.mentions("status.json", s.branchFile("status.json"), commit)
			}
		})
	}
}

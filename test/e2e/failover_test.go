package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// replica is a second process of the scene's agent, with a proxy of its own.
func (s *scene) replica() *scene {
	other := *s
	other.proxy, other.home = must(s.cluster.Proxy())(s.T), s.TempDir()
	s.Cleanup(other.proxy.Close)
	return &other
}

func containing(text string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return fmt.Errorf("%q is not in:\n%s", want, text)
		}
	}
	return nil
}

// logs waits for a process to log something.
func (s *scene) logs(p *programs.Process, want string) {
	s.Helper()
	sandbox.Eventually(s.T, func(context.Context) error { return containing(p.Log(), want) })
}

func httpGet(ctx context.Context, address, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, body)
	}
	return string(body), err
}

// version writes an App whose Deployment is applied after its ConfigMap.
func (s *scene) version(tag string, spec ...string) {
	s.write("web.yaml", app("web", spec...))
	s.write("web/all.yaml", configMap("settings", tag)+strings.Replace(deployment("web", "web:"+tag),
		"name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1))
}

func (s *scene) runsVersion(tag string) {
	s.Helper()
	if settings, image := s.field("configmap/settings", ".data.key"), s.field("deployment/web", imagePath); settings != tag || image != "web:"+tag {
		s.Errorf("the cluster has settings %s and image %s, want version %s", settings, image, tag)
	}
}

// frozen reports whether every thread of a process has stopped, as far as /proc tells.
func frozen(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is valid
	for _, name := range threads {
		if stat, err := os.ReadFile(name); err == nil && !strings.Contains(string(stat), ") T ") {
			return false
		}
	}
	return true
}

func TestStandbyFinishesWhatTheLeaderBegan(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		signal syscall.Signal
		// after is the resource whose write is the leader's last.
		after, tag string
	}{
		"killed between two writes":           {syscall.SIGKILL, "configmaps", "2"},
		"killed before a rollback":            {syscall.SIGKILL, "deployments", "broken"},
		"frozen between two writes":           {syscall.SIGSTOP, "configmaps", "2"},
		"frozen until its rollback falls due": {syscall.SIGSTOP, "deployments", "broken"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.version("1")
			leader := s.start("--lease-duration", "5s")
			s.sync("Version 1")
			other := s.replica()
			s.logs(other.start("--lease-duration", "5s"), "waiting for the lease")

			s.proxy.Inject(sandbox.First(1, func(r sandbox.Request) bool { return r.IsWrite() && r.Namespace == s.ns && r.Resource == c.after }),
				sandbox.After(func() {
					_ = syscall.Kill(leader.PID(), c.signal)
					// A signal takes a moment to reach every thread, and the reply must not overtake it.
					for c.signal == syscall.SIGSTOP && t.Context().Err() == nil && !frozen(leader.PID()) {
						time.Sleep(time.Millisecond)
					}
				}))
			want, runs, timeout := api.Healthy, c.tag, "5m"
			if c.tag == "broken" {
				want, runs, timeout = api.RolledBack, "1", "8s"
			}
			s.version(c.tag, "timeout: "+timeout)
			if status := s.settled(s.push("Version " + c.tag)); status.State != want {
				t.Fatalf("want %s, got %s", want, s.try("status"))
			}
			s.runsVersion(runs)
			if len(other.writes()) == 0 {
				t.Fatal("the standby wrote nothing, so the leader was not stopped in the middle")
			}
			if c.signal == syscall.SIGKILL {
				return
			}

			s.version("3")
			last := s.sync("Version 3").Revision
			pushed := func(context.Context) error {
				text, _ := s.repo.Show("windlass/status", s.name+"/status.json")
				return containing(text, `"revision": "`+last, `"settled": true`)
			}
			sandbox.Eventually(t, pushed)
			s.proxy.Reset()
			if err := syscall.Kill(leader.PID(), syscall.SIGCONT); err != nil {
				t.Fatal(err)
			}
			s.logs(leader, "standing by")
			s.logs(leader, "waiting for the lease")
			for _, r := range s.proxy.Writes() {
				// The server refuses its writes to the Lease and to the state's head, which
				// name a version; it may have given one up before the refusal came.
				versioned := r.Verb == "update" && (r.Resource == "leases" || strings.HasSuffix(r.Name, ".head"))
				if r.Status < 300 && r.Resource != "events" && (!versioned || r.Status != 0) {
					t.Errorf("the thawed leader wrote: %s", r)
				}
			}
			s.runsVersion("3")
			if err := pushed(t.Context()); err != nil || s.settled(last).State != api.Healthy {
				t.Errorf("the thawed leader changed the status: %v", err)
			}
		})
	}
}

func TestABackupMadeAsTheManualSaysRestoresTheInventory(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("stays", "1")+configMap("leaves", "1"))
	s.push("Add two")
	s.windlass("run", "--once")

	label := state.Label + "=" + s.name
	backup := s.kubectl("-n", state.Namespace, "get", "secrets", "-l", label, "-o", "yaml")
	s.kubectl("-n", state.Namespace, "delete", "secrets", "-l", label)
	must(s.cluster.KubectlWithInput(t.Context(), backup, "create", "-f", "-"))(t)

	s.write("all.yaml", configMap("stays", "1"))
	s.push("Remove one")
	s.windlass("run", "--once")
	if s.uid("configmap/leaves") != "" {
		t.Error("what left git was not deleted, so the inventory was lost")
	}
}

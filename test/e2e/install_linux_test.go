package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// installed is an agent's Deployment, with a process for each pod that the
// sandbox reports as ready. A pod whose image crashes never gets one.
type installed struct {
	*scene
	pods map[string]*runningPod
}

func (in *installed) readyPods(ctx context.Context) []corev1.Pod {
	list := must(in.cluster.Client().CoreV1().Pods(state.Namespace).List(ctx, metav1.ListOptions{}))(in.T)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready
	})
}

// settle plays the kubelet until the agent is done with a commit.
func (in *installed) settle(commit string) (status *api.Status) {
	in.Helper()
	sandbox.Eventually(in.T, func(ctx context.Context) (err error) {
		gone := maps.Clone(in.pods)
		for _, pod := range in.readyPods(ctx) {
			if delete(gone, pod.Name); in.pods[pod.Name] == nil {
				in.pods[pod.Name] = in.runPod(pod)
			}
		}
		for name, pod := range gone {
			if pod.Stop(); pod.Wait() != nil {
				in.Fatalf("%s did not stop cleanly: %v", name, pod.Wait())
			}
			delete(in.pods, name)
		}
		if status, err = in.status(ctx); err == nil && (status.Revision != commit || !status.Settled) {
			err = fmt.Errorf("%s has not settled: %+v", commit, status)
		}
		return err
	})
	return status
}

func (in *installed) expect(status *api.Status, want api.State) {
	in.Helper()
	if status.State != want {
		in.Fatalf("want %s, got %s", want, in.try("status"))
	}
}

func TestInstalledAgentSyncsTheExampleAndSurvivesItsOwnBadUpgrade(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, sandbox.New(t, sandbox.Options{}))
	s.git = gitserver.New(t, gitserver.Options{TLS: true, Token: "first-token"})
	s.repo, s.url, s.name = s.git.MustCreate(t, "repo"), s.git.URL("repo"), "default"
	s.env = []string{"WINDLASS_NAMESPACE=", "WINDLASS_GIT_TOKEN=first-token", "WINDLASS_GIT_CA_FILE=" + s.git.CAFile}
	in := &installed{s, map[string]*runningPod{}}
	system := func(args ...string) string { return s.kubectl(append([]string{"-n", state.Namespace}, args...)...) }

	s.repo.Copy("../../examples/repo", ".")
	commit := s.push("Fork the example")
	s.windlass("install", "--image", "windlass:1", "--wait")
	in.expect(in.settle(commit), api.Healthy)
	if len(in.pods) != 2 {
		t.Fatalf("%d replicas run, want 2", len(in.pods))
	}
	workload := s.kubectl("-n", "prod", "get", "deployment/storefront", "-o", "jsonpath={.metadata.uid} {.status.readyReplicas}")
	sandbox.Eventually(t, func(context.Context) error {
		return containing(system("get", "events", "--field-selector", "involvedObject.name=prod.orders"), "app/prod/orders is Healthy")
	})
	var leaders int
	for _, pod := range in.pods {
		metrics := must(httpGet(t.Context(), pod.address, "/metrics"))(t)
		if strings.Contains(metrics, `windlass_leader{agent="default"} 1`) {
			leaders++
			s.ok(containing(metrics, `windlass_unit_state{agent="default",state="Healthy",unit="app/prod/orders"} 1`,
				`windlass_kubernetes_requests_total{agent="default",cluster="local"`))
		}
		promtool := exec.Command(programs.Require(t, programs.Promtool, "promtool"), "check", "metrics")
		promtool.Stdin = strings.NewReader(metrics)
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool: %v\n%s", err, out)
		}
	}
	if leaders != 1 {
		t.Errorf("%d leaders", leaders)
	}

	t.Log("the token rotates, and the agent takes its own objects over from git")
	s.git.SetToken("second-token")
	s.env = append(s.env, "WINDLASS_GIT_TOKEN=second-token")
	s.windlass("install", "--image", "windlass:1")
	for _, pod := range in.readyPods(t.Context()) {
		for _, volume := range pod.Spec.Volumes {
			s.fillVolume(pod, volume, in.pods[pod.Name].volumes[volume.Name])
		}
	}
	first := slices.Sorted(maps.Keys(in.pods))
	upgrade := func(image, timeout string) *api.Status {
		manifest := s.windlass("install", "--image", image, "--print")
		if strings.Contains(manifest, "second-token") {
			t.Fatal("the token was printed")
		}
		s.write("windlass/agent.yaml", manifest)
		s.write("windlass.yaml", app("windlass", "timeout: "+timeout))
		return in.settle(s.push("Run " + image))
	}
	samePods := func() bool { return slices.Equal(first, slices.Sorted(maps.Keys(in.pods))) }
	if in.expect(upgrade("windlass:1", "5m"), api.Healthy); !samePods() {
		t.Error("taking itself over restarted the agent")
	}

	t.Log("a version that crashes is rolled back by the pods that it was to replace")
	if in.expect(upgrade("windlass:crash", "10s"), api.RolledBack); !samePods() {
		t.Error("an old pod was stopped for a new one that never became ready")
	}
	if image := system("get", "deployment/windlass", "-o", "jsonpath={"+imagePath+"}"); image != "windlass:1" {
		t.Errorf("the image is %s", image)
	}

	t.Log("a good version replaces the leader that applied it, and finishes the attempt")
	in.expect(upgrade("windlass:2", "5m"), api.Healthy)
	for _, pod := range in.readyPods(t.Context()) {
		if pod.Spec.Containers[0].Image != "windlass:2" {
			t.Errorf("%s still runs %s", pod.Name, pod.Spec.Containers[0].Image)
		}
	}

	t.Log("uninstalling leaves workloads and state")
	for _, pod := range in.pods {
		pod.Stop() // the sandbox ends pods at once, without waiting for these processes
	}
	s.windlass("uninstall")
	if left := system("get", "deployments,pods,clusterroles", "-l", "app.kubernetes.io/name=windlass", "-o", "name"); left != "" {
		t.Errorf("left: %s", left)
	}
	if now := s.kubectl("-n", "prod", "get", "deployment/storefront", "-o", "jsonpath={.metadata.uid} {.status.readyReplicas}"); now != workload {
		t.Errorf("the workload was %s and is %s", workload, now)
	}
	system("get", "secret/windlass.default.head")
}

func TestKustomizationRunsWithTheOverlayInTheManual(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, sandbox.New(t, sandbox.Options{}))
	_, overlay, _ := strings.Cut(string(must(os.ReadFile("../../docs/install.md"))(t)), "# kustomization.yaml\n")
	overlay, _, _ = strings.Cut(overlay, "```")
	s.repo.Copy("../../deploy", "deploy")
	s.write("kustomization.yaml", strings.Replace(overlay, "https://git.example.com/platform.git", s.url, 1))
	s.kubectl("-n", state.Namespace, "apply", "--server-side", "--force-conflicts", "-k", s.repo.Dir)
	token := filepath.Join(t.TempDir(), "token")
	s.ok(os.WriteFile(token, []byte("any"), 0o600))
	s.kubectl("-n", state.Namespace, "create", "secret", "generic", "windlass", "--from-file=git-token-file="+token)

	s.name = "default"
	s.write("clusters/web.yaml", strings.Replace(configMap("web", "1"), "name: web", "name: web, namespace: $NS", 1))
	in := &installed{s, map[string]*runningPod{}}
	in.expect(in.settle(s.push("Add a ConfigMap")), api.Healthy)
	if got := s.field("configmap/web", ".data.key"); got != "1" {
		t.Errorf("the ConfigMap has %q", got)
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// buildCommit builds the agent as it was at a commit of this repository.
func buildCommit(t *testing.T, commit string) string {
	t.Helper()
	dir := t.TempDir()
	runProgram(t, must(programs.ModuleRoot())(t), nil, "git", "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	runProgram(t, dir, nil, "tar", "-xf", "source.tar")
	runProgram(t, dir, nil, "go", "build", "-ldflags=-s -w", "-o", "windlass", "./cmd/agent")
	return filepath.Join(dir, "windlass")
}

// runningPods gives the UID of each pod of a Deployment, except those with these images.
func (s *scene) runningPods(except ...string) map[string]string {
	s.Helper()
	pods := map[string]string{}
	for _, pod := range must(s.cluster.Client().CoreV1().Pods(s.ns).List(s.Context(), metav1.ListOptions{}))(s.T).Items {
		if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "ReplicaSet" && !slices.Contains(except, pod.Spec.Containers[0].Image) {
			pods[pod.Name] = string(pod.UID)
		}
	}
	return pods
}

func TestUpgradeCarriesOnFromAnEarlierVersionsState(t *testing.T) {
	from := os.Getenv("WINDLASS_UPGRADE_FROM")
	if from == "" {
		t.Skip("it builds an earlier commit; run `make upgrade`")
	}
	earlier := buildCommit(t, from)
	s := newScene(t)
	s.program, s.env = earlier, []string{"USER=oncall"}
	slow := "rolling:slow-" + s.ns
	release := func(app, image string) { s.write(app+"/all.yaml", deployment(app, image)) }

	s.write("apps.yaml", strings.Join([]string{
		app("held", "timeout: 10s"), app("back"), app("paused"), app("rolling", "timeout: 30m"), app("approved", "approval: always", "dependsOn: [rolling]"), app("chart"),
	}, "---\n"))
	for _, app := range []string{"held", "back", "paused", "rolling"} {
		release(app, app+":1")
	}
	s.write("approved/all.yaml", configMap("approved", "1"))
	// These two have generated credentials, whose checksums are in their pod templates.
	s.write("platform.yaml", declare("Environment", "dev", "namespace: $NS", "providers: {database: local, cache: local}")+
		declare("App", "orders", "environments: [dev]", "needs: {database: true, cache: true}", `workloads: [{name: api, image: "orders:1"}]`))
	s.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}\n")
	s.write("chart/templates/secret.yaml", secret("chart", "{{ randAlphaNum 24 }}"))
	s.write("chart/templates/deployment.yaml", strings.Replace(deployment("chart", "chart:1"), "metadata: {labels:",
		`metadata: {annotations: {checksum: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum | quote }} }, labels:`, 1))
	agent := s.start()
	s.sync("First\n\nWindlass-Approve: app/local/approved")

	release("held", "held:broken")
	release("back", "back:2")
	s.endsAs("Break one App and release another", "app/local/held", api.RolledBack)
	s.operate("rollback", "app/local/back")
	s.operate("pause", "app/local/paused", "--reason", "by hand")
	s.kubectl("scale", "deployment/paused", "--replicas=2")
	s.kubectl("rollout", "status", "deployment/paused")

	// The approval cannot be used until the rollout ends.
	release("paused", "paused:2")
	release("rolling", slow)
	s.write("approved/all.yaml", configMap("approved", "2"))
	s.push("Start a slow rollout\n\nWindlass-Approve: app/local/approved")
	sandbox.Eventually(t, func(context.Context) error {
		return containing(s.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.containers[0].image}"), slow)
	})
	// The trailer is then behind the head, so only the state knows of the approval.
	s.write("README.md", "Nothing to apply.")
	head := s.push("Change no App")
	before := s.await(func(status *api.Status) error {
		if status.Revision != head || status.Units["app/local/rolling"].State != api.Progressing {
			return fmt.Errorf("the rollout is not under way at %s", head)
		}
		return nil
	})
	agent.Kill()
	s.dropLease()

	// The pods of these images are on their way out.
	replaced := []string{"held:broken", "back:2", "rolling:1"}
	templates, secrets, pods := s.podTemplates(), s.secretValues(), s.runningPods(replaced...)
	s.proxy.Reset()
	s.program = ""
	s.start()
	s.write("README.md", "Upgraded.")
	head = s.push("Change no App again")
	s.await(func(status *api.Status) error {
		if status.Revision != head || status.Units["app/local/rolling"].State != api.Progressing {
			return fmt.Errorf("the new version has not taken up the rollout at %s", head)
		}
		return nil
	})
	s.holds("configmap/approved", ".data.key", "1")
	s.cluster.Release(slow)
	after := s.settled(head).Units

	s.unitsAre(after, api.Healthy, "rolling", "approved", "chart")
	s.unitsAre(after, api.RolledBack, "held", "back")
	s.unitsAre(after, api.Paused, "paused")
	s.reaches("app/dev/orders", api.Healthy)
	for _, id := range []api.UnitID{"app/local/held", "app/local/back", "app/local/paused", "app/local/chart", "app/dev/orders"} {
		kept := func(u api.UnitStatus) api.UnitStatus {
			return api.UnitStatus{Reason: u.Reason, AppliedRevision: u.AppliedRevision, HeldRevision: u.HeldRevision, Evidence: u.Evidence, Pause: u.Pause, Good: u.Good}
		}
		if diff := cmp.Diff(kept(before.Units[id]), kept(after[id])); diff != "" {
			t.Errorf("the status of %s changed (-before +after):\n%s", id, diff)
		}
	}
	s.holds("configmap/approved", ".data.key", "2")
	s.holds("deployment/paused", ".spec.replicas", "2")
	if diff := cmp.Diff(templates, s.podTemplates()) + cmp.Diff(secrets, s.secretValues()) + cmp.Diff(pods, s.runningPods(replaced...)); diff != "" {
		t.Errorf("pod templates, credentials or pods changed (-before +after):\n%s", diff)
	}
	s.deletedNothing()

	t.Log("the new version can end what the earlier one began")
	s.operate("retry", "app/local/back")
	s.operate("resume", "app/local/paused")
	release("held", "held:2")
	s.sync("Fix the broken App")
	for _, app := range []string{"held", "back", "paused"} {
		s.holds("deployment/"+app, imagePath, app+":2")
	}
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
)

// batchJob is tried once. Any further fields of its spec end in a comma.
func batchJob(name, image, spec string) string {
	return fmt.Sprintf("---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: %s}\n"+
		"spec: {%s backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}\n", name, spec, image)
}

// workloadOf is like deployment, for any kind and with one line in place of its replicas.
func workloadOf(kind, name, image, line string) string {
	return strings.NewReplacer("kind: Deployment", "kind: "+kind, "replicas: 1", line).Replace(deployment(name, image))
}

// waitsFor waits until a unit is Progressing with a message.
func (s *scene) waitsFor(unit, message string) {
	s.Helper()
	s.await(func(status *api.Status) error {
		if u := status.Units[api.UnitID(unit)]; u.State != api.Progressing || !strings.Contains(u.Message, message) {
			return fmt.Errorf("%s does not wait for %q", unit, message)
		}
		return nil
	})
}

func TestAHealthRuleDecidesWaitingDegradedAndFailure(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const unit = "app/local/web"
	widget := s.expand("widgets.$NS.example.com/main")
	release := func(size, timeout string) string {
		s.write("apps.yaml", app("web", "timeout: "+timeout, `health:
    - group: $NS.example.com
      kind: Widget
      healthy: status.phase == 'Up' && status.size == spec.size
      failed: spec.size == status.refused
      message: status.note`))
		s.write("web/all.yaml", looseCRD("$NS.example.com", "Widget")+
			"---\n{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: main}, spec: {size: "+size+"}}\n")
		return s.push("Release")
	}
	report := func(status string) {
		s.kubectl("patch", widget, "--subresource=status", "--type=merge", "-p", `{"status":{`+status+`}}`)
	}
	release("1", "5m")
	s.start()
	s.waitsFor(unit, "Widget")
	report(`"phase":"Down","note":"warming up"`)
	s.waitsFor(unit, "warming up")
	report(`"phase":"Up","size":1,"refused":2,"note":"that size is refused"`)
	s.reaches(unit, api.Healthy)

	web := s.settled(release("2", "5m")).Units[unit]
	if web.State != api.RolledBack {
		t.Errorf("a change that the rule calls failed left the unit %s", web.State)
	}
	s.says(web.Message, "Widget $NS/main", "that size is refused")
	s.holds(widget, ".spec.size", "1")

	// The timeout also bounds how long a unit may be unready before it is Degraded.
	s.unitsAre(s.settled(release("1", "1s")).Units, api.Healthy, "web")
	s.proxy.Reset()
	report(`"phase":"Down","note":"the disk is full"`)
	s.says(s.reaches(unit, api.Degraded).Message, "Widget $NS/main", "the disk is full")
	report(`"phase":"Up"`)
	s.reaches(unit, api.Healthy)
	s.wroteOnly()
}

func TestAJobIsWaitedForRunsOnceAndIsReplacedWhenChanged(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	image := "task:slow-" + s.ns
	brief := batchJob("brief", "task:1", "ttlSecondsAfterFinished: 0,")
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", batchJob("task", image, "")+brief+configMap("settings", "1"))
	commit := s.push("First")
	agent := s.start()
	s.kubectl("wait", "--for=create", "job/task", "--timeout=5m")
	s.kubectl("wait", "--for=jsonpath={.status.active}=1", "job/task", "--timeout=5m")
	s.waitsFor("app/local/web", "Job")
	s.cluster.Release(image)
	s.unitsAre(s.settled(commit).Units, api.Healthy, "web")
	s.kubectl("wait", "--for=delete", "job/brief", "--timeout=5m")
	uid := s.uid("job/task")

	s.proxy.Reset()
	agent.Stop()
	s.start()
	s.write("web/all.yaml", batchJob("task", image, "")+brief+configMap("settings", "2"))
	s.sync("Change something else")
	s.wroteOnly("settings")

	s.write("web/all.yaml", batchJob("task", "task:2", "")+brief+configMap("settings", "2"))
	s.sync("Change the Job")
	s.wroteOnly("settings", "task")
	s.holds("job/task", imagePath+"} {.status.succeeded", "task:2 1")
	if s.uid("job/task") == uid {
		t.Error("the changed Job was not replaced")
	}
}

func TestNoRolloutIsWaitedForThatWillNotCome(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	release := func(image, paused string) {
		s.write("all.yaml", workloadOf("StatefulSet", "set", image, "updateStrategy: {type: OnDelete}")+
			workloadOf("DaemonSet", "daemon", image, "updateStrategy: {type: OnDelete}")+
			workloadOf("Deployment", "paused", image, "paused: "+paused)+workloadOf("Deployment", "zero", image, "replicas: 0")+
			batchJob("suspended", image, "suspend: true,"))
	}
	release("web:1", "false")
	s.launch()
	// No pod ever starts with this image, so waiting for one would fail.
	release("web:broken", "true")
	s.sync("Release")
	for _, object := range []string{"statefulset/set", "daemonset/daemon", "deployment/paused", "deployment/zero", "job/suspended"} {
		s.holds(object, imagePath, "web:broken")
	}
}

func TestALateBindingClaimBlocksNeitherItsPodNorAnAppWithoutOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", claimOn("unused", "wait-for-consumer")+claimOn("data", "wait-for-consumer")+
		deployment("web", "web:1")+"      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n")
	s.launch()
	s.holds("pvc/data", ".status.phase", "Bound")
	s.holds("pvc/unused", ".status.phase", "Pending")
}

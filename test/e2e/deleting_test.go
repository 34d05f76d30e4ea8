package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// syncFirst pushes the first commit, starts the agent and waits until all is healthy.
func (s *scene) syncFirst(args ...string) *programs.Process {
	s.Helper()
	commit := s.push("First")
	agent := s.start(args...)
	if s.settled(commit).State != api.Healthy {
		s.Fatalf("after the first commit:\n%s", s.try("status"))
	}
	return agent
}

// endsAs pushes, and fails unless a unit is in a state once the commit has settled.
func (s *scene) endsAs(message, unit string, want api.State) api.UnitStatus {
	s.Helper()
	got := s.settled(s.push(message)).Units[api.UnitID(s.expand(unit))]
	if got.State != want {
		s.Fatalf("after %q, want %s %s:\n%s", message, unit, want, s.try("status"))
	}
	return got
}

// has checks a field of an object; that of an absent object is "".
func (s *scene) has(object, path, want string) {
	s.Helper()
	if got := s.field(s.expand(object), path); got != want {
		s.Errorf("%s %s = %q, want %q", object, path, got, want)
	}
}

// gone waits until objects do not exist.
func (s *scene) gone(objects ...string) {
	s.Helper()
	for _, object := range objects {
		sandbox.Eventually(s.T, func(context.Context) error {
			if s.uid(s.expand(object)) != "" {
				return fmt.Errorf("%s exists", object)
			}
			return nil
		})
	}
}

// pinned notes the identity of objects, and returns a check that they still have it.
func (s *scene) pinned(objects ...string) (same func()) {
	s.Helper()
	var uids []string
	for _, object := range objects {
		uid := s.uid(s.expand(object))
		if uid == "" {
			s.Fatalf("%s does not exist", object)
		}
		uids = append(uids, uid)
	}
	return func() {
		s.Helper()
		for i, object := range objects {
			s.has(object, ".metadata.uid", uids[i])
			s.has(object, ".metadata.deletionTimestamp", "")
		}
	}
}

func TestMissingFolderIsInvalidAndEmptyOneAwaitsApproval(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, unit, path string }{{"declared", "app/local/web", "."}, {"implicit", "app/local/root", "web"}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			if c.name == "declared" {
				s.write("apps.yaml", app("web"))
			}
			s.write("web/all.yaml", configMap("a", "1")+service("web"))
			s.syncFirst("--path", c.path)
			same := s.pinned("configmap/a", "service/web")

			s.repo.MustGit(t, "mv", "web", "www")
			s.mentions("the error", s.endsAs("Rename the folder", c.unit, api.Invalid).Message, "web")
			s.repo.Remove("www")
			s.endsAs("Remove the folder", c.unit, api.Invalid)
			s.write("web/.gitkeep", "")
			s.endsAs("Leave the folder empty", c.unit, api.AwaitingApproval)
			s.write("web/all.yaml", "# nothing for now\n")
			s.endsAs("Leave only a comment", c.unit, api.AwaitingApproval)

			s.write("web/all.yaml", configMap("a", "1")+service("web"))
			s.sync("Put it back")
			same()
			s.deletedNothing()
		})
	}
}

func TestObjectThatMovesToAnotherAppKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("old")+"---\n"+app("new"))
	s.write("old/all.yaml", configMap("stays", "1")+configMap("first", "1")+configMap("second", "1"))
	s.write("new/all.yaml", deployment("web", "web:1"))
	s.syncFirst()
	same := s.pinned("configmap/first", "configmap/second")

	s.write("old/all.yaml", configMap("stays", "1")+configMap("second", "1"))
	s.write("new/all.yaml", deployment("web", "web:1")+configMap("first", "2"))
	s.sync("Move one")
	same()
	s.has("configmap/first", ".data.key", "2")

	s.write("old/all.yaml", configMap("stays", "1"))
	s.write("new/all.yaml", deployment("web", notAnImage)+configMap("first", "2")+configMap("second", "2"))
	s.endsAs("Move another, to an App that fails", "app/local/new", api.RolledBack)
	same()
	s.has("configmap/second", ".data.key", "1")

	s.write("new/all.yaml", deployment("web", "web:2")+configMap("first", "2")+configMap("second", "2"))
	s.sync("Fix the App")
	same()
	s.deletedNothing()

	s.write("new/all.yaml", deployment("web", "web:2"))
	s.sync("Drop both from their new owner")
	s.gone("configmap/first", "configmap/second")
}

func TestRenamedAppKeepsItsObjectsWithoutRestartOrApproval(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", deployment("web", "web:1")+volumeClaim("data"))
	s.syncFirst()
	same := s.pinned("deployment/web", "pvc/data", s.kubectl("get", "pods", "-o", "name"))
	generation := s.field("deployment/web", ".metadata.generation")

	s.write("apps.yaml", strings.Replace(app("web"), "name: web", "name: shop", 1))
	status := s.sync("Rename the App")
	if _, ok := status.Units["app/local/shop"]; !ok || len(status.Units) != 1 {
		t.Errorf("want only the new name:\n%s", s.try("status"))
	}
	same()
	s.has("deployment/web", ".metadata.generation", generation)
	s.deletedNothing()
}

func TestNamespaceAndCRDStayWhileAnyAppRendersThem(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	both := "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: $NS-shared}\n" + gadgetCRD("v1")
	s.write("apps.yaml", app("a")+"---\n"+app("b"))
	s.write("a/all.yaml", configMap("a", "1")+both)
	s.write("b/all.yaml", configMap("b", "1")+both)
	s.syncFirst()
	same := s.pinned("namespace/$NS-shared", "crd/gadgets.$NS.example.com")

	// Each drops them in turn, so that the owner is among those who do.
	for _, name := range []string{"a", "b"} {
		s.write(name+"/all.yaml", configMap(name, "1"))
		s.sync("Drop them from " + name)
		same()
		s.write(name+"/all.yaml", configMap(name, "1")+both)
		s.sync("Put them back")
	}
	s.deletedNothing()
}

func TestNewAPIVersionIsAnUpdate(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const scaler = `
kind: HorizontalPodAutoscaler
metadata: {name: web, annotations: {windlass.dev/health: ignore}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
`
	s.write("all.yaml", "apiVersion: autoscaling/v1"+scaler+"  maxReplicas: 3\n  targetCPUUtilizationPercentage: 50\n")
	s.syncFirst()
	same := s.pinned("hpa/web")

	s.write("all.yaml", "apiVersion: autoscaling/v2"+scaler+"  maxReplicas: 5\n"+
		"  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]\n")
	if plan := s.plan(); len(plan.Units) != 1 || len(plan.Units[0].Steps) != 1 || plan.Units[0].Steps[0].Action != api.Update {
		t.Errorf("want one update: %s", s.try("plan"))
	}
	s.sync("Move to v2")
	same()
	s.has("hpa/web", ".spec.metrics[*].resource.target.averageUtilization", "60")
	s.deletedNothing()
}

func TestFirstAppManifestDeletesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("web/all.yaml", deployment("web", "web:1"))
	s.write("rest/all.yaml", configMap("unclaimed", "1")+volumeClaim("data"))
	s.syncFirst()
	same := s.pinned("deployment/web", "configmap/unclaimed", "pvc/data")

	s.write("apps.yaml", app("web"))
	status := s.sync("Declare the first App")
	if _, ok := status.Units["app/local/web"]; !ok || len(status.Units) != 1 {
		t.Errorf("want only the declared App:\n%s", s.try("status"))
	}
	s.repo.Remove("rest")
	s.sync("Remove the files that no App claims")
	same()
	s.deletedNothing()
}

func volumeClaim(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s}\n"+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", name)
}

// gatedScene is an App with a ConfigMap and a claim, whose deletion needs approval.
func gatedScene(t *testing.T) *scene {
	s := newScene(t)
	s.write("apps.yaml", app("db"))
	s.write("db/all.yaml", configMap("settings", "1")+volumeClaim("data"))
	s.syncFirst()
	return s
}

func TestDeletingDataWaitsForTheApproveCommand(t *testing.T) {
	t.Parallel()
	s := gatedScene(t)
	s.failsWithOneLine([]string{"approve", "app/local/db", "--yes"}, "no plan that awaits approval")

	s.proxy.Reset()
	s.write("db/all.yaml", configMap("settings", "2"))
	stale := s.endsAs("Drop the claim", "app/local/db", api.AwaitingApproval).Plan.Digest
	s.mentions("status", s.windlass("status"), "windlass approve app/local/db", "PersistentVolumeClaim $NS/data")

	// Without a terminal there is nobody to ask.
	asked := s.try("approve", "app/local/db")
	s.mentions("approve", asked.String(), "exit 1", "PersistentVolumeClaim $NS/data", "--digest "+stale)

	s.write("db/all.yaml", configMap("settings", "3"))
	current := s.endsAs("Change the plan", "app/local/db", api.AwaitingApproval).Plan.Digest
	s.failsWithOneLine([]string{"approve", "app/local/db", "--digest", stale}, stale)
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("an unapproved plan wrote %v", writes)
	}

	s.windlass("approve", "app/local/db", "--digest", current)
	s.windlass("status", "--wait", "HEAD")
	s.has("configmap/settings", ".data.key", "3")
	s.gone("pvc/data")

	s.write("db/all.yaml", configMap("settings", "1")+volumeClaim("data"))
	s.sync("Bring the claim back")
	s.write("db/all.yaml", configMap("settings", "3"))
	s.endsAs("Make the approved change again", "app/local/db", api.AwaitingApproval)
	s.mentions("approve", s.windlass("approve", "app/local/db", "--yes"), "PersistentVolumeClaim $NS/data")
	s.gone("pvc/data")
}

func TestTrailerApprovesOnce(t *testing.T) {
	t.Parallel()
	s := gatedScene(t)
	s.write("db/all.yaml", configMap("settings", "1"))
	s.endsAs("Drop the claim\n\nWindlass-Approve: app/local/other", "app/local/db", api.AwaitingApproval)
	s.sync("Approve it afterwards\n\nWindlass-Approve: app/local/db")
	s.gone("pvc/data")

	s.write("db/all.yaml", configMap("settings", "1")+volumeClaim("data"))
	s.sync("Bring the claim back")
	same := s.pinned("pvc/data")
	s.write("db/all.yaml", configMap("settings", "1"))
	s.endsAs("Drop it again", "app/local/db", api.AwaitingApproval)
	same()

	s.repo.Remove("apps.yaml")
	if status := s.sync("Remove the App\n\nWindlass-Approve: app/*"); len(status.Units) > 0 {
		t.Errorf("want no unit left:\n%s", s.try("status"))
	}
	s.gone("pvc/data", "configmap/settings")
}

func TestTrailerCoversOnlyTheContentOfItsCommit(t *testing.T) {
	t.Parallel()
	s := gatedScene(t)
	same := s.pinned("pvc/data")

	// Each pair of commits arrives in one push.
	s.write("db/all.yaml", configMap("settings", "2")+volumeClaim("data"))
	must(s.repo.Commit("A harmless change\n\nWindlass-Approve: app/local/db"))(t)
	s.write("db/all.yaml", configMap("settings", "2"))
	s.endsAs("Drop the claim behind it", "app/local/db", api.AwaitingApproval)
	same()

	s.write("db/all.yaml", configMap("settings", "3"))
	must(s.repo.Commit("Drop the claim\n\nWindlass-Approve: app/local/db"))(t)
	s.write("notes.txt", "unrelated")
	s.sync("An unrelated change behind it")
	s.gone("pvc/data")
}

func TestApprovalAlwaysGatesEveryChangeAndItsOwnRemoval(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	approve := func() {
		t.Helper()
		s.windlass("approve", "app/local/web", "--yes")
		s.windlass("status", "--wait", "HEAD")
	}
	s.write("apps.yaml", app("web", "approval: always"))
	s.write("web/all.yaml", configMap("settings", "1"))
	s.push("First")
	s.start()
	s.reaches("app/local/web", api.AwaitingApproval)
	s.has("configmap/settings", ".data.key", "")
	approve()
	s.has("configmap/settings", ".data.key", "1")

	s.write("apps.yaml", app("web", "approval: never"))
	s.write("web/all.yaml", configMap("settings", "2"))
	s.endsAs("Lift the gate and walk through it", "app/local/web", api.AwaitingApproval)
	s.has("configmap/settings", ".data.key", "1")
	approve()

	s.write("web/all.yaml", configMap("settings", "3"))
	s.sync("Change it without a gate")
	s.has("configmap/settings", ".data.key", "3")
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
)

const agentLabelPath = `.metadata.labels.windlass\.dev/agent`

// deletedOnly checks the names of all that the agent asked to delete.
func (s *scene) deletedOnly(names ...string) {
	s.Helper()
	var deleted []string
	for _, r := range s.writes() {
		if r.Verb == "delete" {
			deleted = append(deleted, strings.ReplaceAll(r.Name, s.ns, "$NS"))
		}
	}
	if deleted = slices.Compact(slices.Sorted(slices.Values(deleted))); !slices.Equal(deleted, slices.Sorted(slices.Values(names))) {
		s.Errorf("the agent deleted %q, want %q", deleted, names)
	}
}

func TestObjectsWithCopiedLabelsAreNeverDeletedOrReported(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.withCanary()
	s.write("web.yaml", app("web"))
	s.write("web/all.yaml", configMap("original", "1"))
	s.launch("--approval", "never", "--full-check-interval", "1s")
	labels := s.field("configmap/original", ".metadata.labels")
	s.says(labels, "windlass.dev/agent")
	s.byHand("{apiVersion: v1, kind: ConfigMap, metadata: {name: replica, labels: "+labels+"}}", "create", "--field-manager=replicator")
	s.proxy.Reset()

	s.caughtUp("configmap/canary")
	shown := s.windlass("status", "-o", "json")
	s.repo.Remove("web.yaml", "web")
	shown += s.windlass("plan")
	s.sync("Remove the App")
	s.wroteOnly("original")
	s.deletedOnly("original")
	if shown += s.windlass("status", "-o", "json"); strings.Contains(shown, "/replica") {
		t.Errorf("the copy is reported:\n%s", shown)
	}
}

func TestAnObjectMadeAgainByHandIsNotDeletedInItsPredecessorsPlace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "1")+configMap("reused", "git"))
	s.launch().Stop()
	s.kubectl("delete", "configmap/reused")
	s.byHand(configMap("reused", "hand"), "create")
	s.write("all.yaml", configMap("settings", "1"))
	s.push("Remove it")
	s.windlass("run", "--once")
	s.deletedOnly()
	s.holds("configmap/reused", ".data.key", "hand")
}

func TestAKubeconfigThatReachesAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.env = []string{"WINDLASS_STATE_DIR=" + t.TempDir()}
	s.write("all.yaml", configMap("settings", "1")+configMap("leaving", "1"))
	s.push("First")
	s.windlass("run", "--once")

	other := must(sandbox.New(t, sandbox.Options{APIOnly: true}).Proxy())(t)
	s.write("all.yaml", configMap("settings", "2"))
	s.push("Second")
	o := s.try("run", "--once", "--kubeconfig", other.Kubeconfig())
	if o.code != 1 || len(other.Writes()) > 0 {
		t.Errorf("in the other cluster the agent sent %v: %s", other.Writes(), o)
	}
	s.says(o.stdout, "Blocked", "is not the one that this agent manages")

	s.windlass("run", "--once")
	s.holds("configmap/settings", ".data.key", "2")
	s.deletedOnly("leaving")
}

func TestLostStateIsRebuiltWithNothingDeletedRestartedOrRegenerated(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	kept := deployment("web", "web:1") + batchJob("task", "task:1", "") + batchJob("brief", "task:1", "ttlSecondsAfterFinished: 0,") +
		annotated(batchJob("migrate", "task:1", ""), "windlass.dev/hook: pre")
	s.write("apps.yaml", app("web")+"---\n"+app("chart"))
	s.write("web/all.yaml", kept+configMap("leaving", "1"))
	s.write("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}\n")
	s.write("chart/templates/all.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: password}\ndata:\n  key: {{ randAlphaNum 24 | b64enc }}\n")
	s.launch().Stop()
	s.kubectl("wait", "--for=delete", "job/brief", "--timeout=5m")
	live := func() string {
		return s.kubectl("get", "deployments,replicasets,jobs,configmaps,secrets", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.data.key}{"\n"}{end}`)
	}
	before := live()

	lost := s.kubectl("delete", "secrets,configmaps,leases", "-n", state.Namespace, "-l", state.Label+"="+s.name)
	s.says(lost, "secret")
	s.proxy.Reset()
	s.write("web/all.yaml", kept)
	s.launch()
	if after := live(); after != before {
		t.Errorf("the objects changed from\n%s\nto\n%s", before, after)
	}
	s.deletedOnly()
	s.wroteOnly("web", "password", "task")

	s.kubectl("scale", "deployment/web", "--replicas=2")
	s.drifted("app/local/web", "Deployment $NS/web", "spec.replicas", api.Healed)
}

func TestPruneAnnotationsHandObjectsBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	marks := map[string]string{
		"ours": `windlass.dev/prune: "false"`, "helm": "helm.sh/resource-policy: keep",
		"flux": "kustomize.toolkit.fluxcd.io/prune: disabled", "argo": "argocd.argoproj.io/sync-options: Prune=false",
	}
	s.write("all.yaml", configMap("stays", "1"))
	all := configMap("plain", "1")
	for name, mark := range marks {
		all += annotated(configMap(name, "1"), mark)
	}
	s.write("leaving.yaml", all)
	s.launch()

	s.repo.Remove("leaving.yaml")
	kept := strings.Join(s.sync("Remove them").Units["app/local/root"].Kept, "\n")
	s.deletedOnly("plain")
	for name := range marks {
		s.says(kept, "ConfigMap $NS/"+name)
		s.holds("configmap/"+name, ".data.key} {"+agentLabelPath, "1")
	}
}

func TestPruneBeforeMakesWayAndUndoBringsTheObjectBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	exposed := func(name, port string) string {
		return strings.Replace(service(name), "ports: [{port: 80}]", "type: NodePort, ports: [{port: 80"+port+"}]", 1)
	}
	// The server picks a port that is free.
	s.byHand(exposed("old", ""), "create")
	port := s.field("service/old", ".spec.ports[0].nodePort")
	s.write("all.yaml", configMap("stays", "1")+exposed("old", ", nodePort: "+port))
	s.launch()

	successor := configMap("stays", "1") + annotated(exposed("new", ", nodePort: "+port), "windlass.dev/prune: before")
	s.write("all.yaml", strings.Replace(successor, "port: 80", "port: 80000", 1))
	s.unitsAre(s.settled(s.push("Rename, with a typo")).Units, api.Invalid, "root")
	s.deletedOnly()

	s.write("all.yaml", successor+annotated(batchJob("check", "check:crash", ""), "windlass.dev/depends-on: Service/new"))
	s.unitsAre(s.settled(s.push("Rename, and fail")).Units, api.RolledBack, "root")
	s.deletedOnly("old", "new", "check")
	s.holds("service/old", ".spec.ports[0].nodePort", port)
	s.holds("service/new", ".metadata.name", "")

	s.write("all.yaml", successor)
	s.sync("Rename")
	s.holds("service/new", ".spec.ports[0].nodePort", port)
	s.holds("service/old", ".metadata.name", "")
}

func TestRetainKeepsWhatHoldsDataAndForgetKeepsEverything(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.withCanary()
	s.write("apps.yaml", app("retained", "onRemove: retain")+"---\n"+app("forgotten"))
	for _, name := range []string{"retained", "forgotten"} {
		s.write(name+"/all.yaml", configMap(name+"-settings", "1")+claimOn(name, "standard"))
	}
	s.launch()
	s.repo.Remove("apps.yaml", "retained", "forgotten")
	s.unitsAre(s.settled(s.push("Remove both")).Units, api.AwaitingApproval, "retained", "forgotten")

	s.operate("approve", "app/local/retained", "--yes")
	if _, units := s.operate("forget", "app/local/forgotten", "--yes"); len(units) != 1 {
		t.Errorf("want only the canary left, got %+v", units)
	}
	s.deletedOnly("retained-settings")
	s.says(s.windlass("status"), "PersistentVolumeClaim $NS/retained", "PersistentVolumeClaim $NS/forgotten", "ConfigMap $NS/forgotten-settings")
	for _, object := range []string{"pvc/retained", "pvc/forgotten", "configmap/forgotten-settings"} {
		s.holds(object, ".metadata.namespace} {.metadata.deletionTimestamp} {"+agentLabelPath, "$NS")
	}
	s.proxy.Reset()
	s.setKey("forgotten-settings", "hand")
	s.caughtUp("configmap/canary")
	s.wroteOnly()
}

func TestANamespaceStaysWhileAnotherAppHasObjectsInIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("base")+"---\n"+app("guest"))
	s.write("base/all.yaml", configMap("base", "1"))
	s.write("base/namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-team}}\n")
	s.write("guest/all.yaml", configMap("guest", "1"))
	s.write("guest/inside.yaml", configMap("inside, namespace: $NS-team", "1"))
	s.launch("--approval", "never")

	s.repo.Remove("base/namespace.yaml")
	s.sync("Remove the Namespace")
	s.deletedOnly()
	s.says(s.windlass("status"), "Namespace $NS-team", "ConfigMap $NS-team/inside", "app/local/guest")

	s.repo.Remove("guest/inside.yaml")
	s.sync("Empty it")
	s.deletedOnly("inside", "$NS-team")
}

func TestAnObjectIsTheSameHoweverItsNamespaceIsWritten(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	release := func(role, settings string) {
		s.write("leaving.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS"+role+"}}\n"+configMap("settings"+settings, "1"))
	}
	s.write("all.yaml", configMap("stays", "1"))
	release(", namespace: one", "")
	s.launch()
	s.proxy.Reset()
	for _, spelling := range [][2]string{{"", ", namespace: $NS"}, {", namespace: two", ""}} {
		release(spelling[0], spelling[1])
		s.sync("Write it otherwise")
		s.wroteOnly()
	}

	s.repo.Remove("leaving.yaml")
	s.sync("Remove them")
	s.deletedOnly("$NS", "settings")
	s.holds("clusterrole/$NS", ".metadata.name", "")
}

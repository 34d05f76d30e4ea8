package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// notAnImage fails a rollout at once, with no timeout to wait for.
const notAnImage = "Not An Image"

// gadgetCRD serves each version with the integer field size. The first is stored.
func gadgetCRD(versions ...string) string {
	text := `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
`
	for i, version := range versions {
		text += fmt.Sprintf("  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: "+
			"{type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}\n", version, i == 0)
	}
	return text
}

const theGadget = "gadgets.$NS.example.com/one"

func gadget(version, spec string) string {
	return fmt.Sprintf("---\napiVersion: $NS.example.com/%s\nkind: Gadget\nmetadata: {name: one}\nspec: {%s}\n", version, spec)
}

// hookJob is a Job that runs in a phase. Each of annotations is "key: value".
func hookJob(name, phase, image string, annotations ...string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {%s}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: %q}]
`, name, strings.Join(append(annotations, "windlass.dev/hook: "+phase), ", "), image)
}

// startedJobs checks which Jobs were created since the last check.
func (s *scene) startedJobs(want ...string) {
	s.Helper()
	var got []string
	for _, r := range s.writes() {
		if r.Resource == "jobs" && r.Status == http.StatusCreated {
			got = append(got, r.Name)
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("started the Jobs %v, want %v", got, want)
	}
	s.proxy.Reset()
}

// becomes waits for a field of an object.
func (s *scene) becomes(object, path, want string) {
	s.Helper()
	sandbox.Eventually(s.T, func(context.Context) error {
		if got := s.field(object, path); got != s.expand(want) {
			return fmt.Errorf("%s %s = %q, want %q", object, path, got, want)
		}
		return nil
	})
}

func TestWhatTheServerNormalisesIsNoChange(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null, annotations: {}, labels: {}}
spec:
  strategy: {}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      volumes: []
      nodeSelector: {}
      hostNetwork: false
      containers:
      - name: main
        image: web:1
        args: []
        env: [{name: EMPTY, value: ""}]
        ports: [{containerPort: 80}]
        readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}
        resources:
          requests: {cpu: 0.5, memory: 1024Mi}
          limits: {cpu: 1000m}
status: {replicas: 7}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}], externalIPs: []}
status: {loadBalancer: {}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: empty}
data: {}
`+secret("token", "s3cr3t"))
	s.push("First")
	s.windlass("run", "--once")
	s.has("deployment/web", ".spec.template.spec.containers[0].resources.requests.memory", "1Gi")
	s.staysQuiet()
}

func TestRefusedChangeNamesTheFieldAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := deployment("web", "web:1")
	s.write("all.yaml", configMap("settings", "1")+configMap("leaving", "1")+web)
	s.syncFirst()
	same := s.pinned("deployment/web", "configmap/leaving")
	s.proxy.Reset()

	relabelled := strings.ReplaceAll(web, "app: web", "app: shop")
	replaceable := strings.Replace(relabelled, "{name: web}", `{name: web, annotations: {windlass.dev/replace: "true"}}`, 1)
	for _, c := range []struct{ message, object, field string }{
		{"Change an immutable field", relabelled, "spec.selector"},
		{"Mistype a field", strings.Replace(web, "replicas", "replcas", 1), "does not fit its schema: .spec.replcas"},
		{"Give a field a wrong value", strings.Replace(web, "replicas: 1", "replicas: -1", 1), "spec.replicas"},
		{"Add a container that is invalid", strings.Replace(web, "containers: [", "containers: [{name: side, image: side, imagePullPolicy: Sometimes}, ", 1), "imagePullPolicy"},
		{"Ask to replace it with something invalid", strings.Replace(replaceable, "name: main", "name: Not_Valid", 1), "containers[0].name"},
	} {
		s.write("all.yaml", configMap("settings", "2")+c.object)
		s.mentions(c.message, s.endsAs(c.message, "app/local/root", api.Invalid).Message, "Deployment $NS/web", c.field)
	}
	same()
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("refused changes wrote %v", writes)
	}

	s.write("all.yaml", configMap("settings", "2")+replaceable)
	s.sync("Replace it")
	s.has("deployment/web", ".spec.selector.matchLabels.app", "shop")
}

func TestCRDAndItsResourceChangeInOneCommit(t *testing.T) {
	t.Parallel()
	for name, resources := range map[string]string{"one App": "types/a.yaml", "two Apps": "uses/a.yaml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.write("apps.yaml", app("types")+"---\n"+app("uses"))
			s.write("uses/other.yaml", configMap("other", "1"))
			apply := func(message, definition, object string) {
				t.Helper()
				s.write("types/z.yaml", definition)
				s.write(resources, object)
				s.push(message)
				s.mentions("the plan", s.windlass("plan"), "CustomResourceDefinition", "Gadget")
				s.windlass("run", "--once")
			}

			apply("Add both", gadgetCRD("v1"), gadget("v1", "size: 1"))
			same := s.pinned(theGadget)

			coloured := func(crd string) string { return strings.ReplaceAll(crd, "size:", "colour: {type: string}, size:") }
			apply("Add a field and use it", coloured(gadgetCRD("v1")), gadget("v1", "size: 1, colour: red"))
			s.has(theGadget, ".spec.colour", "red")

			apply("Add a version and use it", coloured(gadgetCRD("v1", "v2")), gadget("v2", "size: 2, colour: red"))
			s.has(theGadget, ".spec.size", "2")
			same()
		})
	}
}

func TestHugeUnitIsAppliedRecordedAndRolledBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// Noise, so that compression cannot make the state small.
	noise := func(seed byte, size int) string {
		raw := make([]byte, size/4*3)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(raw) // never fails
		return "x" + base64.RawURLEncoding.EncodeToString(raw)
	}
	const maps, mapSize = 11, 900_000
	write := func(seed byte, image string) {
		s.write("crd.yaml", strings.Replace(gadgetCRD("v1"), "type: integer", "type: integer, description: "+noise(seed, 700_000), 1))
		for i := range byte(maps) {
			s.write(fmt.Sprintf("map-%d.yaml", i), configMap(fmt.Sprint("map-", i), noise(seed+i, mapSize)))
		}
		s.write("web.yaml", deployment("web", image))
	}
	write(0, "web:1")
	s.push("First")
	s.windlass("run", "--once")

	// This is another process, so what it goes back to comes from the record.
	write(100, notAnImage)
	s.push("Change everything and break the image")
	s.try("run", "--once")
	if root := must(s.status(t.Context()))(t).Units["app/local/root"]; root.State != api.RolledBack {
		t.Fatalf("the unit is %s (%s), want RolledBack", root.State, root.Message)
	}
	for i := range byte(maps) {
		live := must(s.cluster.Client().CoreV1().ConfigMaps(s.ns).Get(t.Context(), fmt.Sprint("map-", i), metav1.GetOptions{}))(t)
		if live.Data["key"] != noise(i, mapSize) {
			t.Errorf("%s does not have its old value", live.Name)
		}
	}
	s.has("deployment/web", imagePath, "web:1")
	if size := len(s.field(s.expand("crd/gadgets.$NS.example.com"), ".spec")); size < 700_000 {
		t.Errorf("the CRD has %d bytes, want all of it", size)
	}
}

func TestOneAPIThatIsDownHoldsUpOnlyItsOwnObjects(t *testing.T) {
	t.Parallel()
	// Such an API stops every Namespace deletion, so it gets a cluster to itself.
	s := newSceneOn(t, sandbox.New(t, sandbox.Options{APIOnly: true}))
	s.write("apps.yaml", app("types")+"---\n"+app("uses")+"---\n"+app("other"))
	s.write("types/all.yaml", gadgetCRD("v1"))
	s.write("uses/all.yaml", gadget("v1", "size: 1"))
	s.write("other/all.yaml", configMap("other", "1"))
	s.push("First")
	s.windlass("run", "--once")
	same := s.pinned(theGadget)

	// The group is now served by a Service that does not exist.
	service := s.expand("apiservice/v1.$NS.example.com")
	s.kubectl("patch", service, "--type=merge", "-p", `{"metadata": {"labels": null},
		"spec": {"insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "absent"}}}`)
	s.becomes(service, ".status.conditions[0].status", "False")

	s.proxy.Reset()
	s.write("uses/all.yaml", gadget("v1", "size: 2"))
	s.write("other/all.yaml", configMap("other", "2"))
	s.push("Change both")
	s.start()
	s.becomes("configmap/other", ".data.key", "2")
	s.await(func(status *api.Status) error {
		if u := status.Units["app/local/uses"]; u.State == api.Healthy || !strings.Contains(u.Message, "Gadget") {
			return errors.New("want the unit to say that it cannot read its Gadget")
		}
		return nil
	})
	if i := slices.IndexFunc(s.writes(), func(r sandbox.Request) bool { return r.Resource == "gadgets" }); i >= 0 {
		t.Errorf("an unreadable object was taken for absent: %s", s.writes()[i])
	}

	s.kubectl("delete", service, "--wait=false")
	s.reaches("app/local/uses", api.Healthy)
	s.has(theGadget, ".spec.size", "2")
	same()
}

func TestFixEndsTheWaitForABrokenCommit(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", deployment("web", "web:1"))
	s.syncFirst("--timeout", "24h")

	s.write("all.yaml", deployment("web", "web:broken"))
	s.push("Break the image")
	s.becomes("deployment/web", imagePath, "web:broken")
	s.proxy.Reset()
	s.write("all.yaml", deployment("web", "web:2"))
	s.sync("Fix the image")
	s.has("deployment/web", imagePath, "web:2")
	if writes := s.writes(); len(writes) != 1 {
		t.Errorf("want the fix written with no rollback before it, got %v", writes)
	}
}

func TestSecondBrokenCommitGoesBackToTheLastGood(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "good")+deployment("web", "web:1"))
	s.syncFirst("--timeout", "24h")

	s.write("all.yaml", configMap("settings", "first")+configMap("first", "1")+configMap("both", "1")+deployment("web", "web:broken"))
	s.push("Break it")
	s.becomes("deployment/web", imagePath, "web:broken")
	s.becomes("configmap/first", ".data.key", "1")
	s.write("all.yaml", configMap("settings", "second")+configMap("second", "1")+configMap("both", "2")+deployment("web", notAnImage))
	s.endsAs("Break it in another way", "app/local/root", api.RolledBack)

	s.has("deployment/web", imagePath, "web:1")
	s.has("configmap/settings", ".data.key", "good")
	for _, name := range []string{"first", "second", "both"} {
		s.has("configmap/"+name, ".metadata.name", "")
	}
}

func TestHooksRunAroundTheRolloutOncePerContent(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	migration, server := s.expand("migrate:slow-$NS"), s.expand("web:slow-$NS")
	rest := hookJob("migrate", "pre", migration) + deployment("web", server) + hookJob("smoke", "post", "smoke:1")
	s.write("all.yaml", configMap("settings", "1")+rest)
	first := s.push("First")
	agent := s.start()

	s.becomes("job/migrate", ".status.active", "1")
	s.has("configmap/settings", ".data.key", "1")
	s.has("deployment/web", ".metadata.name", "")
	s.cluster.Release(migration)
	s.becomes("deployment/web", ".status.replicas", "1")
	s.has("job/smoke", ".metadata.name", "")
	s.cluster.Release(server)
	s.settled(first)
	s.has("job/smoke", ".status.succeeded", "1")
	s.startedJobs("migrate", "smoke")

	// Neither a deleted Job, an unrelated commit nor a restart is new content.
	s.kubectl("delete", "job/migrate")
	s.write("notes.txt", "unrelated")
	s.sync("Change something else")
	agent.Stop()
	s.windlass("run", "--once")
	s.startedJobs()

	s.write("all.yaml", configMap("settings", "2")+rest)
	s.push("Change the settings")
	s.windlass("run", "--once")
	s.startedJobs("migrate", "smoke")
}

func TestFailedHookUndoesTheChange(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "1")+deployment("web", "web:1"))
	s.syncFirst()
	for _, c := range []struct {
		phase    string
		rollsOut bool
	}{{"pre", false}, {"post", true}} {
		s.proxy.Reset()
		s.write("all.yaml", configMap("settings", "2")+deployment("web", "web:2")+hookJob(c.phase, c.phase, "check:crash"))
		s.mentions("status", s.endsAs("Add a hook that fails", "app/local/root", api.RolledBack).Message, "Job $NS/"+c.phase)
		s.has("configmap/settings", ".data.key", "1")
		s.has("deployment/web", imagePath, "web:1")
		if got := slices.ContainsFunc(s.writes(), func(r sandbox.Request) bool { return r.Resource == "deployments" }); got != c.rollsOut {
			t.Errorf("with a failing %s hook, the Deployment was written: %t", c.phase, got)
		}
	}
}

func TestRollbackDoesNotRunTheOldMigrationAgain(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]func(image string) string{
		"hook": func(image string) string { return hookJob("migrate", "pre", image) },
		"plain Job": func(image string) string {
			return strings.Replace(hookJob("migrate", "pre", image), "windlass.dev/hook: pre", "", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			after := func(image string) string {
				if name == "hook" {
					return deployment("web", image)
				}
				return strings.Replace(deployment("web", image), "{name: web}", "{name: web, annotations: {windlass.dev/depends-on: Job/migrate}}", 1)
			}
			s.write("all.yaml", job("migrate:1")+after("web:1"))
			s.syncFirst()
			s.startedJobs("migrate")

			s.write("all.yaml", job("migrate:2")+after(notAnImage))
			s.endsAs("Migrate, and break the rollout", "app/local/root", api.RolledBack)
			s.has("deployment/web", imagePath, "web:1")
			s.write("notes.txt", "unrelated")
			s.endsAs("Change something else", "app/local/root", api.RolledBack)
			s.has("job/migrate", imagePath, "migrate:2")
			s.startedJobs("migrate")
		})
	}
}

func TestIrreversibleHookLeavesNoWayBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "1")+deployment("web", "web:1"))
	s.syncFirst()

	rest := configMap("settings", "2") + hookJob("migrate", "pre", "migrate:2", `windlass.dev/irreversible: "true"`)
	s.write("all.yaml", rest+deployment("web", notAnImage))
	s.mentions("the plan", strings.ToLower(s.windlass("plan")), "irreversible")
	s.endsAs("Migrate for good, and break the rollout", "app/local/root", api.Failed)
	s.mentions("status", s.windlass("status"), "irreversible")
	s.has("configmap/settings", ".data.key", "2")
	s.has("deployment/web", imagePath, notAnImage)

	s.write("all.yaml", rest+deployment("web", "web:2"))
	s.sync("Fix it forward")
}

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/yamldoc"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// deliberate lists where Windlass does not do what Clowder's tests expect. Each
// pattern matches "Kind name: path", and each topic is a row of docs/clowder.md.
var deliberate = []struct{ topic, pattern string }{
	{"Owner references", `: \.metadata\.ownerReferences$`},
	{"Config Secret", `^Secret puptoo: absent$`},
	{"Pull secrets", `^Secret .*-clowder-copy: absent$|^ServiceAccount puptoo-processor: \.imagePullSecrets`},
	{"ServiceAccounts", `^ServiceAccount .*-env: absent$`},
	{"NetworkPolicies", `^NetworkPolicy .*: absent$`},
	{"Labels", `: .*(\.labels|\.matchLabels|\.selector)\.(env|env-app)$|^Service .*-minio: \.spec\.selector\.app$`},
	{"Server images", `^Deployment .*-(db|redis): .*\.image$`},
	{"MinIO", `^Deployment .*-minio: .*\.(args|env\[name=MINIO_(ACCESS|SECRET)_KEY\]|containers\[0\]\.name|livenessProbe|readinessProbe\.(initialDelaySeconds|periodSeconds|timeoutSeconds))$`},
	{"Volumes", `^Deployment .*-minio: .*\.(strategy\.(type|rollingUpdate)|(volumes|volumeMounts)\[name=.*-minio\])$`},
}

// lacks lists the paths at which got does not hold want. Items of a list are
// matched by name, except containers, whose names Clowder's tests mostly leave out.
func lacks(path string, want, got any) (paths []string) {
	switch want := want.(type) {
	case nil:
	case map[string]any:
		fields, ok := got.(map[string]any)
		if !ok {
			return []string{path}
		}
		for key, value := range want {
			paths = append(paths, lacks(path+"."+key, value, fields[key])...)
		}
	case []any:
		items, _ := got.([]any)
		if len(items) == 0 || strings.HasSuffix(path, ".ports") && len(items) != len(want) {
			return []string{path}
		}
		for i, item := range want {
			at, found := fmt.Sprintf("%s[%d]", path, i), i
			if name := nameIn(item); name != nil && !strings.HasSuffix(path, ".containers") {
				at, found = fmt.Sprintf("%s[name=%s]", path, name), slices.IndexFunc(items, func(other any) bool { return nameIn(other) == name })
			}
			if found < 0 || found >= len(items) {
				paths = append(paths, at)
			} else {
				paths = append(paths, lacks(at, item, items[found])...)
			}
		}
	default:
		if fmt.Sprint(want) != fmt.Sprint(got) {
			return []string{path}
		}
	}
	return paths
}

func nameIn(item any) any {
	fields, _ := item.(map[string]any)
	return fields["name"]
}

func TestClowdersOwnSamplesImportAndBecomeHealthy(t *testing.T) {
	t.Parallel()
	samples := must(filepath.Glob(sandbox.Real(t, "clowder") + "/*/input.yaml"))(t)
	if len(samples) == 0 {
		t.Fatal("no samples")
	}
	s := operatorScene(t, sandbox.Real(t, "crds/strimzi"))
	for _, input := range samples {
		name := filepath.Base(filepath.Dir(input)) + ".yaml"
		s.repo.Write("imported/"+name, s.windlass("import", "clowder", input, "--saved-as", name))
	}
	s.syncFirst()
	status := must(s.status(t.Context()))(t)

	var live struct{ Items []map[string]any }
	kinds := "deployments,services,secrets,serviceaccounts,namespaces,networkpolicies,kafkatopics"
	if err := json.Unmarshal([]byte(s.kubectl("get", kinds, "--all-namespaces", "-o", "json")), &live); err != nil {
		t.Fatal(err)
	}
	used := map[string]bool{}
	for _, input := range samples {
		file := filepath.Join(filepath.Dir(input), "expected.yaml")
		for _, doc := range must(yamldoc.Read(file, must(os.ReadFile(file))(t)))(t) {
			for _, difference := range differences(t, doc, live.Items, status) {
				i := slices.IndexFunc(deliberate, func(d struct{ topic, pattern string }) bool {
					return regexp.MustCompile(d.pattern).MatchString(difference)
				})
				if i < 0 {
					t.Errorf("%s: %s", doc.Origin(), difference)
				} else {
					used[deliberate[i].topic] = true
				}
			}
		}
	}
	manual := string(must(os.ReadFile("../../docs/clowder.md"))(t))
	for _, d := range deliberate {
		if listed := strings.Contains(manual, "\n| "+d.topic+" |"); !used[d.topic] || !listed {
			t.Errorf("the difference %q: seen is %t and in the docs is %t, want both", d.topic, used[d.topic], listed)
		}
	}

	// What stands in for the things that differ.
	for _, d := range must(s.cluster.Client().AppsV1().Deployments("").List(t.Context(), metav1.ListOptions{}))(t).Items {
		if !strings.Contains(d.Name, "-processor") {
			continue
		}
		for _, c := range slices.Concat(d.Spec.Template.Spec.InitContainers, d.Spec.Template.Spec.Containers) {
			r := c.Resources
			if got := fmt.Sprint(r.Requests.Cpu(), r.Requests.Memory(), r.Limits.Cpu(), r.Limits.Memory()); got != "30m 512Mi 400m 1Gi" {
				t.Errorf("%s/%s, container %s: resources are %s, want the Environment's defaults", d.Namespace, d.Name, c.Name, got)
			}
		}
	}
	if a, b, c := s.appConfig("test-multi-db", "app-a"), s.appConfig("test-multi-db", "app-b"), s.appConfig("test-multi-db", "app-c"); !cmp.Equal(b.Database, c.Database) || cmp.Equal(a.Database, b.Database) {
		t.Errorf("want app-c to share only app-b's database, got %+v, %+v and %+v", a.Database, b.Database, c.Database)
	}
	s.ns = "test-multi-db"
	s.has("deployment/app-a-db", imagePath, "docker.io/library/postgres:12")
	s.has("deployment/app-b-db", imagePath, "docker.io/library/postgres:13")
	s.has("deployment/app-c-db", imagePath, "")
	s.ns = "test-basic-app"
	account := must(s.cluster.Client().CoreV1().ServiceAccounts(s.ns).Get(t.Context(), "puptoo-processor", metav1.GetOptions{}))(t)
	if want := []corev1.LocalObjectReference{{Name: "puptoo-test-basic-app"}, {Name: "test-basic-app-same-ns"}}; !cmp.Equal(want, account.ImagePullSecrets) {
		t.Errorf("pull secrets are %v, want %v", account.ImagePullSecrets, want)
	}
	for _, secret := range account.ImagePullSecrets {
		s.has("secret/"+secret.Name, ".data.aws_region", "dXMtZWFzdA==")
	}
}

// differences compares one of Clowder's expectations with the cluster, or with
// status where it is about Clowder's own objects.
func differences(t *testing.T, doc yamldoc.Document, live []map[string]any, status *api.Status) (found []string) {
	t.Helper()
	kind, name := yamldoc.String(doc.Root, "kind"), yamldoc.String(doc.Root, "metadata", "name")
	want := must(yamldoc.Value(doc.Root))(t).(map[string]any)
	var paths []string
	switch kind {
	case "TestAssert":
	case "ClowdApp":
		if !slices.ContainsFunc(status.Units[api.UnitID("env/"+yamldoc.String(doc.Root, "metadata", "namespace"))].Info.Apps, func(a api.AppInfo) bool { return a.Name == name }) {
			paths = []string{"absent"}
		}
	case "ClowdEnvironment":
		env := status.Units[api.UnitID("env/"+name)]
		var apps []any
		text := strings.ReplaceAll(string(must(json.Marshal(env.Info.Apps))(t)), `"workloads":`, `"deployments":`)
		if err := json.Unmarshal([]byte(text), &apps); err != nil {
			t.Fatal(err)
		}
		paths = lacks(".status", want["status"], map[string]any{"ready": env.State == api.Healthy, "apps": apps})
	default:
		identity := map[string]any{"kind": kind, "metadata": map[string]any{"name": name, "namespace": want["metadata"].(map[string]any)["namespace"]}}
		delete(want, "apiVersion") // Strimzi's has moved on
		paths = []string{"absent"}
		if i := slices.IndexFunc(live, func(o map[string]any) bool { return lacks("", identity, o) == nil }); i >= 0 {
			paths = lacks("", want, live[i])
		}
	}
	for _, path := range paths {
		found = append(found, kind+" "+name+": "+path)
	}
	return found
}

func TestInitGivesARepositoryThatDeploys(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.windlass("init")
	for _, name := range []string{"environments.yaml", "apps/hello.yaml"} {
		// The Environment's namespace must be this test's alone.
		s.write(name, regexp.MustCompile(`(name: |\[)dev\b`).ReplaceAllString(string(must(os.ReadFile(filepath.Join(s.repo.Dir, name)))(t)), "${1}$$NS-dev"))
	}
	s.syncFirst()
	s.ns += "-dev"
	s.has("deployment/hello-web", ".status.readyReplicas", "1")
}

func TestInitOnARunningFolderChangesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("web/all.yaml", configMap("kept", "1")+configMap("leaving", "1"))
	s.syncFirst()
	s.proxy.Reset()
	s.windlass("init")
	s.endsAs("Declare the folder", "app/local/root", api.Healthy)
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("the agent wrote %v", writes)
	}
	s.write("web/all.yaml", configMap("kept", "1"))
	s.sync("Drop one")
	s.gone("configmap/leaving")
}

package desired_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// counted is a real cluster that counts its lookups.
type counted struct {
	*kube.Cluster
	lookups *atomic.Int64
}

func (c counted) Lookup(ctx context.Context, as, apiVersion, kind, namespace, name string) ([]byte, error) {
	c.lookups.Add(1)
	return c.Cluster.Lookup(ctx, as, apiVersion, kind, namespace, name)
}

func connected(t *testing.T) (desired.Options, *atomic.Int64) {
	fleet := kube.NewFleet(kube.Options{Agent: "test", Local: shared.Cluster(t).Config()})
	t.Cleanup(func() { fleet.Close() })
	lookups := &atomic.Int64{}
	return desired.Options{Connect: func(ctx context.Context, target resource.Target) (desired.Cluster, error) {
		c, err := fleet.Connect(ctx, target)
		return counted{c, lookups}, err
	}}, lookups
}

func apply(t *testing.T, yaml string) {
	t.Helper()
	if err := shared.Cluster(t).Apply(t.Context(), "# YAML\n"+strings.ReplaceAll(yaml, "--- ", "---\n")); err != nil {
		t.Fatal(err)
	}
}

func secret(namespace, name, data string) string {
	return obj("v1", "Secret", "name: "+name+", namespace: "+namespace, "stringData: {"+data+"}")
}

func TestAppWaitsForTheSecretOfItsVariables(t *testing.T) {
	options, _ := connected(t)
	ns := shared.Cluster(t).Namespace(t)
	f := files{
		"m.yaml":   app("a", "namespace: "+ns+", source: {path: a, vars: true}, varsFrom: [s, {secret: none, optional: true}], vars: {B: own}"),
		"a/a.yaml": configMap("a", `a: "${A}", b: "${B}"`),
	}
	r := newRig(t, options)
	d := r.settle("one", f)
	equal(t, string(api.ReasonSecretMissing), d.states()["app/local/a"])
	apply(t, secret(ns, "s", "A: canary, B: other"))
	d = r.settle("one", f)
	name := "ConfigMap " + ns + "/a"
	d.holds("app/local/a", name, `{"a":"canary","b":"own"}`)
	equal(t, []string{"data.a"}, d.find("app/local/a", name).Sensitive)

	untrusted := options
	untrusted.Untrusted = true
	newRig(t, untrusted).load(f).holds("app/local/a", name, resource.Unknown)

	f["a/a.yaml"] = configMap(`a, annotations: {windlass.dev/hook: "${A}"}`, "")
	if fault := r.load(f).states()["app/local/a"]; !strings.Contains(fault, "windlass.dev/hook") || strings.Contains(fault, "canary") {
		t.Errorf("a secret value in a wrong place gave %s", fault)
	}
}

func TestScopeComesFromTheCluster(t *testing.T) {
	apply(t, crd("Gadget", "Cluster"))
	options, _ := connected(t)
	r := newRig(t, options)
	sandbox.Eventually(t, func(context.Context) error {
		d := r.settle("one", files{"src/a.yaml": obj("example.com/v1", "Gadget", "name: g, namespace: stray", "")})
		if got := d.list(string(api.ImplicitApp)); got[0] != "Gadget g" {
			return fmt.Errorf("%q", got)
		}
		return nil
	})
}

func TestCredentialsOutliveTheKey(t *testing.T) {
	options, lookups := connected(t)
	ns := shared.Cluster(t).Namespace(t)
	f := files{"m.yaml": env("prod", "namespace: "+ns+", providers: {database: shared, cache: local, objectStore: local, featureFlags: local}") +
		app("a", "environments: prod, workloads: [{name: w, image: i}], needs: {database: true, cache: true, buckets: [abc], featureFlags: true}")}
	digests := func(d loaded) []string { return []string{d.content("env/prod").Digest, d.content("app/prod/a").Digest} }
	first := newRig(t, options).load(f)

	lost := newRig(t, options)
	lost.facts.Key = []byte("second key")
	if digests(lost.load(f))[1] == digests(first)[1] {
		t.Fatal("new credentials do not depend on the key")
	}
	var secrets string
	for _, u := range first.Units {
		for _, r := range u.Content.Resources {
			if r.ID.Kind == "Secret" {
				secrets += "--- " + string(r.Body) + "\n"
			}
		}
	}
	apply(t, secrets)
	lost = newRig(t, options)
	lost.facts.Key = []byte("second key")
	equal(t, digests(first), digests(lost.load(f)))

	lookups.Store(0)
	lost.load(f)
	equal(t, 0, lookups.Load())
}

func TestTenantReadsOnlyWhatItsAccountMay(t *testing.T) {
	options, _ := connected(t)
	ns, private := shared.Cluster(t).Namespace(t), shared.Cluster(t).Namespace(t)
	apply(t, secret(ns, "s", "A: own")+secret(private, "s", "A: canary, B: canary")+
		obj("rbac.authorization.k8s.io/v1", "Role", "name: r, namespace: "+ns, "rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]")+
		obj("rbac.authorization.k8s.io/v1", "RoleBinding", "name: r, namespace: "+ns,
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: deployer, namespace: "+ns+"}]"))
	const source = "environments: prod, source: {path: src, vars: true}, "
	f := files{
		"env.yaml":        env("prod", "namespace: "+private+", varsFrom: [s], tenants: [{path: team, namespaces: ["+ns+"], serviceAccount: deployer}]"),
		"team/m.yaml":     app("a", source+"varsFrom: [s]") + app("b", source+"varsFrom: [{secret: s, namespace: "+private+"}]"),
		"team/src/a.yaml": configMap("a", `a: "${A} ${B:=unset}"`),
	}
	r := newRig(t, options)
	var d loaded
	sandbox.Eventually(t, func(context.Context) error {
		if d = r.load(f); d.unit("app/prod/a").Content == nil {
			return fmt.Errorf("%q", d.states())
		}
		return nil
	})
	d.holds("app/prod/a", "ConfigMap "+ns+"/a", "own unset")
	if state := d.states()["app/prod/b"]; !strings.Contains(state, "forbidden") {
		t.Errorf("reading another namespace gave %s", state)
	}
	f["env.yaml"] = strings.Replace(f["env.yaml"], "deployer", "deployer, allow: {varsFrom: true}", 1)
	r.load(f).holds("app/prod/a", "ConfigMap "+ns+"/a", "own canary")
}

func TestChartSeesTheClusterAndTakesOverARelease(t *testing.T) {
	options, _ := connected(t)
	ns := shared.Cluster(t).Namespace(t)
	apply(t, obj("v1", "ConfigMap", "name: live, namespace: "+ns, "data: {a: found}")+
		obj("v1", "Secret", "name: sh.helm.release.v1.web.v1, labels: {owner: helm, name: web, status: deployed, version: '1'}, namespace: "+ns, "type: helm.sh/release.v1"))
	f := files{
		"apps/m.yaml":      app("web", "namespace: "+ns+", source: {chart: ../chart, values: {a: 1}}") + app("fresh", "namespace: "+ns+", source: ../chart"),
		"chart/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
		"chart/templates/a.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}
data:
  a: {{ .Release.Name }} {{ .Values.a }} {{ (lookup "v1" "ConfigMap" .Release.Namespace "live").data.a }} {{ .Capabilities.KubeVersion.Minor }}
`,
	}
	version, err := shared.Cluster(t).Client().Discovery().ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	r, hook := newRig(t, options), "ConfigMap "+ns+"/hook"
	first := r.load(f)
	first.holds("app/local/web", hook, "web 1 found "+version.Minor)
	r.facts.Installed = func(api.UnitID) bool { return true }
	later := r.load(f)
	// The planner tells a takeover from an install, so a hook keeps its own occasion.
	equal(t, []resource.Occasion{resource.OnUpgrade, resource.OnUpgrade, resource.OnUpgrade},
		[]resource.Occasion{first.find("app/local/web", hook).On, later.find("app/local/web", hook).On, first.find("app/local/fresh", hook).On})
	equal(t, first.content("app/local/web").Digest, later.content("app/local/web").Digest)
}

func TestSecretThatAUnitChangesIsSeenByTheNextLoad(t *testing.T) {
	options, lookups := connected(t)
	ns := shared.Cluster(t).Namespace(t)
	f := files{
		"m.yaml":   app("writer", "source: w") + app("reader", "namespace: "+ns+", source: {path: r, vars: true}, varsFrom: [s]"),
		"r/a.yaml": configMap("a", `a: "${A}"`),
	}
	r := newRig(t, options)
	for _, value := range []string{"first", "second"} {
		f["w/a.yaml"] = secret(ns, "s", "A: "+value)
		r.load(f)
		apply(t, f["w/a.yaml"])
		r.facts.Changed = time.Now()
		r.load(f).holds("app/local/reader", "ConfigMap "+ns+"/a", value)
	}
	lookups.Store(0)
	const loads = 10
	for range loads {
		r.load(f)
	}
	if n := lookups.Load(); n >= loads {
		t.Errorf("%d idle loads made %d lookups", loads, n)
	}
}

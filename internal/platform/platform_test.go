package platform

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
)

// canned answers reads by "namespace/name"; a list has no name.
type canned map[string]map[string]string

func (c canned) Read(_ context.Context, r Read) (data map[string][]byte, err error) {
	if values, ok := c[r.Namespace+"/"+r.Name]; ok {
		data = map[string][]byte{}
		for key, value := range values {
			data[key] = []byte(value)
		}
	}
	return data, nil
}

// scene is the Environment prod with its Apps, each given as "name: spec".
type scene struct {
	t    *testing.T
	env  *Environment
	live canned
}

func newScene(t *testing.T, env string, apps ...string) scene {
	t.Helper()
	const form = "--- {apiVersion: windlass.dev/v1, kind: %s, metadata: {name: %s}, spec: {%s}}\n"
	text := fmt.Sprintf(form, "Environment", "prod", env)
	for _, app := range apps {
		name, spec, _ := strings.Cut(app, ":")
		text += fmt.Sprintf(form, "App", name, "environments: prod,"+spec)
	}
	f := manifest.Parse("m.yaml", []byte(text))
	if len(f.Errors) > 0 || len(f.Environments[0].Errors) > 0 {
		t.Fatal(f.Errors, f.Environments)
	}
	var members []*App
	for _, app := range f.Apps {
		if errs := app.Instances[0].Errors; len(errs) > 0 {
			t.Fatal(errs)
		}
		members = append(members, &App{Instance: app.Instances[0], Namespace: "prod"})
	}
	return scene{t, NewEnvironment("prod", f.Environments[0], nil, members), canned{}}
}

// output builds an App, or the Environment if there is no such App.
func (s scene) output(name, accounts string) *Output {
	s.t.Helper()
	if app := s.env.apps[name]; app != nil {
		if faults := s.env.Check(app); faults != nil {
			return &Output{Errors: faults}
		}
	}
	out, err := s.env.Build(s.t.Context(), s.env.apps[name], Options{Key: []byte("key"), Live: s.live, Accounts: accounts})
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

// expanded holds a unit's resources by "Kind name".
type expanded map[string]*resource.Resource

func (s scene) expand(name string) expanded {
	s.t.Helper()
	out := s.output(name, "")
	resources, errs := object.Resources(out.Objects(), object.Options{})
	if len(out.Errors) > 0 || out.Missing != "" || len(errs) > 0 {
		s.t.Fatal(out.Errors, out.Missing, errs)
	}
	all := expanded{}
	for _, r := range out.Finish(resources, "") {
		all[strings.TrimSpace(r.ID.Kind+" "+r.ID.Name+" "+string(r.Use))] = r
	}
	return all
}

func (e expanded) names() []string { return slices.Sorted(maps.Keys(e)) }

func decoded[T any](t *testing.T, e expanded, name string) (value T) {
	t.Helper()
	if e[name] == nil {
		t.Fatalf("no %s in %q", name, e.names())
	}
	if err := json.Unmarshal(e[name].Body, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func (s scene) variables(app string) map[string]string {
	s.t.Helper()
	secret := decoded[corev1.Secret](s.t, s.expand(app), "Secret "+app+"-app-config")
	values := merged(secret.StringData)
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNeedsComeBeforeHooksAndWorkloads(t *testing.T) {
	s := newScene(t, "providers: {database: local, cache: local, objectStore: local, kafka: strimzi}",
		"shop: needs: {database: true, cache: true, buckets: [abc], topics: [t]}, workloads: [{name: api, image: i, replicas: 2}, {name: migrate, image: i, hook: pre}]")
	shop := s.expand("shop")
	same(t, []string{
		"Deployment shop-api", "Deployment shop-db", "Deployment shop-redis", "Job shop-buckets", "Job shop-migrate",
		"KafkaTopic t required", "KafkaUser prod-shop-kafka", "PersistentVolumeClaim shop-db", "PodDisruptionBudget shop-api",
		"Secret prod-shop-kafka-password", "Secret shop-app-config", "Secret shop-db", "Secret shop-redis",
		"Service prod-minio required", "Service shop-api", "Service shop-db", "Service shop-redis", "ServiceAccount shop-api", "ServiceAccount shop-migrate",
	}, shop.names())
	var needs []resource.ID
	for _, name := range []string{"Deployment shop-db", "Deployment shop-redis", "Job shop-buckets", "KafkaUser prod-shop-kafka"} {
		needs = append(needs, shop[name].ID)
		same(t, true, shop[name].Early)
	}
	same(t, needs, shop["Deployment shop-api"].DependsOn)
	same(t, needs, shop["Job shop-migrate"].DependsOn)
	same(t, []any{resource.PreHook, true, false}, []any{shop["Job shop-migrate"].Hook, shop["Secret shop-db"].HoldsData, shop["Secret shop-app-config"].HoldsData})
}

func TestWhatAnEnvironmentCannotGiveIsAnError(t *testing.T) {
	for spec, want := range map[string]string{
		"needs: {cache: true}":                               "needs.cache: the Environment prod (m.yaml:1) has no cache provider",
		"source: a, uses: [othre]":                           `uses[0]: no App "othre" is deployed to prod (did you mean "other"?)`,
		"needs: {database: {app: shop}}":                     "needs.database.app: the App shop has no database of its own",
		"needs: {database: other}":                           `needs.database: the App other asks for the database "other" too; to share it, write app: other`,
		"needs: {database: postgres}":                        "needs.database: the database postgres belongs to the server; give the App's another name",
		"needs: {database: {secret: half}}":                  "needs.database: Secret prod/half: the key port holds no valid port",
		"workloads: [{name: w, image: i, labels: {app: x}}]": "workload w: Windlass sets the label app itself",
	} {
		s := newScene(t, "providers: {database: shared}", "shop: "+spec, "other: needs: {database: true}")
		s.live["prod/half"] = map[string]string{"host": "h", "port": "canary"}
		same(t, []string{"m.yaml:2: App shop: " + want}, s.output("shop", "").Errors)
	}
}

func TestProbeNamesAPortThatTheContainerHas(t *testing.T) {
	const start = "m.yaml:2: App shop: workload w: it has no port named "
	for fields, want := range map[string][]string{
		"expose: public, readinessProbe: {httpGet: {port: public}}, livenessProbe: {tcpSocket: {port: 81}}": nil,

		"expose: public, readinessProbe: {httpGet: {port: http}}": {start + `"http"; write public or metrics or a number`},
		"lifecycle: {preStop: {httpGet: {port: private}}}":        {start + `"private"; write metrics or a number`},
		"kind: Job, livenessProbe: {tcpSocket: {port: metrics}}":  {start + `"metrics"; write a number`},
	} {
		same(t, want, newScene(t, "", "shop: workloads: [{name: w, image: i, "+fields+"}]").output("shop", "").Errors)
	}
}

func TestExistingServersComeFromSecrets(t *testing.T) {
	s := newScene(t, "providers: {database: {mode: existing, secret: db}, cache: {mode: existing, secret: cache}, objectStore: {mode: existing, secret: s3, bucketPrefix: p-},"+
		"kafka: {mode: existing, secret: kafka, topicPrefix: p.}, featureFlags: {mode: existing, secret: flags}, logging: {mode: existing, secret: logs}}",
		"shop: needs: {database: my db, cache: true, buckets: [abc], topics: [t], featureFlags: true}")
	same(t, "m.yaml:2: App shop: the logging provider: Secret prod/logs does not exist", s.output("shop", "").Missing)
	s.live = canned{
		"prod/db":    {"host": "fd00::1\n", "username": "u", "password": "p@ss/:word"},
		"prod/cache": {"host": "cache", "port": "1", "password": "p", "tls": "true"},
		"prod/s3":    {"endpoint": "s3.example.com", "accessKey": "a", "secretKey": "s"},
		"prod/kafka": {"brokers": "one, SASL_SSL://two:1", "username": "u", "password": "p"},
		"prod/flags": {"url": "http://flags/unleash/api/", "token": "t"},
		"prod/logs":  {"accessKeyId": "a", "secretAccessKey": "s", "region": "r", "logGroup": "g"},
	}
	got := s.variables("shop")
	for name, want := range map[string]string{
		"DATABASE_URL": "postgresql://u:p%40ss%2F%3Aword@[fd00::1]:5432/my%20db?sslmode=require", "REDIS_URL": "rediss://:p@cache:1",
		"AWS_ENDPOINT_URL_S3": "https://s3.example.com:443", "BUCKET_ABC": "p-abc", "UNLEASH_URL": "http://flags:80/unleash/api",
		"KAFKA_BOOTSTRAP_SERVERS": "one:9092,two:1", "KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_TOPIC_T": "p.t",
	} {
		same(t, want, got[name])
	}
	if config := got[configFile]; !strings.Contains(config, `"logGroup":"g"`) || !strings.Contains(config, `"endpoints":[]`) {
		t.Error(config)
	}
	same(t, []string{"Secret shop-app-config"}, s.expand("shop").names())
}

func TestSharedDatabaseIsTheOwners(t *testing.T) {
	s := newScene(t, "providers: {database: local}", "owner: needs: {database: true}", "guest: needs: {database: {app: owner}}")
	same(t, s.variables("owner")["DATABASE_URL"], s.variables("guest")["DATABASE_URL"])
	same(t, []string{"Secret guest-app-config", "Service owner-db required"}, s.expand("guest").names())
}

func TestPortChangeRestartsOnlyItsUsers(t *testing.T) {
	hashes := func(port string) map[string]string {
		const web = "workloads: [{name: w, image: i, expose: public"
		s := newScene(t, "", "a: uses: [b], "+web+", port: "+port+"}]", "b: uses: [a, {app: none, optional: true}], "+web+"}]", "c: uses: [b], "+web+"}]")
		all := map[string]string{}
		for _, name := range s.env.names {
			all[name] = decoded[appsv1.Deployment](t, s.expand(name), "Deployment "+name+"-w").Spec.Template.Annotations[HashAnnotation]
		}
		same(t, "http://a-w.prod.svc:"+port, s.variables("b")["A_W_URL"])
		return all
	}
	before, after := hashes("8000"), hashes("8080")
	same(t, []bool{true, true, false}, []bool{before["a"] != after["a"], before["b"] != after["b"], before["c"] != after["c"]})
}

func TestConfigHashNeedsItsKey(t *testing.T) {
	s := newScene(t, "", "a: workloads: [{name: w, image: i}]")
	derived := s.output("a", "").mount.hash
	s.live["prod/a-app-config"] = map[string]string{saltKey: "from before"}
	if s.output("a", "").mount.hash == derived {
		t.Error("the hash does not depend on the live key")
	}
	keyless, err := s.env.Build(t.Context(), s.env.apps["a"], Options{})
	same(t, []any{resource.Unknown, nil}, []any{keyless.mount.hash, err})
}

func TestTopicsMerge(t *testing.T) {
	s := newScene(t, "providers: {kafka: {mode: strimzi, brokers: 2}}",
		"a: needs: {topics: [{name: one, partitions: 64, replicas: 7, config: {retention.ms: -1, segment.ms: 5}}, grown, My_Topic]}",
		"b: needs: {topics: [{name: one, partitions: 96, replicas: 1, config: {retention.ms: 9, segment.ms: 10}}]}")
	s.live["prod/"] = map[string]string{"grown": `{"partitions": 12, "replicas": 1}`}
	env := s.expand("")
	for name, want := range map[string]topicSpec{
		"one":                   {Partitions: 96, Replicas: 2, Config: map[string]string{"retention.ms": "-1", "segment.ms": "10"}},
		"grown":                 {Partitions: 12, Replicas: 1},
		topicObject("My_Topic"): {TopicName: "My_Topic", Partitions: 3, Replicas: 2},
	} {
		same(t, want, decoded[custom[topicSpec]](t, env, "KafkaTopic "+name).Spec)
	}
}

func TestResourceDefaultsFillEachValue(t *testing.T) {
	s := newScene(t, "resourceDefaults: {requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 1Gi}, limits: {cpu: 400m, memory: 1Gi}}",
		"a: workloads: [{name: w, image: i, resources: {requests: {cpu: 2}, limits: {memory: 128Mi}}}]")
	got, err := json.Marshal(decoded[appsv1.Deployment](t, s.expand("a"), "Deployment a-w").Spec.Template.Spec.Containers[0].Resources)
	same(t, []any{`{"limits":{"cpu":"2","memory":"128Mi"},"requests":{"cpu":"2","ephemeral-storage":"1Gi","memory":"128Mi"}}`, nil}, []any{string(got), err})
}

func TestAutoscalerOwnsTheReplicas(t *testing.T) {
	for mode, c := range map[string]struct {
		scaler, holds string
		replicas      *int32
	}{
		"hpa":  {"HorizontalPodAutoscaler a-w", `"minReplicas":1`, nil},
		"keda": {"ScaledObject a-w", `"minReplicaCount":0`, nil},
		"none": {"Deployment a-w", "", new(int32(1))},
	} {
		a := newScene(t, "providers: {autoscaler: "+mode+"}", "a: workloads: [{name: w, image: i, autoscaling: {min: 0, max: 5, triggers: [{type: cron}]}}]").expand("a")
		same(t, c.replicas, decoded[appsv1.Deployment](t, a, "Deployment a-w").Spec.Replicas)
		if body := decoded[json.RawMessage](t, a, c.scaler); !strings.Contains(string(body), c.holds) {
			t.Errorf("%s: %s", mode, body)
		}
	}
}

func TestSourceWorkloadGetsTheConfigItAsksFor(t *testing.T) {
	out := newScene(t, "providers: {cache: local}", "a: source: a, needs: {cache: true}").output("a", "default")
	workload := func(metadata string) []byte {
		return []byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"w",` + metadata + `},"spec":{"template":{"spec":{"containers":[` +
			`{"name":"main","env":[{"name":"REDIS_URL","value":"own"}]},{"name":"proxy"}]}}}}`)
	}
	ask := func(value string) string { return `"annotations":{"` + ConfigAnnotation + `":"` + value + `"}` }
	body, err := out.Inject(workload(ask("main")))
	if err != nil {
		t.Fatal(err)
	}
	template := decoded[appsv1.Deployment](t, expanded{"w": {Body: body}}, "w").Spec.Template
	same(t, []corev1.Container{
		{Name: "main", Env: []corev1.EnvVar{{Name: "REDIS_URL", Value: "own"}, {Name: "ACG_CONFIG", Value: "/cdapp/cdappconfig.json"}}, VolumeMounts: []corev1.VolumeMount{out.mount.volumeMount()}},
		{Name: "proxy"},
	}, template.Spec.Containers)
	same(t, []string{out.mount.hash, "a-app-config"}, []string{template.Annotations[HashAnnotation], template.Spec.Volumes[0].Secret.SecretName})

	body, err = out.Inject(workload(ask("false")))
	same(t, []any{string(workload(ask("false"))), nil}, []any{string(body), err})
	for _, metadata := range []string{ask("mian"), ask("true") + `,"namespace":"other"`} {
		if _, err := out.Inject(workload(metadata)); err == nil {
			t.Errorf("%s was accepted", metadata)
		}
	}
}

func TestEnvironmentDescribesItsApps(t *testing.T) {
	apps, prometheus := newScene(t, "providers: {metrics: {mode: prometheus, deploy: true}}",
		"b: source: a", "a: workloads: [{name: web, image: i, expose: [private, public]}, {name: idle, image: i}]").env.Describe()
	same(t, []api.AppInfo{{Name: "a", Workloads: []api.Endpoint{{Name: "a-idle"}, {Name: "a-web", Hostname: "a-web.prod.svc", Port: 8000}}}, {Name: "b"}}, apps)
	same(t, "http://prod-prometheus.prod.svc:9090", prometheus)
}

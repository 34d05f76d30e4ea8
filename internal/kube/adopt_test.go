package kube_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

var predecessors = map[string]string{
	"kubectl":             "apply -f-",
	"kubectl server-side": "apply --server-side -f-",
	"Helm":                "create --field-manager=helm -f-",
	"Flux":                "apply --server-side --field-manager=kustomize-controller -f-",
	"Argo CD":             "apply --field-manager=argocd-controller -f-",
}

func TestAdoptionRestartsNothingAndLaterRemovalsWork(t *testing.T) {
	for name, command := range predecessors {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			text := deployment("", "image: web:1, env: [{name: A, value: a}], ports: [{name: http, containerPort: 80}]")
			r.pipe(text, strings.Fields(command)...)
			web := r.res(text)
			template := r.field(web, "spec.template")
			step := r.sync(web, api.Adopt)
			r.equal("changes", slices.DeleteFunc(step.Changes, func(c api.Change) bool { return c.Sensitive }), []api.Change{})
			r.equal("consequences", step.Consequences, []string{})
			r.equal("template", r.field(web, "spec.template"), template)
			r.equal("marked", r.observe(web).Marked, true)

			r.sync(r.res(deployment("", "image: web:1")), api.Update)
			r.equal("env", r.field(web, webContainer+".env"), "")
		})
	}
}

func TestLeftoversDoNotBlockAValidChange(t *testing.T) {
	const port80, port81 = "image: web:1, ports: [{name: http, containerPort: 80}]", "image: web:1, ports: [{name: http, containerPort: 81}]"
	for name, c := range map[string]struct{ by, from, to, path, want string }{
		"a named port after kubectl": {
			"apply -f-", deployment("", port80), deployment("", port81), webContainer + ".ports", `[{"containerPort":81,"name":"http","protocol":"TCP"}]`,
		},
		"a named port of an unknown manager": {
			"apply --server-side --field-manager=terraform -f-", deployment("", port80), deployment("", port81),
			webContainer + ".ports", `[{"containerPort":81,"name":"http","protocol":"TCP"}]`,
		},
		"a probe's handler of an unknown manager": {
			"apply --server-side --field-manager=terraform -f-",
			deployment("", "image: web:1, livenessProbe: {httpGet: {port: 80}}"), deployment("", "image: web:1, livenessProbe: {tcpSocket: {port: 80}}"),
			webContainer + ".livenessProbe.httpGet", "",
		},
		"the default of a strategy": {
			"", deployment("", port80), deployment("strategy: {type: Recreate},", port80), "spec.strategy", `{"type":"Recreate"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			action := api.Adopt
			if c.by == "" {
				r.sync(r.res(c.from), api.Create)
				action = api.Update
			} else {
				r.pipe(c.from, strings.Fields(c.by)...)
			}
			web := r.res(c.to)
			uid := r.observe(web).UID
			r.sync(web, action)
			r.equal(c.path, r.field(web, c.path), c.want)
			r.equal("uid", r.observe(web).UID, uid)
		})
	}
}

func TestAdoptionKeepsWhatTheServerSet(t *testing.T) {
	r := newRig(t)
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, clusterIP: '', ports: [{port: 80}]}}"
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	r.pipe(service, "apply", "-f-")
	r.pipe(claim, "apply", "-f-")
	r.pipe(`{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {containers: [{name: a, image: a:1}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`, "apply", "-f-")
	sandbox.Eventually(t, func(context.Context) error {
		if phase := r.field(r.res(claim), "status.phase"); phase != `"Bound"` {
			return fmt.Errorf("the claim is %s", phase)
		}
		return nil
	})
	r.pipe(job("", "", "task:1"), "apply", "-f-")
	for _, text := range []string{service, claim, job("", "", "task:1")} {
		want := r.res(text)
		spec := r.field(want, "spec")
		r.sync(want, api.Adopt)
		r.equal("spec", r.field(want, "spec"), spec)
	}
}

func TestUndoingAnAdoptionRestoresTheObjectExactly(t *testing.T) {
	r := newRig(t)
	r.pipe(configMap("c", "a: old, b: old"), "apply", "-f-")
	want := r.res(configMap("c", "a: new, c: new"))
	before := r.observe(want).Live
	r.sync(want, api.Adopt)
	r.equal("data", r.field(want, "data"), `{"a":"new","c":"new"}`)

	restore := func(in *resource.Intent) { in.Undo, in.Restore = true, before }
	remove := r.proxy.Inject(sandbox.Nth(2, sandbox.Request.IsWrite), sandbox.ServerError())
	_, err := r.fleet.Apply(t.Context(), r.plan(want, restore))
	r.equal("stopped between the two writes", resource.IsTransient(err), true)
	remove()
	r.sync(want, api.Update, restore)
	for _, path := range []string{"data", "metadata.labels", "metadata.annotations", "metadata.managedFields", "metadata.uid"} {
		r.equal(path, r.field(want, path), r.at(before, path))
	}
	r.equal("marked", r.observe(want).Marked, false)
}

func TestForgettingRemovesOnlyTheMark(t *testing.T) {
	r := newRig(t)
	want := r.res(configMap("c", "a: b"))
	r.sync(want, api.Create)
	step := resource.Step{Action: api.Forget, ID: want.ID, Intent: resource.Intent{Have: r.observe(want)}}
	for range 2 {
		r.equal("marked in the reply", r.apply(step).Marked, false)
		r.equal("marked", r.observe(want).Marked, false)
	}
	r.equal("data", r.field(want, "data"), `{"a":"b"}`)
	r.equal("labels and owners", r.field(want, "metadata.labels")+r.field(want, "metadata.managedFields"), "")
	r.equal("exists without a body", r.observe(&resource.Resource{ID: want.ID, Traits: resource.Traits{Use: resource.Required}}).Exists, true)
}

func TestRivalsCountWhileTheyStillReconcile(t *testing.T) {
	r := newRig(t)
	for _, kind := range []struct{ group, kind string }{{"kustomize.toolkit.fluxcd.io", "Kustomization"}, {"argoproj.io", "Application"}} {
		definition := r.res(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, kind.group, kind.kind, strings.ToLower(kind.kind)))
		r.apply(r.plan(definition))
		r.healthy(definition)
	}
	const flux = "labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: $NS}"
	const argo = `annotations: {argocd.argoproj.io/tracking-id: "$NS:/ConfigMap:$NS/c"}`
	const kustomization = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}, spec: {%s}}"
	const application = "{apiVersion: argoproj.io/v1, kind: Application, metadata: {name: $NS}, spec: {syncPolicy: {%s}}}"
	for _, c := range []struct{ marks, owner, rival string }{
		{"labels: {windlass.dev/agent: other}", "", `Windlass agent "other"`},
		{flux, "", ""},
		{flux, fmt.Sprintf(kustomization, "suspend: false"), "Flux Kustomization $NS/apps"},
		{flux, fmt.Sprintf(kustomization, "suspend: true"), ""},
		{argo, fmt.Sprintf(application, "automated: {}"), "Argo CD Application $NS/$NS"},
		{"labels: {app.kubernetes.io/instance: $NS}", "", ""},
		{argo, fmt.Sprintf(application, "retry: {}"), ""},
	} {
		r.pipe("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, "+c.marks+"}}\n---\n"+c.owner, "apply", "-f-")
		seen := r.observe(r.res(configMap("c", "")))
		r.ok(seen.Err)
		r.equal(c.marks+" "+c.owner, seen.Rival, r.expand(c.rival))
	}
}

func TestSecretValuesAppearInNoPlanOrError(t *testing.T) {
	r := newRig(t)
	const plain, encoded = "hunter2-hunter2", "aHVudGVyMi1odW50ZXIy"
	secret := func(rest string) string { return "{apiVersion: v1, kind: Secret, metadata: {name: s}, " + rest + "}" }
	clean := func(text string) {
		t.Helper()
		if strings.Contains(text, plain) || strings.Contains(text, encoded) || strings.Contains(text, "86753098") {
			t.Errorf("a secret value is in: %s", text)
		}
	}
	invalid := []string{
		"data: {a: '" + plain + "!'}", "stringData: {a: 86753098}", "data: {a: 86753098}", "data: [" + encoded + "]", "data: " + encoded,
		"stringData: {a: " + plain + "}, typo: x", "stringData: {'a b': " + plain + "}",
		"type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: " + plain + "}",
	}
	refuse := func() {
		for _, rest := range invalid {
			_, err := r.try(r.res(secret(rest)))
			r.refused(err, "Secret "+r.ns+"/s: ")
			clean(err.Error())
		}
	}
	refuse()
	created := r.plan(r.res(secret("stringData: {a: " + plain + "}")))
	r.pipe(secret("stringData: {a: "+plain+"}"), "apply", "-f-")
	refuse()
	text, err := json.Marshal([]resource.Step{created, r.sync(r.res(secret("stringData: {b: "+plain+"}")), api.Adopt)})
	r.ok(err)
	clean(string(text))
}

func TestAdoptingRealManifestsChangesNoValue(t *testing.T) {
	dir := sandbox.Real(t, "kube-prometheus/manifests")
	r := rigOn(t, bare.Cluster(t))
	r.pipe("{apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}", "apply", "-f-")
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	r.ok(err)
	var objects []object.Object
	var stream strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		r.ok(err)
		body, err := yaml.YAMLToJSON(text)
		r.ok(err)
		kind, version := r.at(body, "kind"), r.at(body, "apiVersion")
		if !strings.HasSuffix(kind, `List"`) && kind != `"APIService"` && !strings.Contains(version, "coreos") {
			objects = append(objects, object.Object{Body: body, Origin: file})
			stream.Write(body)
		}
	}
	_, err = r.box.KubectlWithInput(t.Context(), stream.String(), "create", "-f-")
	r.ok(err)
	all, errs := object.Resources(objects, object.Options{Scope: r.cluster.Scope()})
	r.ok(errors.Join(errs...))
	r.equal("there are objects", len(all) > 50, true)
	for _, want := range all {
		spec := r.field(want, "spec")
		r.equal(want.ID.String(), changed(r.sync(want, api.Adopt)), []string{})
		r.equal(want.ID.String()+" spec", r.field(want, "spec"), spec)
	}
}

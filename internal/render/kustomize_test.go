package render_test

import (
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {app: web}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
      - name: web
        image: web:1
        workingDir:
        envFrom: [{configMapRef: {name: settings}}]
        args:
        - >
          folded
          line

          text
        - |2
            leading
          plain
        - 2001-01-01
        - yes
      volumes: [{name: v, secret: {defaultMode: 0644}}]
`

const patched = `resources: [web.yaml]
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: {template: {spec: {containers: [{name: web, tty: true}]}}}
`

func TestAKustomizationEqualsKustomizeBuildHoweverItIsSaved(t *testing.T) {
	f := files{
		"base/kustomization.yaml": patched + "configMapGenerator:\n- name: settings\n  envs: [a.env]\n  files: [raw.txt, other=raw.txt]\n",
		"base/web.yaml":           deployment,
		"base/a.env":              "# note\nA=1\nB=two words\n",
		"base/raw.txt":            "kept\r\nas it is\xff",
		"kustomization.yaml": "namespace: shop\nnamePrefix: p-\nresources: [base]\ntransformers: [label.yaml]\n" +
			"patches: [{path: patch.json, target: {kind: Deployment}}]\nreplacements: [{path: replace.yaml}]\nimages: [{name: web, newTag: '2'}]\n",
		"patch.json":   `[{"op": "add", "path": "/spec/replicas", "value": 2}]`,
		"replace.yaml": "source: {kind: ConfigMap, fieldPath: data.A}\ntargets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.a], options: {create: true}}]\n",
		"label.yaml":   "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {team: a}\nfieldSpecs: [{path: metadata/labels, create: true}]\n",
	}
	want := printed(t, exec.Command(programs.Require(t, programs.Kustomize, "kustomize"), "build", onDisk(t, f, nil)))
	equal(t, want, bodies(mustRender(t, shared, f, render.Request{})))
	for name, content := range f {
		if !strings.HasSuffix(name, ".txt") {
			f[name] = fromPowerShell(content)
		}
	}
	equal(t, want, bodies(mustRender(t, shared, f, render.Request{})))
}

func TestKustomizeErrorsNameTheFile(t *testing.T) {
	for base, want := range map[string]string{
		"resources:\n- a.yaml\n- gone.yaml":             "base/kustomization.yaml:3: base/gone.yaml: no such file",
		"namespace: a\nresorces: []":                    `base/kustomization.yaml:2: unknown field "resorces"`,
		"images: [{name: a, newTag: 1.30}]":             "base/kustomization.yaml:1: images.newTag takes a string",
		"resources: [broken.yaml]":                      `base/broken.yaml:5: duplicate key "kind", first on line 2`,
		"resources: [../top]":                           "form a cycle: top base top",
		"resources: [../../x]":                          "leads out of the repository",
		"resources: [a.yaml, again.yaml]":               "declared at base/a.yaml:1 and base/again.yaml:1",
		"patches: [{path: a.yaml}]":                     "base/kustomization.yaml: no resource matches",
		"generators: [plugin.yaml]":                     "only kustomize's built-in plugins",
		"resources: ['https://127.0.0.1/a/b//c?ref=1']": "https://127.0.0.1/a/b is not an allowed source; allow it with --allow-source",
	} {
		_ = mustFail(t, shared, files{
			"top/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": base,
			"base/a.yaml": configMap("a"), "base/again.yaml": configMap("a"), "base/broken.yaml": configMap("a") + "kind: Pod",
			"base/plugin.yaml": "apiVersion: a.io/v1\nkind: Plugin\nmetadata: {name: a}",
		}, render.Request{Path: "top"}, want)
	}
}

func TestKustomizeErrorsQuoteNoSecret(t *testing.T) {
	const s = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: a}\nstringData: {a: canary}\n"
	for _, kustomization := range []string{
		"secretGenerator: [{name: s, literals: [a=canary, canary2]}]",
		"secretGenerator: [{name: s, literals: [a=canary, a=canary]}]",
		"secretGenerator: [{name: s, envs: [a.env]}]",
		"namespace: c\nresources: [a.yaml, b.yaml]",
		"resources: [a.yaml]\npatches: [{target: {name: s}, patch: 'stringData: {a: canary}'}]",
	} {
		f := files{"kustomization.yaml": kustomization, "a.yaml": s, "b.yaml": strings.Replace(s, ": a}", ": b}", 1), "a.env": "a=canary\na=canary"}
		if err := mustFail(t, shared, f, render.Request{}, "kustomization.yaml"); strings.Contains(err.Error(), "canary") {
			t.Errorf("the error quotes a secret: %v", err)
		}
	}
}

func TestOneKustomizationsSchemaReachesNoOther(t *testing.T) {
	p := newPool(t, render.Options{Workers: 2})
	source := tree.Map(files{
		"plain/kustomization.yaml": patched, "plain/web.yaml": deployment,
		"own/kustomization.yaml": patched + "openapi: {path: schema.json}", "own/web.yaml": deployment,
		"own/schema.json": `{"definitions": {}}`,
	})
	var all sync.WaitGroup
	for i := range 12 {
		all.Go(func() {
			// Without merge keys, the patch replaces the container.
			path, want := "plain", any("web:1")
			if i%3 == 0 {
				path, want = "own", nil
			}
			r, err := p.Render(t.Context(), source, render.Request{Path: path})
			if err != nil {
				t.Error(err)
				return
			}
			equal(t, want, field(r.Objects[0], "spec", "template", "spec", "containers", 0, "image"))
		})
	}
	all.Wait()
}

func TestAwkwardScalarsEqualKustomizeBuild(t *testing.T) {
	widget := func(name string, spec ...string) string {
		return "---\napiVersion: a.io/v1\nkind: Widget\nmetadata: {name: " + name + "}\nspec:\n  " + strings.Join(spec, "\n  ") + "\n"
	}
	replace := func(key, name, field string) string {
		return "- {source: {kind: ConfigMap, fieldPath: data." + key + "}, targets: [{select: {name: " + name + "}, fieldPaths: [spec." + field + "], options: {create: true}}]}\n"
	}
	f := files{
		"a.yaml": configMap("from") + "data: {number: '3', flag: 'true', empty: '', time: '2001-01-01 10:00:00', lines: \"a\\n b\\n\"}\n" +
			widget("typed", "count: 1", "flag: false", "text: '1'", "lines: x") + widget("patched", "port: '80'", "flag: 'false'", "count: 1") +
			widget("kept", "a: '007'", "b: 1.30", "c: null", "d: ~", "e: 2001-01-01", "f: '2001-01-01'") + widget("empty", "{}") + widget("time", "{}"),
		"patch.yaml": widget("patched", "port: 8080", "flag: true", "count: '2'"),
		"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]\nreplacements:\n" +
			replace("number", "typed", "count") + replace("flag", "typed", "flag") + replace("number", "typed", "text") +
			replace("lines", "typed", "lines") + replace("number", "typed", "added") + replace("empty", "empty", "added") + replace("time", "time", "added"),
	}
	want := printed(t, exec.Command(programs.Require(t, programs.Kustomize, "kustomize"), "build", onDisk(t, f, nil)))
	equal(t, want, bodies(mustRender(t, shared, f, render.Request{})))
}

package kube_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

var (
	shared sandbox.Shared
	// bare is a second cluster. Tests that write to it run one at a time.
	bare = sandbox.Shared{Options: sandbox.Options{APIOnly: true}}
)

func TestMain(m *testing.M) {
	code := m.Run()
	shared.Stop()
	bare.Stop()
	os.Exit(code)
}

// rig is an agent of its own, named after its namespace, behind a proxy.
type rig struct {
	*testing.T
	// fenced is what the fleet is told when it asks whether it may write.
	fenced  error
	box     *sandbox.Cluster
	proxy   *sandbox.Proxy
	fleet   *kube.Fleet
	cluster *kube.Cluster
	ns      string
	applied map[resource.ID]*resource.Resource
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, shared.Cluster(t))
}

func rigOn(t *testing.T, box *sandbox.Cluster) *rig {
	t.Helper()
	r := &rig{T: t, box: box, ns: box.Namespace(t), applied: map[resource.ID]*resource.Resource{}}
	var err error
	r.proxy, err = box.Proxy()
	r.ok(err)
	t.Cleanup(r.proxy.Close)
	r.fleet = kube.NewFleet(kube.Options{Agent: r.ns, Namespace: r.ns, Local: r.proxy.Config(), MayWrite: func() error { return r.fenced }})
	t.Cleanup(r.fleet.Close)
	r.cluster, err = r.fleet.Connect(t.Context(), resource.Target{Name: resource.Local})
	r.ok(err)
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks for an error that retrying cannot cure.
func (r *rig) refused(err error, mentions string) {
	r.Helper()
	if err == nil || resource.IsTransient(err) || !strings.Contains(err.Error(), mentions) {
		r.Fatalf("got %v (transient: %t), want a lasting error that mentions %q", err, resource.IsTransient(err), mentions)
	}
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got %v, want %v", err, want)
	}
}

// expand puts the test's namespace in place of $NS.
func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$NS", r.ns) }

func (r *rig) res(text string, traits ...func(*resource.Traits)) *resource.Resource {
	r.Helper()
	body, err := yaml.YAMLToJSON([]byte(r.expand(text)))
	r.ok(err)
	list, errs := object.Resources([]object.Object{{Body: body}}, object.Options{Scope: r.cluster.Scope(), Namespace: r.ns})
	r.ok(errors.Join(errs...))
	for _, set := range traits {
		set(&list[0].Traits)
	}
	return list[0].Seal()
}

func (r *rig) kubectl(args ...string) string {
	r.Helper()
	return r.pipe("", args...)
}

func (r *rig) pipe(input string, args ...string) string {
	r.Helper()
	// kubectl reads input that starts with a brace as JSON.
	out, err := r.box.KubectlWithInput(r.Context(), "---\n"+r.expand(input), append([]string{"-n", r.ns}, args...)...)
	r.ok(err)
	return out
}

func (r *rig) observe(want *resource.Resource) resource.Observed {
	return r.fleet.Observe(r.Context(), []*resource.Resource{want}, resource.ObserveOptions{Track: true})[0]
}

// lookup reads past the provider's cache.
func (r *rig) lookup(want *resource.Resource) []byte {
	r.Helper()
	var head struct{ APIVersion string }
	r.ok(json.Unmarshal(want.Body, &head))
	body, err := r.cluster.Lookup(r.Context(), "", head.APIVersion, want.ID.Kind, want.ID.Namespace, want.ID.Name)
	r.ok(err)
	return body
}

// field returns a live value as JSON, or "".
func (r *rig) field(want *resource.Resource, path string) string {
	r.Helper()
	return r.at(r.lookup(want), path)
}

func (r *rig) at(body []byte, path string) string {
	r.Helper()
	doc, _ := object.Decode(body)
	p, err := object.ParsePath(path)
	r.ok(err)
	value, found := p.Get(doc)
	if !found {
		return ""
	}
	text, err := json.Marshal(value)
	r.ok(err)
	return string(text)
}

// caughtUp observes once the watch has seen every write so far.
func (r *rig) caughtUp(want *resource.Resource) (seen resource.Observed) {
	r.Helper()
	sandbox.Eventually(r, func(context.Context) error {
		if seen = r.observe(want); seen.Err != nil || !seen.Exists {
			return seen.Err
		}
		if got, now := r.at(seen.Live, "metadata.resourceVersion"), r.field(&resource.Resource{ID: want.ID, Body: seen.Live}, "metadata.resourceVersion"); got != now {
			return fmt.Errorf("observed version %s, not %s", got, now)
		}
		return nil
	})
	return seen
}

func (r *rig) intent(want *resource.Resource) resource.Intent {
	return resource.Intent{Want: want, Have: r.caughtUp(want), Applied: r.applied[want.ID]}
}

func (r *rig) try(want *resource.Resource, options ...func(*resource.Intent)) (resource.Step, error) {
	r.Helper()
	in := r.intent(want)
	for _, set := range options {
		set(&in)
	}
	writes := len(r.proxy.Writes())
	step, err := r.fleet.Diff(r.Context(), in)
	r.equal("writes of a Diff", r.proxy.Writes()[writes:], []sandbox.Request{})
	return step, err
}

func (r *rig) plan(want *resource.Resource, options ...func(*resource.Intent)) resource.Step {
	r.Helper()
	step, err := r.try(want, options...)
	r.ok(err)
	return step
}

func (r *rig) apply(step resource.Step) resource.Observed {
	r.Helper()
	seen, err := r.fleet.Apply(r.Context(), step)
	r.ok(err)
	r.applied[step.ID] = step.Intent.Want
	return seen
}

// sync plans and applies, and checks that nothing is then left to do.
func (r *rig) sync(want *resource.Resource, action api.Action, options ...func(*resource.Intent)) resource.Step {
	r.Helper()
	step := r.plan(want, options...)
	r.equal("action", step.Action, action)
	r.apply(step)
	r.settled(want, options...)
	return step
}

func (r *rig) settled(want *resource.Resource, options ...func(*resource.Intent)) {
	r.Helper()
	if step := r.plan(want, options...); step.Action != "" {
		r.Fatalf("%s: planned %s %q %q, want no step", want.ID, step.Action, changed(step), step.Consequences)
	}
}

func (r *rig) wait(want *resource.Resource, have resource.Observed) (resource.Observed, error) {
	return r.fleet.Wait(r.Context(), resource.Waiting{Want: want, Have: have, Timeout: 3 * time.Minute})
}

func (r *rig) healthy(want *resource.Resource) resource.Observed {
	r.Helper()
	seen, err := r.wait(want, r.observe(want))
	r.ok(err)
	return seen
}

// notices returns a function that waits for a resource to be named by Watch.
func (r *rig) notices() func(*resource.Resource) {
	var named sync.Map
	var watching sync.WaitGroup
	watching.Go(func() { r.fleet.Watch(r.Context(), func(id resource.ID) { named.Store(id, true) }) })
	r.Cleanup(watching.Wait)
	return func(want *resource.Resource) {
		r.Helper()
		sandbox.Eventually(r, func(context.Context) error {
			if _, ok := named.LoadAndDelete(want.ID); !ok {
				return fmt.Errorf("no notice of %s", want.ID)
			}
			return nil
		})
	}
}

func changed(step resource.Step) []string {
	var lines []string
	for _, c := range step.Changes {
		lines = append(lines, fmt.Sprintf("%s: %s > %s", c.Path, []byte(c.From), []byte(c.To)))
	}
	return lines
}

func undo(in *resource.Intent) { in.Undo = true }

func gatedBy(gates ...*resource.Resource) func(*resource.Intent) {
	return func(in *resource.Intent) { in.Gates = gates }
}

func configMap(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}"
}

// deployment takes more fields for the spec, each with a comma, and for the container.
func deployment(spec, container string) string { return workload("Deployment", spec, container) }

func workload(kind, spec, container string) string {
	return `apiVersion: apps/v1
kind: ` + kind + `
metadata: {name: web}
spec: {` + spec + ` selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, ` + container + `}]}}}`
}

func job(annotations, spec, image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: task, annotations: {` + annotations + `}},
  spec: {` + spec + ` backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: task, image: "` + image + `"}]}}}}`
}

func crd(versions ...string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [` + strings.Join(versions, ",") + `]}}`
}

func crdVersion(name, properties string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object,
  properties: {spec: {type: object, properties: {%s}}}}}}`, name, name == "v1", properties)
}

func widget(version, spec string) string {
	return "{apiVersion: $NS.example.com/" + version + ", kind: Widget, metadata: {name: one}, spec: {" + spec + "}}"
}

func (r *rig) eventually(check func() error) {
	r.Helper()
	sandbox.Eventually(r, func(context.Context) error { return check() })
}

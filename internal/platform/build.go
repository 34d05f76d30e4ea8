package platform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Options are what Build needs besides the manifests.
type Options struct {
	// Key is the secret from which new credentials derive. Without it they are unknown.
	Key []byte
	// Live is nil if the cluster cannot be read.
	Live Reader
	// Accounts lists, apart by spaces, the ServiceAccounts of the workloads from
	// the App's sources that ask for its config.
	Accounts string
}

// build is the work on one unit.
type build struct {
	ctx     context.Context
	env     *Environment
	options Options
	out     *Output
	// place and field say which part of which manifest is being expanded.
	place manifest.Place
	field string
	// owner names the App or Environment, and as is the App's user.
	owner, as string
	// stem is the App's, or the Environment's name. tenant is nil unless the App is a tenant's.
	stem   string
	tenant *manifest.Tenant
	// agents is true while objects are made with the agent's rights.
	agents bool
	// failure is the first read of the cluster that failed.
	failure error
}

// Build generates the objects of an App that passed Check, or those of the
// Environment itself if app is nil. It fails only if the cluster cannot be read.
func (e *Environment) Build(ctx context.Context, app *App, o Options) (*Output, error) {
	b := &build{ctx: ctx, env: e, options: o, out: &Output{}, place: e.place, owner: e.Name, stem: e.Name}
	if app == nil {
		b.environment()
		return b.out, b.failure
	}
	own := *app
	own.sourceAccounts = o.Accounts
	b.place, b.owner, b.as = app.Place, app.Name, app.As
	b.stem, b.tenant = app.stem(), app.Tenant
	b.app(&own)
	return b.out, b.failure
}

func (b *build) environment() {
	if b.env.Spec.Namespace == "" {
		b.step("spec", b.namespace)
	}
	providers := &b.env.Spec.Providers
	if providers.Database.Mode == manifest.ModeShared {
		b.step("spec.providers.database", b.serveSharedPostgres)
	}
	if providers.ObjectStore.Mode == manifest.ModeLocal {
		b.step("spec.providers.objectStore", b.serveMinIO)
	}
	if providers.Kafka.Mode == manifest.ModeStrimzi {
		b.step("spec.providers.kafka", b.serveStrimzi)
	}
	if providers.FeatureFlags.Mode == manifest.ModeLocal {
		b.step("spec.providers.featureFlags", b.serveUnleash)
	}
	if providers.Metrics.Deploy {
		b.step("spec.providers.metrics", b.prometheus)
	}
}

func (b *build) app(app *App) {
	spec := &app.Spec
	if len(spec.Workloads) == 0 && len(spec.Uses) == 0 && !spec.Needs.Any() && app.sourceAccounts == "" {
		return
	}
	config := b.config(app)
	b.step("spec", func() error { return b.publish(app, config) })
	for i := range spec.Workloads {
		b.step(fmt.Sprintf("spec.workloads[%d]", i), func() error { return b.workload(app, &spec.Workloads[i]) })
	}
	if b.env.Spec.Providers.Metrics.Mode == manifest.ModePrometheus {
		b.step("spec.workloads", func() error { return b.monitor(app) })
	}
}

// step expands one field of the manifest, and files its error under that field.
func (b *build) step(field string, expand func() error) {
	b.field = field
	err := expand()
	switch {
	case err == nil || b.failure != nil:
	case errors.Is(err, errMissing):
		if b.out.Missing == "" {
			b.out.Missing = b.place.Errorf(field, "%v", err)
		}
	default:
		b.out.Errors = append(b.out.Errors, b.place.Errorf(field, "%v", err))
	}
}

func (b *build) warnf(format string, args ...any) {
	b.out.Warnings = append(b.out.Warnings, b.place.Errorf(b.field, format, args...))
}

// asAgent makes objects and reads Secrets with the agent's rights until the
// function that it returns is called.
func (b *build) asAgent() (done func()) {
	was := b.agents
	b.agents = true
	return func() { b.agents = was }
}

// add adds an object, which comes after the given ones are healthy. An object
// that is there already is not added again.
func (b *build) add(o any, after ...*part) *part {
	body, _ := json.Marshal(o) // the types of objects cannot fail to encode
	var head struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name string }
	}
	_ = json.Unmarshal(body, &head) // it has just been encoded
	p := b.newPart(head.APIVersion, head.Kind, head.Metadata.Namespace, head.Metadata.Name)
	for _, old := range b.out.parts {
		if old.id == p.id && slices.Equal(old.body, body) {
			return old
		}
	}
	p.body, p.after = body, after
	b.out.parts = append(b.out.parts, p)
	return p
}

func (b *build) newPart(apiVersion, kind, namespace, name string) *part {
	group := schema.FromAPIVersionAndKind(apiVersion, kind).Group
	return &part{
		id:         resource.ID{Provider: resource.Kubernetes, Group: group, Kind: kind, Namespace: namespace, Name: name},
		apiVersion: apiVersion, origin: b.place.At(b.field), agents: b.agents,
	}
}

// need adds an object that is healthy before any of the App's pods starts.
func (b *build) need(o any, after ...*part) *part {
	p := b.add(o, after...)
	p.need = true
	return p
}

// cloud adds sealed needs of another provider.
func (b *build) cloud(resources ...*resource.Resource) {
	b.out.external = append(b.out.external, resources...)
}

// require makes the unit wait for an object of another unit to exist.
func (b *build) require(apiVersion, kind, namespace, name string) {
	b.out.required = append(b.out.required, b.newPart(apiVersion, kind, namespace, name))
}

// borrow returns what another App's need gives that App, and waits for its
// Services instead of adding its objects.
func borrow[T any](b *build, owner *App, provide func(*build, *App) (T, error)) (T, error) {
	other := *b
	other.out, other.owner, other.as = &Output{}, owner.Name, owner.As
	value, err := provide(&other, owner)
	b.failure, b.out.Preview = other.failure, b.out.Preview || other.out.Preview
	for _, p := range other.out.parts {
		if p.id.Kind == "Service" || p.id.Kind == "Job" {
			b.require(p.apiVersion, p.id.Kind, p.id.Namespace, p.id.Name)
		}
	}
	return value, err
}

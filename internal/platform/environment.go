// Package platform expands Environments and Apps into objects: workloads, the
// servers and credentials that meet their needs, and the config that joins them.
package platform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/manifest"
)

// App is an App in one Environment.
type App struct {
	*manifest.Instance
	// Namespace is where its workloads run.
	Namespace string
	// As is the user of a tenant's App, and otherwise empty.
	As string
	// Tenant is nil for an App of the platform.
	Tenant *manifest.Tenant

	// sourceAccounts is Options.Accounts.
	sourceAccounts string
}

// accounts lists the ServiceAccounts of the workloads that get the App's config.
func (a *App) accounts() []string {
	accounts := strings.Fields(a.sourceAccounts)
	for _, w := range a.Spec.Workloads {
		accounts = append(accounts, a.Name+"-"+w.Name)
	}
	slices.Sort(accounts)
	return slices.Compact(accounts)
}

// Environment is a place with its Apps. A Cluster counts as one with no providers.
type Environment struct {
	Name string
	// Namespace holds the Environment's own servers. It is empty for a Cluster.
	Namespace string
	Spec      *manifest.EnvironmentSpec
	// Cluster is nil if the cluster local has no manifest.
	Cluster *manifest.Cluster

	place manifest.Place
	apps  map[string]*App
	names []string
	// databases lists the Apps that ask for each database of a shared server.
	databases map[string][]*App
}

// NewEnvironment joins an Environment, or a Cluster if env is nil, with its Apps.
func NewEnvironment(name string, env *manifest.Environment, cluster *manifest.Cluster, apps []*App) *Environment {
	e := &Environment{Name: name, Spec: &manifest.EnvironmentSpec{}, Cluster: cluster, apps: map[string]*App{}, databases: map[string][]*App{}}
	if env != nil {
		e.Namespace, e.Spec, e.place = env.NamespaceName(), &env.Spec, env.Place
	}
	for _, app := range apps {
		e.apps[app.Name] = app
		need := app.Spec.Needs.Database
		if need != nil && need.App == "" && need.Secret == "" && e.Spec.Providers.Database.Mode == manifest.ModeShared && e.mayNameDatabase(app.Tenant, app) {
			e.databases[databaseName(app)] = append(e.databases[databaseName(app)], app)
		}
	}
	e.names = slices.Sorted(maps.Keys(e.apps))
	return e
}

// Inputs lists the Apps that Build reads for an App, or for the Environment
// itself if app is nil.
func (e *Environment) Inputs(app *App) (apps []App) {
	if app == nil {
		for _, name := range e.names {
			if len(e.apps[name].Spec.Needs.Topics) > 0 {
				apps = append(apps, *e.apps[name])
			}
		}
		return apps
	}
	names := app.Spec.Needs.Owners()
	for _, use := range app.Spec.Uses {
		names = append(names, use.App)
	}
	for _, name := range names {
		if other := e.apps[name]; other != nil {
			apps = append(apps, *other)
		}
	}
	return append(apps, *app)
}

// Describe returns where the Apps' workloads and the Environment's Prometheus answer.
func (e *Environment) Describe() (apps []api.AppInfo, prometheus string) {
	for _, name := range e.names {
		app := e.apps[name]
		info := api.AppInfo{Name: name}
		for i := range app.Spec.Workloads {
			w := &app.Spec.Workloads[i]
			endpoint := api.Endpoint{Name: name + "-" + w.Name}
			if public, private := e.ports(w); public+private > 0 {
				endpoint.Hostname, endpoint.Port = hostname(app.Namespace, endpoint.Name), cmp.Or(public, private)
			}
			info.Workloads = append(info.Workloads, endpoint)
		}
		slices.SortFunc(info.Workloads, func(a, b api.Endpoint) int { return strings.Compare(a.Name, b.Name) })
		apps = append(apps, info)
	}
	if e.Spec.Providers.Metrics.Deploy {
		prometheus = "http://" + address(hostname(e.Namespace, e.prometheus()), prometheusPort)
	}
	return apps, prometheus
}

// ports returns the ports that a workload exposes; the others are zero.
func (e *Environment) ports(w *manifest.Workload) (public, private int32) {
	usualPublic, usualPrivate, _ := e.Spec.Providers.Ports()
	if w.Exposes(manifest.Public) {
		public = cmp.Or(w.Port, usualPublic)
	}
	if w.Exposes(manifest.Private) {
		private = cmp.Or(w.PrivatePort, usualPrivate)
	}
	return public, private
}

// Check returns what keeps a valid App from running in this Environment.
func (e *Environment) Check(app *App) (faults []string) {
	fault := func(field, format string, args ...any) {
		faults = append(faults, app.Errorf("spec."+field, "%s: %s", field, fmt.Sprintf(format, args...)))
	}
	needs, providers := &app.Spec.Needs, &e.Spec.Providers
	provided := func(wanted bool, need, provider, mode string) {
		switch {
		case !wanted || manifest.On(mode):
		case e.Namespace == "":
			fault("needs."+need, "only an Environment has a %s provider, and %s is a Cluster", provider, e.Name)
		default:
			fault("needs."+need, "the Environment %s (%s) has no %s provider", e.Name, e.place.At("spec.providers."+provider), provider)
		}
	}
	provided(needs.Database != nil && needs.Database.App == "" && needs.Database.Secret == "", "database", "database", providers.Database.Mode)
	provided(needs.Cache != nil, "cache", "cache", providers.Cache.Mode)
	provided(len(needs.Buckets) > 0, "buckets", "objectStore", providers.ObjectStore.Mode)
	provided(len(needs.Topics) > 0, "topics", "kafka", providers.Kafka.Mode)
	provided(needs.FeatureFlags, "featureFlags", "featureFlags", providers.FeatureFlags.Mode)

	shared := func(need, name string, owns func(manifest.Needs) bool) {
		switch field, owner := "needs."+need+".app", e.apps[name]; {
		case name == "":
		case owner == nil:
			fault(field, "no App %q is deployed to %s%s", name, e.Name, manifest.Hint(name, e.names))
		case !owns(owner.Spec.Needs):
			fault(field, "the App %s has no %s of its own", name, need)
		case app.As != "" && app.As != owner.As:
			fault(field, "a tenant's App can only share with Apps of the same tenant")
		}
	}
	if need := needs.Database; need != nil {
		shared("database", need.App, func(n manifest.Needs) bool { return n.Database != nil && n.Database.App == "" })
		rivals := e.databases[databaseName(app)]
		for _, other := range rivals {
			// A tenant cannot stop an App of the platform by asking for its database.
			if other != app && slices.Contains(rivals, app) && (app.As != "" || other.As == "") {
				fault("needs.database", "the App %s asks for the database %q too; to share it, write app: %s", other.Name, databaseName(app), other.Name)
				break
			}
		}
	}
	if need := needs.Cache; need != nil {
		shared("cache", need.App, func(n manifest.Needs) bool { return n.Cache != nil && n.Cache.App == "" })
	}
	for i, use := range app.Spec.Uses {
		if e.apps[use.App] == nil && !use.Optional {
			fault(fmt.Sprintf("uses[%d]", i), "no App %q is deployed to %s%s", use.App, e.Name, manifest.Hint(use.App, e.names))
		}
	}
	return faults
}

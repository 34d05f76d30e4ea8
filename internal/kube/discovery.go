package kube

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"
	apidiscovery "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/windlass-cd/windlass/internal/resource"
)

// How old a catalog may be when it lacks the kind that is asked for.
const (
	// recently suits reads, which may ask for many unknown kinds in a row.
	recently = 2 * time.Second
	// justNow suits writes, which often follow that of their CRD.
	justNow = 0
)

const acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"

// endpoint is where one version of a kind is served.
type endpoint struct {
	gvk        schema.GroupVersionKind
	plural     string
	namespaced bool
}

func (e endpoint) path(namespace, name string) string {
	path := versionPath(e.gvk.GroupVersion())
	if e.namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if path += "/" + e.plural; name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

func versionPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// catalog is what a cluster served at one time. It is not changed once made.
type catalog struct {
	began   time.Time
	version string
	// kinds lists the preferred version first.
	kinds map[schema.GroupKind][]endpoint
	// unreadable holds the group versions that did not answer.
	unreadable []schema.GroupVersion
}

// find returns the endpoint of the version asked for, else the preferred one.
func (c *catalog) find(gvk schema.GroupVersionKind) (found endpoint, known bool) {
	endpoints := c.kinds[gvk.GroupKind()]
	if len(endpoints) == 0 {
		return endpoint{}, false
	}
	return endpoints[max(0, slices.IndexFunc(endpoints, func(e endpoint) bool { return e.gvk == gvk }))], true
}

type discovery struct {
	// turn lets one caller ask the server, and the rest share its answer.
	turn
	last atomic.Pointer[catalog]
	// outdated is when something last happened that changes what is served.
	outdated atomic.Pointer[time.Time]
}

func (d *discovery) invalidate() { d.outdated.Store(new(time.Now())) }

// catalog returns one that was read after since.
func (c *Cluster) catalog(ctx context.Context, since time.Time) (*catalog, error) {
	d := &c.discovery
	if outdated := d.outdated.Load(); outdated != nil && outdated.After(since) {
		since = *outdated
	}
	if last := d.last.Load(); last != nil && last.began.After(since) {
		return last, nil
	}
	if err := d.take(ctx); err != nil {
		return nil, err
	}
	defer d.end()
	if last := d.last.Load(); last != nil {
		if last.began.After(since) {
			return last, nil
		}
		if resource.Sleep(ctx, minPause-time.Since(last.began)) != nil {
			return nil, ctx.Err()
		}
	}
	fresh, err := c.discover(ctx)
	if err != nil {
		if _, refused := statusOf(err); refused {
			err = fmt.Errorf("discovering the kinds of cluster %s: %v", c.connection().name, err) //nolint:errorlint // not a refusal of the caller's object
		}
		return nil, resource.Transient(err)
	}
	d.last.Store(fresh)
	return fresh, nil
}

// resolve finds where a kind is served. If the version is empty or not served,
// the endpoint is that of the preferred version.
func (c *Cluster) resolve(ctx context.Context, gvk schema.GroupVersionKind, age time.Duration) (endpoint, bool, error) {
	for _, since := range []time.Time{{}, time.Now().Add(-age)} {
		served, err := c.catalog(ctx, since)
		if err != nil {
			return endpoint{}, false, err
		}
		api, known := served.find(gvk)
		if known && (api.gvk == gvk || gvk.Version == "") {
			return api, true, nil
		}
		if since.IsZero() {
			continue
		}
		for _, gv := range served.unreadable {
			if gv.Group == gvk.Group && (!known || gv.Version == gvk.Version) {
				return endpoint{}, false, resource.Transient(fmt.Errorf("the API %s is registered but does not answer", gv))
			}
		}
		return api, known, nil
	}
	return endpoint{}, false, nil
}

func (c *Cluster) getJSON(ctx context.Context, r request, into any) error {
	r.method = http.MethodGet
	body, err := c.do(ctx, r)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return resource.Transient(fmt.Errorf("reading the reply from %s: %w", r.path, err))
	}
	return nil
}

func (c *Cluster) discover(ctx context.Context) (*catalog, error) {
	found := &catalog{began: time.Now(), kinds: map[schema.GroupKind][]endpoint{}}
	var info version.Info
	if err := insist(ctx, func() error { return c.getJSON(ctx, request{path: "/version"}, &info) }); err != nil {
		return nil, err
	}
	found.version = info.GitVersion
	for _, root := range []string{"/api", "/apis"} {
		var reply struct {
			Items []apidiscovery.APIGroupDiscovery
			// A server without aggregated discovery lists only the versions.
			Versions []string
			Groups   []metav1.APIGroup
		}
		if err := insist(ctx, func() error { return c.getJSON(ctx, request{path: root, accept: acceptAggregated}, &reply) }); err != nil {
			return nil, err
		}
		for _, group := range reply.Items {
			found.addGroup(group)
		}
		var versions []schema.GroupVersion
		for _, v := range reply.Versions {
			versions = append(versions, schema.GroupVersion{Version: v})
		}
		for _, group := range reply.Groups {
			for _, v := range group.Versions {
				versions = append(versions, schema.GroupVersion{Group: group.Name, Version: v.Version})
			}
		}
		c.discoverEach(ctx, found, versions)
	}
	return found, ctx.Err()
}

func (c *catalog) add(gvk schema.GroupVersionKind, plural string, namespaced bool) {
	c.kinds[gvk.GroupKind()] = append(c.kinds[gvk.GroupKind()], endpoint{gvk, plural, namespaced})
}

func (c *catalog) addGroup(group apidiscovery.APIGroupDiscovery) {
	for _, v := range group.Versions {
		gv := schema.GroupVersion{Group: group.Name, Version: v.Version}
		if v.Freshness == apidiscovery.DiscoveryFreshnessStale {
			c.unreadable = append(c.unreadable, gv)
			continue
		}
		for _, r := range v.Resources {
			if r.ResponseKind != nil && r.ResponseKind.Kind != "" {
				c.add(gv.WithKind(r.ResponseKind.Kind), r.Resource, r.Scope == apidiscovery.ScopeNamespace)
			}
		}
	}
}

func (c *Cluster) discoverEach(ctx context.Context, found *catalog, versions []schema.GroupVersion) {
	lists := make([]metav1.APIResourceList, len(versions))
	errs := make([]error, len(versions))
	var asking sync.WaitGroup
	for i, gv := range versions {
		asking.Go(func() { errs[i] = c.getJSON(ctx, request{path: versionPath(gv)}, &lists[i]) })
	}
	asking.Wait()
	for i, gv := range versions {
		if errs[i] != nil {
			found.unreadable = append(found.unreadable, gv)
		}
		for _, r := range lists[i].APIResources {
			if !strings.Contains(r.Name, "/") {
				found.add(gv.WithKind(r.Kind), r.Name, r.Namespaced)
			}
		}
	}
}

// Namespaced reports whether objects of a kind live in namespaces, and whether
// the cluster serves the kind at all.
func (c *Cluster) Namespaced(ctx context.Context, group, kind string) (namespaced, known bool, err error) {
	api, known, err := c.resolve(ctx, schema.GroupVersionKind{Group: group, Kind: kind}, recently)
	return api.namespaced, known, err
}

// Capabilities returns the server's version and, sorted, what it serves in the
// two forms that charts ask for: "apps/v1" and "apps/v1/Deployment".
func (c *Cluster) Capabilities(ctx context.Context) (kubeVersion string, apiVersions []string, err error) {
	served, err := c.catalog(ctx, time.Time{})
	if err != nil {
		return "", nil, err
	}
	names := map[string]bool{}
	// An API that is down for a while must not make a chart drop objects.
	for _, gv := range served.unreadable {
		names[gv.String()] = true
	}
	for _, endpoints := range served.kinds {
		for _, e := range endpoints {
			gv := e.gvk.GroupVersion().String()
			names[gv], names[gv+"/"+e.gvk.Kind] = true, true
		}
	}
	return served.version, slices.Sorted(maps.Keys(names)), nil
}

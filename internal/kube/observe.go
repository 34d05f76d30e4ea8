package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/kube/health"
	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

// listFrom is the number of unwatched objects of one kind from which a list of
// names is cheaper than asking for each.
const listFrom = 5

// Observe implements resource.Provider.
func (f *Fleet) Observe(ctx context.Context, resources []*resource.Resource, how resource.ObserveOptions) []resource.Observed {
	type batch struct {
		scope, as string
		kind      schema.GroupKind
	}
	batches := map[batch][]int{}
	for i, r := range resources {
		b := batch{r.ID.Scope, r.As, schema.GroupKind{Group: r.ID.Group, Kind: r.ID.Kind}}
		batches[b] = append(batches[b], i)
	}
	seen := make([]resource.Observed, len(resources))
	shared := &lookups{}
	var observing sync.WaitGroup
	for b, places := range batches {
		observing.Go(func() {
			sightings := make([]*sighting, len(places))
			for n, i := range places {
				sightings[n] = &sighting{want: resources[i]}
			}
			c, err := f.cluster(b.scope)
			if err == nil {
				err = c.observe(ctx, sightings, how, shared)
			}
			for n, i := range places {
				if seen[i] = sightings[n].Observed; err != nil {
					seen[i].Err = err
				}
				seen[i].Err = explain(resources[i].ID, resource.Intent{Want: resources[i]}, seen[i].Err)
			}
		})
	}
	observing.Wait()
	return seen
}

// sighting is one resource's part in an Observe.
type sighting struct {
	want *resource.Resource
	address
	watch *watch
	resource.Observed
}

// observe fills in sightings that share a kind and a user.
func (c *Cluster) observe(ctx context.Context, sightings []*sighting, how resource.ObserveOptions, shared *lookups) error {
	if err := c.reach(ctx); err != nil {
		return err
	}
	var unwatched []*sighting
	for _, s := range sightings {
		var known bool
		if s.address, known, s.Err = c.locate(ctx, s.want, recently); s.Err != nil || !known {
			continue
		}
		if s.want.Use == resource.Counted {
			s.Observed = c.count(ctx, s.want, s.address)
			continue
		}
		if s.want.Use == resource.Managed {
			s.watch = c.watchOf(ctx, s.endpoint)
			live, unheard := s.watch.ask(s.key, s.want.HealthRule)
			// The watch has the agent's rights, so it does not answer for a tenant.
			if live != nil && s.want.As == "" {
				s.Observed = c.describe(ctx, s.want, live, shared)
				continue
			}
			// A hook's write is no conditional create: it replaces whatever has its name.
			if unheard && s.want.As == "" && s.want.Hook == "" && s.watch.wasAbsent(ctx, s.key, how) {
				continue
			}
		}
		unwatched = append(unwatched, s)
	}
	var reading errgroup.Group
	reading.SetLimit(maxRequests)
	for _, s := range c.existing(ctx, unwatched) {
		reading.Go(func() error {
			how := how
			if s.watch != nil {
				how.SharedSince = time.Time{}
			}
			live, err := c.fetchRecent(ctx, s.address, how)
			if s.Err = err; live != nil {
				if s.watch != nil {
					s.watch.confirm(live)
				}
				s.Observed = c.describe(ctx, s.want, live, shared)
			}
			return nil
		})
	}
	return reading.Wait()
}

// existing drops the sightings that one list shows to be absent.
func (c *Cluster) existing(ctx context.Context, sightings []*sighting) []*sighting {
	if len(sightings) < listFrom {
		return sightings
	}
	first := sightings[0]
	namespace := first.namespace
	if slices.ContainsFunc(sightings, func(s *sighting) bool { return s.namespace != namespace }) {
		namespace = ""
	}
	exist, err := c.names(ctx, first.endpoint, namespace, first.as)
	if err != nil {
		// Whoever may not list may still get.
		return sightings
	}
	return slices.DeleteFunc(sightings, func(s *sighting) bool { return !exist[s.key] })
}

// observed is what can be said of an object without another request.
func (c *Cluster) observed(r *resource.Resource, live *snapshot) resource.Observed {
	if live == nil {
		return resource.Observed{}
	}
	seen := resource.Observed{
		Exists: true, UID: live.uid, Fingerprint: live.fingerprint, Terminating: live.terminating,
		Marked: live.agent == c.fleet.options.Agent, Health: resource.Health{Ready: true}, Live: live.json(),
	}
	if !r.SkipHealth {
		seen.Health = live.judge(r.HealthRule)
	}
	// A controller's message can quote the spec, and goes into status.
	if seen.Health.Message != "" && len(r.Sensitive) > 0 {
		seen.Health.Message = object.NewRedactor(r.Sensitive, r.Body, seen.Live).Text(seen.Health.Message)
	}
	if live.agent != "" && !seen.Marked && r.Use == resource.Managed {
		seen.Rival = fmt.Sprintf("Windlass agent %q", live.agent)
	}
	return seen
}

// describe adds to observed what other objects have to say.
func (c *Cluster) describe(ctx context.Context, r *resource.Resource, live *snapshot, shared *lookups) resource.Observed {
	seen := c.observed(r, live)
	var err error
	if live.claimClass != "" && !r.SkipHealth && r.HealthRule == nil {
		var class *storagev1.StorageClass
		class, err = once(shared, c.scope, live.claimClass, func() (*storagev1.StorageClass, error) {
			return c.storageClass(ctx, live.claimClass)
		})
		seen.Health = health.OfClaim(live.decode(), class)
	}
	if err == nil && seen.Rival == "" && r.Use == resource.Managed && live.reconciler != (reconciler{}) {
		seen.Rival, err = once(shared, c.scope, live.reconciler, func() (string, error) { return c.rival(ctx, live.reconciler) })
	}
	if err != nil {
		return resource.Observed{Err: err}
	}
	return seen
}

func (c *Cluster) storageClass(ctx context.Context, name string) (*storagev1.StorageClass, error) {
	class := &storagev1.StorageClass{}
	err := c.getJSON(ctx, request{path: "/apis/storage.k8s.io/v1/storageclasses/" + url.PathEscape(name)}, class)
	if isCode(err, http.StatusNotFound) || isCode(err, http.StatusForbidden) {
		return nil, nil
	}
	return class, err
}

// count observes the objects that a Counted resource stands for.
func (c *Cluster) count(ctx context.Context, r *resource.Resource, a address) resource.Observed {
	items, _, err := c.list(ctx, a.endpoint, a.namespace, a.as, url.Values{"labelSelector": {a.name}})
	if err != nil {
		return resource.Observed{Err: err}
	}
	items = slices.DeleteFunc(items, func(s *snapshot) bool { return s.terminating })
	if len(items) == 0 {
		return resource.Observed{Health: resource.Health{Message: "nothing matches the selector"}}
	}
	ready, laggard := 0, ""
	for _, s := range items {
		if verdict := s.judge(r.HealthRule); verdict.Ready {
			ready++
		} else if laggard == "" {
			laggard = "; " + s.name + ": " + verdict.Message
		}
	}
	return resource.Observed{Exists: true, Health: resource.Health{
		Ready:   ready == len(items) || r.SkipHealth,
		Message: fmt.Sprintf("%d/%d ready%s", ready, len(items), laggard),
	}}
}

// lookups shares the answers about other objects within one Observe.
type lookups struct{ answers sync.Map }

func once[Q comparable, A any](shared *lookups, scope string, question Q, ask func() (A, error)) (A, error) {
	type scoped struct {
		scope    string
		question Q
	}
	answer, _ := shared.answers.LoadOrStore(scoped{scope, question}, sync.OnceValues(ask))
	return answer.(func() (A, error))()
}

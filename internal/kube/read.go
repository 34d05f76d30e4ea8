package kube

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	json "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

const acceptMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// address is where one object is read and written, and as whom.
type address struct {
	endpoint
	key
	as string
}

func (a address) url() string { return a.path(a.namespace, a.name) }

// kindOf returns a resource's kind, with no version if it has no body.
func kindOf(r *resource.Resource) schema.GroupVersionKind {
	// Keys are sorted, so this one is nearly always the first.
	rest, first := bytes.CutPrefix(r.Body, []byte(`{"apiVersion":"`))
	version, _, _ := bytes.Cut(rest, []byte(`"`))
	var apiVersion string
	if first && !bytes.ContainsRune(version, '\\') {
		apiVersion = string(version)
	} else {
		doc, _ := object.Decode(r.Body) // without a body, the preferred version is used
		apiVersion, _ = doc["apiVersion"].(string)
	}
	gv, _ := schema.ParseGroupVersion(apiVersion)
	return schema.GroupVersionKind{Group: r.ID.Group, Version: gv.Version, Kind: r.ID.Kind}
}

// locate reports false if the cluster does not serve the resource's kind.
func (c *Cluster) locate(ctx context.Context, r *resource.Resource, age time.Duration) (address, bool, error) {
	api, known, err := c.resolve(ctx, kindOf(r), age)
	a := address{api, key{r.ID.Namespace, r.ID.Name}, r.As}
	if known && r.Use != resource.Counted && api.namespaced != (a.namespace != "") {
		// It was rendered before its CRD existed, and will be rendered again.
		if api.namespaced {
			return a, true, resource.Transient(fmt.Errorf("%s is namespaced, but this one has no namespace", r.ID.Kind))
		}
		return a, true, resource.Transient(fmt.Errorf("%s is not namespaced, but this one has a namespace", r.ID.Kind))
	}
	return a, known, err
}

// fetch asks the server for an object, and returns nil if it does not exist.
func (c *Cluster) fetch(ctx context.Context, a address) (*snapshot, error) {
	body, err := c.do(ctx, request{method: http.MethodGet, path: a.url(), as: a.as})
	if isUnserved(err) {
		// The kind is gone, or only this version of it.
		c.discovery.invalidate()
		api, known, lookupErr := c.resolve(ctx, a.gvk, justNow)
		if lookupErr != nil || !known {
			return nil, lookupErr
		}
		a.endpoint = api
		if body, err = c.do(ctx, request{method: http.MethodGet, path: a.url(), as: a.as}); isUnserved(err) {
			return nil, resource.Transient(fmt.Errorf("the API %s is registered but does not answer", a.gvk.GroupVersion()))
		}
	}
	if isCode(err, http.StatusNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return newSnapshot(body, a.gvk)
}

// cached returns the object if a watch vouches for it, and otherwise nil.
func (c *Cluster) cached(a address) *snapshot {
	c.mu.Lock()
	w := c.watches[a.gvk]
	c.mu.Unlock()
	if w == nil {
		return nil
	}
	return w.get(a.key)
}

// read is fetch that spares the request where it can. What the agent's watch
// saw is never shown to a user that it impersonates.
func (c *Cluster) read(ctx context.Context, a address) (*snapshot, error) {
	if s := c.cached(a); s != nil && a.as == "" {
		return s, nil
	}
	return c.fetch(ctx, a)
}

// pages visits every item of a list and returns the list's resource version.
func (c *Cluster) pages(ctx context.Context, r request, visit func(json.RawMessage) error) (string, error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, r.query)
	for r.query = query; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := c.getJSON(ctx, r, &page); err != nil {
			return "", err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return "", err
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func (c *Cluster) list(ctx context.Context, api endpoint, namespace, as string, query url.Values) (items []*snapshot, version string, err error) {
	version, err = c.pages(ctx, request{path: api.path(namespace, ""), query: query, as: as}, func(item json.RawMessage) error {
		s, err := newSnapshot(item, api.gvk)
		items = append(items, s)
		return err
	})
	return items, version, err
}

// names lists which objects of a kind exist, without their content.
func (c *Cluster) names(ctx context.Context, api endpoint, namespace, as string) (map[key]bool, error) {
	exist := map[key]bool{}
	_, err := c.pages(ctx, request{path: api.path(namespace, ""), accept: acceptMetadata, as: as}, func(item json.RawMessage) error {
		var head struct {
			Metadata struct{ Namespace, Name string }
		}
		err := json.Unmarshal(item, &head)
		exist[key{head.Metadata.Namespace, head.Metadata.Name}] = true
		return err
	})
	return exist, err
}

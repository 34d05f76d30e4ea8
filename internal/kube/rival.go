package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/kube/fields"
)

const argoGroup = "argoproj.io"

// reconciler is the Flux or Argo CD object that an object's marks point to. The
// namespace of an Argo CD Application may be unknown.
type reconciler struct {
	kind schema.GroupKind
	key
}

func reconcilerOf(u *unstructured.Unstructured, owners fields.Owners) reconciler {
	labels, annotations := u.GetLabels(), u.GetAnnotations()
	for _, flux := range []struct{ group, kind, optOut string }{
		{"helm.toolkit.fluxcd.io", "HelmRelease", ""},
		{"kustomize.toolkit.fluxcd.io", "Kustomization", "kustomize.toolkit.fluxcd.io/reconcile"},
	} {
		name := labels[flux.group+"/name"]
		if name != "" && annotations[flux.optOut] != "disabled" && labels[flux.optOut] != "disabled" {
			return reconciler{schema.GroupKind{Group: flux.group, Kind: flux.kind}, key{labels[flux.group+"/namespace"], name}}
		}
	}
	app := labels["argocd.argoproj.io/instance"]
	// A tracking id reads "app:group/Kind:namespace/name". One that names
	// another object is a copy.
	if id := annotations["argocd.argoproj.io/tracking-id"]; strings.Contains(id, "/"+u.GetKind()+":") && strings.HasSuffix(id, "/"+u.GetName()) {
		app, _, _ = strings.Cut(id, ":")
	}
	// Argo CD's older default is a label that nearly every chart sets as well.
	if app == "" && slices.ContainsFunc(owners, func(e fields.Entry) bool { return strings.HasPrefix(e.Manager, "argocd") }) {
		app = labels["app.kubernetes.io/instance"]
	}
	if app == "" {
		return reconciler{}
	}
	found := reconciler{schema.GroupKind{Group: argoGroup, Kind: "Application"}, key{name: app}}
	if namespace, name, ok := strings.Cut(app, "_"); ok {
		found.key = key{namespace, name}
	}
	return found
}

// rival names the reconciler if it would still undo what Windlass writes.
func (c *Cluster) rival(ctx context.Context, r reconciler) (string, error) {
	api, known, err := c.resolve(ctx, r.kind.WithVersion(""), recently)
	if err != nil || !known {
		return "", err
	}
	tool := "Flux "
	if r.kind.Group == argoGroup {
		tool = "Argo CD "
	}
	found, _, err := c.list(ctx, address{endpoint: api, key: r.key}, url.Values{"fieldSelector": {"metadata.name=" + r.name}})
	switch {
	case isCode(err, http.StatusNotFound), isCode(err, http.StatusBadRequest):
		return "", nil
	case isCode(err, http.StatusForbidden):
		return tool + r.kind.Kind + " " + r.name + " (which the agent may not read, to see whether it is stopped)", nil
	case err != nil:
		return "", err
	}
	for _, s := range found {
		if doc := s.decode().Object; reconciles(r.kind.Group, doc) {
			return tool + r.kind.Kind + " " + s.namespace + "/" + s.name, nil
		}
	}
	return "", nil
}

func reconciles(group string, doc map[string]any) bool {
	if group != argoGroup {
		return dig(doc, "spec", "suspend") != true
	}
	automated, ok := dig(doc, "spec", "syncPolicy", "automated").(map[string]any)
	return ok && automated["enabled"] != false
}

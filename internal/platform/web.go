package platform

import (
	"cmp"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

type (
	routeSpec struct {
		ParentRefs []routeParent `json:"parentRefs"`
		Hostnames  []string      `json:"hostnames,omitempty"`
		Rules      []routeRule   `json:"rules"`
	}
	routeParent struct {
		Name        string `json:"name"`
		Namespace   string `json:"namespace"`
		SectionName string `json:"sectionName,omitempty"`
	}
	routeRule struct {
		Matches     []routeMatch   `json:"matches"`
		BackendRefs []routeBackend `json:"backendRefs"`
	}
	routeMatch struct {
		Path struct {
			Type  string `json:"type"`
			Value string `json:"value"`
		} `json:"path"`
	}
	routeBackend struct {
		Name string `json:"name"`
		Port int32  `json:"port"`
	}
)

// route returns where a public workload is reached from outside. Workloads that
// share a host are told apart by their paths.
func (b *build) route(app *App, w *manifest.Workload) (host, path string) {
	web, name := b.env.Spec.Providers.Web, app.Name+"-"+w.Name
	switch {
	case w.Host != "":
		return w.Host, cmp.Or(w.Path, "/")
	case web.Domain != "":
		return name + "." + web.Domain, cmp.Or(w.Path, "/")
	}
	return web.Host, cmp.Or(w.Path, "/api/"+name+"/")
}

func (b *build) expose(app *App, w *manifest.Workload, port int32) {
	web := b.env.Spec.Providers.Web
	meta := b.meta(app.Namespace, app.Name+"-"+w.Name)
	meta.Annotations = web.Annotations
	host, path := b.route(app, w)
	switch web.Mode {
	case manifest.ModeIngress:
		b.add(ingress(meta, web, host, path, port))
	case manifest.ModeGateway:
		var match routeMatch
		match.Path.Type, match.Path.Value = "PathPrefix", path
		spec := routeSpec{
			ParentRefs: []routeParent{{web.Gateway.Name, cmp.Or(web.Gateway.Namespace, b.env.Namespace), web.Gateway.Listener}},
			Rules:      []routeRule{{[]routeMatch{match}, []routeBackend{{meta.Name, port}}}},
		}
		if host != "" {
			spec.Hostnames = []string{host}
		}
		b.add(custom[routeSpec]{kind("gateway.networking.k8s.io/v1", "HTTPRoute"), meta, spec})
	}
}

func ingress(meta metav1.ObjectMeta, web manifest.WebProvider, host, path string, port int32) *networkingv1.Ingress {
	rule := networkingv1.IngressRule{Host: host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
		Path: path, PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
			Name: meta.Name, Port: networkingv1.ServiceBackendPort{Number: port},
		}},
	}}}
	in := &networkingv1.Ingress{TypeMeta: kind("networking.k8s.io/v1", "Ingress"), ObjectMeta: meta}
	in.Spec.Rules = []networkingv1.IngressRule{rule}
	in.Spec.IngressClassName = optional(web.IngressClass)
	if web.TLSSecret != "" {
		in.Spec.TLS = []networkingv1.IngressTLS{{SecretName: web.TLSSecret}}
		if host != "" {
			in.Spec.TLS[0].Hosts = []string{host}
		}
	}
	return in
}

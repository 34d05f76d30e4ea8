package platform

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass-cd/windlass/internal/resource"
)

// The labels of generated objects. Users' selectors rely on them, and app and
// pod are the ones that Clowder sets, so that its workloads can be adopted.
const (
	appLabel         = "app"
	podLabel         = "pod"
	environmentLabel = "windlass.dev/environment"
)

// custom is an object of a kind whose Go types are not linked in.
type custom[S any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     S                 `json:"spec"`
}

// named refers to an object of the same namespace.
type named struct {
	Name string `json:"name"`
}

func kind(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func (b *build) meta(namespace, name string, labels ...map[string]string) metav1.ObjectMeta {
	own := map[string]string{appLabel: b.owner, environmentLabel: b.env.Name}
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: merged(append(labels, own)...)}
}

// merged lays maps over one another, the last on top.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func (b *build) namespace() error {
	b.add(&corev1.Namespace{TypeMeta: kind("v1", "Namespace"), ObjectMeta: metav1.ObjectMeta{
		Name: b.env.Namespace, Labels: merged(b.env.Spec.NamespaceLabels, map[string]string{environmentLabel: b.env.Name}),
	}})
	return nil
}

func (b *build) secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{TypeMeta: kind("v1", "Secret"), ObjectMeta: b.meta(namespace, name), Type: corev1.SecretTypeOpaque}
}

func (b *build) service(namespace, name string, ports ...corev1.ServicePort) *corev1.Service {
	selector := map[string]string{podLabel: name}
	return &corev1.Service{
		TypeMeta: kind("v1", "Service"), ObjectMeta: b.meta(namespace, name, selector),
		Spec: corev1.ServiceSpec{Selector: selector, Ports: ports},
	}
}

func servicePort(name string, port int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: port, TargetPort: intstr.FromInt32(port), Protocol: corev1.ProtocolTCP}
}

// restricted returns the settings that the restricted Pod Security level asks for.
func restricted() (*corev1.PodSecurityContext, *corev1.SecurityContext) {
	pod := &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	container := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	return pod, container
}

func connects(port int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}, PeriodSeconds: 5}
}

func fromSecret(variable, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
	}}
}

// optional leaves an empty value out of an object.
func optional[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func hostname(namespace, service string) string { return service + "." + namespace + ".svc" }

func number(n int32) string { return strconv.Itoa(int(n)) }

// address joins a host and a port. Unlike net.JoinHostPort it leaves a
// reference, which holds colons, as it is.
func address(host string, port int32) string {
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
		host = "[" + host + "]"
	}
	return host + ":" + number(port)
}

// fit shortens a name to a limit and keeps it unique.
func fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return strings.TrimRight(name[:limit-9], "-.") + "-" + resource.Sum(name)[:8]
}

// serverName names something that serves an App or an Environment. It is fit
// for a Service, whose name starts with a letter.
func serverName(owner, role string) string {
	if owner[0] <= '9' {
		return fit(role+"-"+owner, 63)
	}
	return fit(owner+"-"+role, 63)
}

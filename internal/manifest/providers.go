package manifest

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
)

// The providers' modes. The empty mode is ModeNone.
const (
	ModeNone       = "none"
	ModeLocal      = "local"
	ModeShared     = "shared"
	ModeExisting   = "existing"
	ModeAWS        = "aws"
	ModeStrimzi    = "strimzi"
	ModePrometheus = "prometheus"
	ModeIngress    = "ingress"
	ModeGateway    = "gateway"
	ModeHPA        = "hpa"
	ModeKEDA       = "keda"
	ModeIstio      = "istio"
	ModeLinkerd    = "linkerd"
)

// Providers say how an Environment meets its Apps' needs. One that is left out
// is off.
type Providers struct {
	// Database provides PostgreSQL.
	Database DatabaseProvider `json:"database,omitzero"`
	// Cache provides a server that speaks the Redis protocol.
	Cache CacheProvider `json:"cache,omitzero"`
	// ObjectStore provides S3 buckets.
	ObjectStore ObjectStoreProvider `json:"objectStore,omitzero"`
	// Kafka provides topics.
	Kafka KafkaProvider `json:"kafka,omitzero"`
	// FeatureFlags provides Unleash.
	FeatureFlags FeatureFlagsProvider `json:"featureFlags,omitzero"`
	// Logging tells Apps where to send logs.
	Logging LoggingProvider `json:"logging,omitzero"`
	// Metrics says where Apps serve metrics, and what collects them.
	Metrics MetricsProvider `json:"metrics,omitzero"`
	// Web says where Apps listen, and how public workloads are reached.
	Web WebProvider `json:"web,omitzero"`
	// Autoscaler says what scales workloads. The default is hpa.
	Autoscaler AutoscalerProvider `json:"autoscaler,omitzero"`
	// Mesh asks a service mesh to inject its proxy into Deployments.
	Mesh MeshProvider `json:"mesh,omitzero"`
	// PullSecrets are given to every generated pod.
	PullSecrets []SecretRef `json:"pullSecrets,omitempty"`
	// Sidecars run beside the Apps' workloads.
	Sidecars []Sidecar `json:"sidecars,omitempty"`
}

// SecretRef names a Secret on the Environment's cluster.
type SecretRef struct {
	// Name is the Secret's name.
	Name string `json:"name" short:"true"`
	// Namespace defaults to the Environment's.
	Namespace string `json:"namespace,omitempty"`
}

// Server tunes a server that Windlass runs in the cluster.
type Server struct {
	// Image replaces the default image.
	Image string `json:"image,omitempty"`
	// Resources are the server's requests and limits.
	Resources Resources `json:"resources,omitzero"`
}

// Volume sizes the claim that holds a server's data.
type Volume struct {
	// Storage is the size of the volume. The default is 1Gi.
	Storage *quantity.Quantity `json:"storage,omitempty"`
	// StorageClass defaults to the cluster's default class.
	StorageClass string `json:"storageClass,omitempty"`
}

// DatabaseProvider provides PostgreSQL.
type DatabaseProvider struct {
	// Mode is local for a server per App, shared for one server with a database
	// per App, existing for a server that a Secret describes, or aws for RDS.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,local,shared,existing,aws"`
	// AWS holds the settings of the mode aws.
	AWS *AWSDatabase `json:"aws,omitempty"`
	// Version is PostgreSQL's major version. The default is 17.
	Version string `json:"version,omitempty"`
	// Secret describes the existing server.
	Secret *SecretRef `json:"secret,omitempty"`
	Server
	Volume
}

// CacheProvider provides a server that speaks the Redis protocol.
type CacheProvider struct {
	// Mode is local for a server per App, existing for one that a Secret
	// describes, or aws for ElastiCache.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,local,existing,aws"`
	// AWS holds the settings of the mode aws.
	AWS *AWSCache `json:"aws,omitempty"`
	// Secret describes the existing server.
	Secret *SecretRef `json:"secret,omitempty"`
	Server
}

// ObjectStoreProvider provides S3 buckets.
type ObjectStoreProvider struct {
	// Mode is local for one server in the Environment, existing for one that a
	// Secret describes, or aws for S3.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,local,existing,aws"`
	// AWS holds the settings of the mode aws.
	AWS *AWSObjectStore `json:"aws,omitempty"`
	// Secret describes the existing server.
	Secret *SecretRef `json:"secret,omitempty"`
	// BucketPrefix goes before the name of every bucket.
	BucketPrefix string `json:"bucketPrefix,omitempty"`
	// SetupImage replaces the image, with sh and curl, that creates local buckets.
	SetupImage string `json:"setupImage,omitempty"`
	Server
	Volume
}

// KafkaProvider provides topics.
type KafkaProvider struct {
	// Mode is strimzi for a cluster that the Strimzi operator runs, or existing
	// for brokers that a Secret describes.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,strimzi,existing"`
	// Secret describes the existing brokers.
	Secret *SecretRef `json:"secret,omitempty"`
	// TopicPrefix goes before the name of every topic.
	TopicPrefix string `json:"topicPrefix,omitempty"`
	// Name is that of the Kafka object. The default is the Environment's.
	Name string `json:"name,omitempty"`
	// Namespace holds the Kafka object, its topics and its users. The default
	// is the Environment's.
	Namespace string `json:"namespace,omitempty"`
	// Brokers is the number of brokers. The default is 1.
	Brokers int32 `json:"brokers,omitempty"`
	// Version is Kafka's. The default is the operator's.
	Version string `json:"version,omitempty"`
	// Authentication is scram for a user per App, which is the default, or none.
	Authentication string `json:"authentication,omitempty" enum:"scram,none"`
	// Resources are each broker's requests and limits.
	Resources Resources `json:"resources,omitzero"`
	Volume
}

// FeatureFlagsProvider provides Unleash.
type FeatureFlagsProvider struct {
	// Mode is local for one server in the Environment, or existing for one that
	// a Secret describes.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,local,existing"`
	// Secret describes the existing server.
	Secret *SecretRef `json:"secret,omitempty"`
	Server
	Volume
}

// LoggingProvider tells Apps where to send logs.
type LoggingProvider struct {
	// Mode is existing for CloudWatch settings from a Secret.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,existing"`
	// Secret holds the CloudWatch settings.
	Secret *SecretRef `json:"secret,omitempty"`
}

// MetricsProvider says where Apps serve metrics, and what collects them.
type MetricsProvider struct {
	// Mode is prometheus for a ServiceMonitor per App.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,prometheus"`
	// Port defaults to 9000.
	Port int32 `json:"port,omitempty"`
	// Path defaults to /metrics.
	Path string `json:"path,omitempty"`
	// Labels go on each ServiceMonitor, so that a Prometheus selects it.
	Labels map[string]string `json:"labels,omitempty"`
	// Deploy adds a Prometheus for this Environment.
	Deploy bool `json:"deploy,omitempty"`
}

// WebProvider says where Apps listen, and how public workloads are reached.
type WebProvider struct {
	// Mode is ingress for an Ingress, or gateway for an HTTPRoute, per public workload.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,ingress,gateway"`
	// Port is the public port. The default is 8000.
	Port int32 `json:"port,omitempty"`
	// PrivatePort defaults to 10000.
	PrivatePort int32 `json:"privatePort,omitempty"`
	// Domain gives each public workload the host <app>-<workload>.<domain>.
	Domain string `json:"domain,omitempty"`
	// Host is one host for all public workloads, each under /api/<app>-<workload>.
	Host string `json:"host,omitempty"`
	// IngressClass defaults to the cluster's default class.
	IngressClass string `json:"ingressClass,omitempty"`
	// TLSSecret names the Secret with the certificate of each Ingress.
	TLSSecret string `json:"tlsSecret,omitempty"`
	// Gateway is what each HTTPRoute attaches to.
	Gateway *Gateway `json:"gateway,omitempty"`
	// Annotations go on each Ingress or HTTPRoute.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Gateway names a Gateway of the Gateway API.
type Gateway struct {
	// Name is the Gateway's name.
	Name string `json:"name" short:"true"`
	// Namespace defaults to the Environment's.
	Namespace string `json:"namespace,omitempty"`
	// Listener limits routes to one of the Gateway's listeners.
	Listener string `json:"listener,omitempty"`
}

// AutoscalerProvider says what scales workloads.
type AutoscalerProvider struct {
	// Mode is hpa, keda, or none to run every workload at its minimum.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,hpa,keda"`
}

// MeshProvider asks a service mesh to inject its proxy.
type MeshProvider struct {
	// Mode names the mesh.
	Mode string `json:"mode,omitempty" short:"true" enum:"none,istio,linkerd"`
}

// Sidecar is a container that an Environment adds to workloads.
type Sidecar struct {
	Container
	// Optional adds it only to workloads that list it in their sidecars.
	Optional bool `json:"optional,omitempty"`
}

// Container is an init container or a sidecar.
type Container struct {
	// Name is the container's name.
	Name string `json:"name,omitempty"`
	Process
}

// Process is what a container runs.
type Process struct {
	// Image is the container's image. An init container's defaults to its workload's.
	Image string `json:"image,omitempty"`
	// ImagePullPolicy says when the image is pulled.
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty" enum:"Always,IfNotPresent,Never"`
	// Command replaces the image's entry point.
	Command []string `json:"command,omitempty"`
	// Args are the command's arguments.
	Args []string `json:"args,omitempty"`
	// Env lists variables as Kubernetes does. They win over generated ones.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// EnvFrom takes variables from ConfigMaps and Secrets.
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
	// Resources are the container's requests and limits.
	Resources Resources `json:"resources,omitzero"`
	// VolumeMounts mount the workload's volumes.
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}

// On reports whether a provider's mode provides anything.
func On(mode string) bool { return mode != "" && mode != ModeNone }

// Ports returns the public, private and metrics ports.
func (x *Providers) Ports() (public, private, metrics int32) {
	return cmp.Or(x.Web.Port, 8000), cmp.Or(x.Web.PrivatePort, 10000), cmp.Or(x.Metrics.Port, 9000)
}

func (x *Providers) validate(c checker) {
	if public, private, _ := x.Ports(); public == private {
		c.errorf("web.privatePort", "is %d, the same as the public port", private)
	}
	for i, s := range x.Sidecars {
		c.at(fmt.Sprintf("sidecars[%d]", i)).label("name", s.Name)
	}
	c.distinct("sidecars", collect(x.Sidecars, func(s Sidecar) string { return s.Name }))
	c.distinct("pullSecrets", collect(x.PullSecrets, func(s SecretRef) string { return s.Name }))
}

func (x *SecretRef) validate(c checker) {
	c.objectName("name", x.Name)
	c.optionalLabel("namespace", x.Namespace)
}

// existing checks that a Secret is named if, and only if, the mode reads one.
func existing(c checker, mode string, secret *SecretRef) {
	switch {
	case c.failed("mode"):
	case mode == ModeExisting && secret == nil:
		c.errorf("secret", "is required by the mode existing")
	case mode != ModeExisting && secret != nil:
		c.errorf("secret", "is only read by the mode existing")
	}
}

func (c checker) storage(size *quantity.Quantity) {
	if size != nil && size.Sign() <= 0 {
		c.errorf("storage", "must be more than zero")
	}
}

func (x *DatabaseProvider) validate(c checker) {
	existing(c, x.Mode, x.Secret)
	c.postgresVersion("version", x.Version)
	c.storage(x.Storage)
}

func (x *CacheProvider) validate(c checker) { existing(c, x.Mode, x.Secret) }

func (x *ObjectStoreProvider) validate(c checker) {
	existing(c, x.Mode, x.Secret)
	if x.BucketPrefix != "" {
		c.bucket("bucketPrefix", x.BucketPrefix+"abc")
	}
	c.storage(x.Storage)
}

func (x *KafkaProvider) validate(c checker) {
	existing(c, x.Mode, x.Secret)
	c.optionalLabel("name", x.Name)
	c.optionalLabel("namespace", x.Namespace)
	c.atLeast("brokers", x.Brokers, 1)
	if x.TopicPrefix != "" {
		c.topic("topicPrefix", x.TopicPrefix)
	}
	c.storage(x.Storage)
}

func (x *FeatureFlagsProvider) validate(c checker) {
	existing(c, x.Mode, x.Secret)
	c.storage(x.Storage)
}

func (x *LoggingProvider) validate(c checker) { existing(c, x.Mode, x.Secret) }

func (x *MetricsProvider) validate(c checker) {
	c.port("port", x.Port)
	c.urlPath("path", x.Path)
	c.labels("labels", x.Labels)
	if x.Deploy && x.Mode != ModePrometheus {
		c.errorf("deploy", "needs the mode prometheus")
	}
}

func (x *WebProvider) validate(c checker) {
	c.port("port", x.Port)
	c.port("privatePort", x.PrivatePort)
	c.host("domain", x.Domain)
	c.host("host", x.Host)
	if strings.HasPrefix(x.Domain, "*") {
		c.errorf("domain", "is written without the wildcard")
	}
	if x.Domain != "" && x.Host != "" {
		c.errorf("host", "cannot stand beside domain")
	}
	if x.Mode == ModeGateway && x.Gateway == nil {
		c.errorf("gateway", "is required by the mode gateway")
	}
}

func (x *Gateway) validate(c checker) {
	c.objectName("name", x.Name)
	c.optionalLabel("namespace", x.Namespace)
}

func (x *Sidecar) validate(c checker) {
	c.required("image", x.Image)
	x.check(c)
}

func (x *Container) validate(c checker) {
	c.optionalLabel("name", x.Name)
	x.check(c)
}

func (x *Process) check(c checker) {
	if strings.ContainsAny(x.Image, " \t\n") {
		c.errorf("image", "%q holds white space", x.Image)
	}
	for i, v := range x.Env {
		c.required(fmt.Sprintf("env[%d].name", i), v.Name)
	}
	c.distinct("env", collect(x.Env, func(v corev1.EnvVar) string { return v.Name }))
}

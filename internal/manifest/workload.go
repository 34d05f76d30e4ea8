package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The kinds of workload.
const (
	Deployment = "Deployment"
	Job        = "Job"
	CronJob    = "CronJob"
)

// The ports that a workload can expose.
const (
	Public  = "public"
	Private = "private"
)

// Workload is a Deployment, Job or CronJob in short form.
type Workload struct {
	// Name follows the App's in the names of the objects: <app>-<name>.
	Name string `json:"name"`
	// Kind defaults to CronJob with a schedule, to Job with a hook, and
	// otherwise to Deployment.
	Kind string `json:"kind,omitempty" enum:"Deployment,Job,CronJob"`
	Process
	// LivenessProbe restarts a container that fails it.
	LivenessProbe *corev1.Probe `json:"livenessProbe,omitempty"`
	// ReadinessProbe defaults to a connection to the exposed port.
	ReadinessProbe *corev1.Probe `json:"readinessProbe,omitempty"`
	// StartupProbe holds the other probes back until it passes.
	StartupProbe *corev1.Probe `json:"startupProbe,omitempty"`
	// Lifecycle holds the container's start and stop handlers.
	Lifecycle *corev1.Lifecycle `json:"lifecycle,omitempty"`
	// Volumes lists volumes as Kubernetes does.
	Volumes []corev1.Volume `json:"volumes,omitempty"`
	// InitContainers run first, and get the App's config too.
	InitContainers []Container `json:"initContainers,omitempty"`
	// Sidecars lists optional sidecars of the Environment.
	Sidecars []string `json:"sidecars,omitempty" single:"true"`
	// Labels go on the workload and its pods.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations go on the workload and its pods.
	Annotations map[string]string `json:"annotations,omitempty"`
	// NodeSelector limits the nodes that pods run on.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations let pods run on tainted nodes.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// RunAsUser is needed by an image whose user is root or not a number.
	RunAsUser *int64 `json:"runAsUser,omitempty"`
	// FSGroup is the group that owns mounted volumes.
	FSGroup *int64 `json:"fsGroup,omitempty"`
	// TerminationGracePeriodSeconds is how long a pod may take to stop.
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// Replicas is a Deployment's number of pods. The default is 1.
	Replicas *int32 `json:"replicas,omitempty"`
	// Autoscaling stands in place of replicas.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
	// Strategy says how a Deployment's pods are replaced.
	Strategy string `json:"strategy,omitempty" enum:"RollingUpdate,Recreate"`
	// Expose is public, private or a list of both.
	Expose []string `json:"expose,omitempty" single:"true" enum:"public,private"`
	// Port replaces the Environment's public port.
	Port int32 `json:"port,omitempty"`
	// PrivatePort replaces the Environment's private port.
	PrivatePort int32 `json:"privatePort,omitempty"`
	// Host replaces the host under which a public workload is reached.
	Host string `json:"host,omitempty"`
	// Path replaces the path under which a public workload is reached.
	Path string `json:"path,omitempty"`

	// Hook runs a Job once per content, before the workloads or after they are healthy.
	Hook string `json:"hook,omitempty" enum:"pre,post"`
	// BackoffLimit is how often a Job is tried again.
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// ActiveDeadlineSeconds is how long a Job may run.
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
	// Parallelism is how many of a Job's pods run at once.
	Parallelism *int32 `json:"parallelism,omitempty"`
	// Completions is how many of a Job's pods must succeed.
	Completions *int32 `json:"completions,omitempty"`
	// RestartPolicy is that of a Job's pods. The default is Never.
	RestartPolicy string `json:"restartPolicy,omitempty" enum:"Never,OnFailure"`
	// Suspend keeps a Job or CronJob from starting.
	Suspend bool `json:"suspend,omitempty"`
	// Schedule is a CronJob's, such as "0 3 * * *".
	Schedule string `json:"schedule,omitempty"`
	// TimeZone is the schedule's.
	TimeZone string `json:"timeZone,omitempty"`
	// ConcurrencyPolicy says what happens when runs overlap. The default is Forbid.
	ConcurrencyPolicy string `json:"concurrencyPolicy,omitempty" enum:"Allow,Forbid,Replace"`
}

// Autoscaling scales a Deployment with its load.
type Autoscaling struct {
	// Min is the least number of pods. The default is 1; 0 needs keda.
	Min *int32 `json:"min,omitempty"`
	// Max is the greatest number of pods.
	Max int32 `json:"max"`
	// CPU is the target use in percent of the request. It is 80 if nothing else is set.
	CPU int32 `json:"cpu,omitempty"`
	// Memory is the target use in percent of the request.
	Memory int32 `json:"memory,omitempty"`
	// Triggers are KEDA's.
	Triggers []Trigger `json:"triggers,omitempty"`
}

// Trigger is a KEDA scaler.
type Trigger struct {
	// Type names the scaler, such as kafka or prometheus.
	Type string `json:"type"`
	// Metadata holds the scaler's settings.
	Metadata map[string]string `json:"metadata,omitempty"`
	// MetricType says how the metric is compared.
	MetricType string `json:"metricType,omitempty" enum:"AverageValue,Value,Utilization"`
	// Authentication names a TriggerAuthentication.
	Authentication string `json:"authentication,omitempty"`
}

// KindName is the workload's kind with its default applied.
func (x *Workload) KindName() string {
	switch {
	case x.Kind != "":
		return x.Kind
	case x.Schedule != "":
		return CronJob
	case x.Hook != "":
		return Job
	}
	return Deployment
}

// Exposes reports whether the workload exposes the Public or the Private port.
func (x *Workload) Exposes(port string) bool { return slices.Contains(x.Expose, port) }

// Least is the smallest number of pods.
func (x *Autoscaling) Least() int32 { return ptr.Deref(x.Min, 1) }

func (x *Workload) validate(c checker) {
	c.label("name", x.Name)
	c.required("image", x.Image)
	x.check(c)
	c.labels("labels", x.Labels)
	c.port("port", x.Port)
	c.port("privatePort", x.PrivatePort)
	c.host("host", x.Host)
	c.urlPath("path", x.Path)
	c.distinct("expose", x.Expose)
	x.checkKind(c)
	x.checkVolumes(c)
	if x.Replicas != nil {
		c.atLeast("replicas", *x.Replicas, 0)
		if x.Autoscaling != nil {
			c.errorf("replicas", "cannot stand beside autoscaling")
		}
	}
	if x.RunAsUser != nil && *x.RunAsUser <= 0 {
		c.errorf("runAsUser", "must be more than 0, because workloads never run as root")
	}
	for _, field := range []string{"port", "host", "path"} {
		if c.written(field) && !x.Exposes(Public) && !c.failed("expose") {
			c.errorf(field, "needs expose: public")
		}
	}
	if c.written("privatePort") && !x.Exposes(Private) && !c.failed("expose") {
		c.errorf("privatePort", "needs expose: private")
	}
}

// checkKind refuses fields that the workload's kind would silently drop.
func (x *Workload) checkKind(c checker) {
	if c.failed("kind") {
		return
	}
	kind := x.KindName()
	only := func(kinds []string, fields ...string) {
		for _, field := range fields {
			if c.written(field) && !slices.Contains(kinds, kind) {
				c.errorf(field, "is for a %s, and this is a %s", strings.Join(kinds, " or "), kind)
			}
		}
	}
	only([]string{Deployment}, "replicas", "autoscaling", "strategy", "expose")
	only([]string{Job}, "hook")
	only([]string{Job, CronJob}, "backoffLimit", "activeDeadlineSeconds", "parallelism", "completions", "restartPolicy", "suspend")
	only([]string{CronJob}, "schedule", "timeZone", "concurrencyPolicy")
	if kind == CronJob && c.required("schedule", x.Schedule) && x.Schedule[0] != '@' && len(strings.Fields(x.Schedule)) != 5 {
		c.errorf("schedule", "%q does not have the five fields of a cron schedule", x.Schedule)
	}
}

func (x *Workload) checkVolumes(c checker) {
	names := collect(x.Volumes, func(v corev1.Volume) string { return v.Name })
	c.distinct("volumes", names)
	for i, v := range x.Volumes {
		at := c.at(fmt.Sprintf("volumes[%d]", i))
		at.label("name", v.Name)
		// What is left after these is what the restricted level forbids.
		v.ConfigMap, v.CSI, v.DownwardAPI, v.EmptyDir, v.Ephemeral = nil, nil, nil, nil, nil
		v.Image, v.PersistentVolumeClaim, v.Projected, v.Secret = nil, nil, nil, nil
		if v.VolumeSource != (corev1.VolumeSource{}) {
			at.errorf("", "is of a type that the restricted Pod Security level forbids; use a claim, or declare the workload in a source")
		}
	}
	mounts := func(c checker, p Process) {
		for i, m := range p.VolumeMounts {
			at := c.at(fmt.Sprintf("volumeMounts[%d]", i))
			at.required("mountPath", m.MountPath)
			if !slices.Contains(names, m.Name) {
				at.errorf("name", "no volume is named %q%s", m.Name, Hint(m.Name, names))
			}
		}
	}
	mounts(c, x.Process)
	for i, init := range x.InitContainers {
		mounts(c.at(fmt.Sprintf("initContainers[%d]", i)), init.Process)
	}
}

func (x *Autoscaling) validate(c checker) {
	c.atLeast("min", x.Least(), 0)
	c.atLeast("cpu", x.CPU, 1)
	c.atLeast("memory", x.Memory, 1)
	if least := cmp.Or(x.Least(), 1); x.Max < least {
		c.errorf("max", "must be at least %d", least)
	}
}

func (x *Trigger) validate(c checker) { c.required("type", x.Type) }

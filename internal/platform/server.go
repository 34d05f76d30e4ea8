package platform

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

// dataPath is where a server's volume is mounted.
const dataPath = "/data"

// program is a server or a set-up Job that Windlass runs for its own ends.
type program struct {
	namespace, name string
	// role names its container and port, such as postgres.
	role  string
	image string
	// user is the image's own, which is not root.
	user int64
	// script is run by sh in place of the image's entry point. It takes all that
	// varies from env and args, so that no name is ever part of its text.
	script    string
	args      []string
	env       []corev1.EnvVar
	resources manifest.Resources

	port int32
	// volume is nil for a server that keeps no data.
	volume *manifest.Volume
}

func (b *build) pod(p program) (corev1.PodTemplateSpec, error) {
	pod, confined := restricted()
	pod.RunAsUser, pod.RunAsGroup = &p.user, &p.user
	container := corev1.Container{
		Name: p.role, Image: p.image, Env: p.env, SecurityContext: confined,
		Resources: corev1.ResourceRequirements{Requests: p.resources.Requests, Limits: p.resources.Limits},
	}
	if p.script != "" {
		container.Command = append([]string{"sh", "-c", p.script, p.role}, p.args...)
	}
	pullSecrets, err := b.pullSecrets(p.namespace)
	return corev1.PodTemplateSpec{
		ObjectMeta: b.meta("", "", map[string]string{podLabel: p.name, "service": p.role}),
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, SecurityContext: pod, ImagePullSecrets: pullSecrets,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		},
	}, err
}

// runServer adds a server with its Service and its claim, and returns the Deployment.
func (b *build) runServer(p program, after ...*part) (*part, error) {
	template, err := b.pod(p)
	if err != nil {
		return nil, err
	}
	container := &template.Spec.Containers[0]
	container.Ports = []corev1.ContainerPort{{Name: p.role, ContainerPort: p.port, Protocol: corev1.ProtocolTCP}}
	container.ReadinessProbe = connects(p.port)
	strategy := appsv1.RollingUpdateDeploymentStrategyType
	if p.volume != nil {
		// Two servers must never have the same files open.
		strategy = appsv1.RecreateDeploymentStrategyType
		b.add(b.claim(p))
		security := template.Spec.SecurityContext
		security.FSGroup, security.FSGroupChangePolicy = &p.user, new(corev1.FSGroupChangeOnRootMismatch)
		container.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: dataPath}}
		template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.name},
		}}}
	}
	b.need(b.service(p.namespace, p.name, servicePort(p.role, p.port)))
	return b.need(&appsv1.Deployment{
		TypeMeta: kind("apps/v1", "Deployment"), ObjectMeta: b.meta(p.namespace, p.name, template.Labels),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Strategy: appsv1.DeploymentStrategy{Type: strategy}, Template: template,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: b.owner, podLabel: p.name}},
		},
	}, after...), nil
}

func size(v *manifest.Volume) quantity.Quantity {
	return *cmp.Or(v.Storage, new(quantity.MustParse("1Gi")))
}

func (b *build) claim(p program) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		TypeMeta: kind("v1", "PersistentVolumeClaim"), ObjectMeta: b.meta(p.namespace, p.name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size(p.volume)}},
			StorageClassName: optional(p.volume.StorageClass),
		},
	}
}

// runSetup adds a Job that prepares one of the Environment's servers for an
// App. It is safe to repeat, and runs again when what it prepares changes.
func (b *build) runSetup(p program, server string) error {
	template, err := b.pod(p)
	if err != nil {
		return err
	}
	b.mesh(&template, false)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	b.require("v1", "Service", p.namespace, server)
	b.need(&batchv1.Job{
		TypeMeta: kind("batch/v1", "Job"), ObjectMeta: b.meta(p.namespace, p.name),
		Spec: batchv1.JobSpec{Template: template, BackoffLimit: new(int32(4))},
	})
	return nil
}

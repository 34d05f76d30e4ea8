package platform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/manifest"
)

// workload adds the objects of one workload in short form.
func (b *build) workload(app *App, w *manifest.Workload) error {
	name, limit := app.Name+"-"+w.Name, 63
	if w.KindName() == manifest.CronJob {
		limit = 52 // its Jobs get a suffix
	}
	switch {
	case len(name) > limit:
		return fmt.Errorf("workload %s: %s is longer than the %d characters that a %s's name may have", w.Name, name, limit, w.KindName())
	case name[0] <= '9' && w.KindName() == manifest.Deployment:
		return fmt.Errorf("workload %s: a Service's name cannot start with a digit, so the App's cannot either", w.Name)
	}
	for _, label := range []string{appLabel, podLabel, environmentLabel} {
		if _, ok := w.Labels[label]; ok {
			return fmt.Errorf("workload %s: Windlass sets the label %s itself", w.Name, label)
		}
	}
	pullSecrets, err := b.pullSecrets(app.Namespace)
	if err != nil {
		return err
	}
	meta := b.meta(app.Namespace, name, w.Labels, map[string]string{podLabel: name})
	meta.Annotations = merged(w.Annotations)
	template, err := b.template(meta, w)
	if err == nil {
		err = b.checkPortNames(w)
	}
	if err != nil {
		return fmt.Errorf("workload %s: %w", w.Name, err)
	}
	b.add(&corev1.ServiceAccount{TypeMeta: kind("v1", "ServiceAccount"), ObjectMeta: b.meta(app.Namespace, name), ImagePullSecrets: pullSecrets})
	if w.KindName() == manifest.Deployment {
		b.deployment(app, w, meta, template)
	} else {
		b.job(w, meta, template)
	}
	return nil
}

func (b *build) template(meta metav1.ObjectMeta, w *manifest.Workload) (corev1.PodTemplateSpec, error) {
	config := b.out.mount
	security, _ := restricted()
	security.RunAsUser, security.FSGroup = w.RunAsUser, w.FSGroup
	main := b.container(meta.Name, w.Process)
	main.LivenessProbe, main.ReadinessProbe, main.StartupProbe, main.Lifecycle = w.LivenessProbe, w.ReadinessProbe, w.StartupProbe, w.Lifecycle
	config.give(&main)
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(meta.Labels), Annotations: merged(meta.Annotations)},
		Spec: corev1.PodSpec{
			ServiceAccountName: meta.Name, SecurityContext: security, Containers: []corev1.Container{main},
			Volumes: append(slices.Clip(w.Volumes), config.volume()), NodeSelector: w.NodeSelector, Tolerations: w.Tolerations,
			TerminationGracePeriodSeconds: w.TerminationGracePeriodSeconds, EnableServiceLinks: new(false),
		},
	}
	if slices.ContainsFunc(w.Volumes, func(v corev1.Volume) bool { return v.Name == configVolume }) {
		return t, fmt.Errorf("the volume name %s is taken by the App's config", configVolume)
	}
	if restarts(w.KindName()) {
		t.Annotations[HashAnnotation] = config.hash
	}
	for i, init := range w.InitContainers {
		init.Image = cmp.Or(init.Image, w.Image)
		c := b.container(cmp.Or(init.Name, fmt.Sprintf("init-%d", i+1)), init.Process)
		config.give(&c)
		t.Spec.InitContainers = append(t.Spec.InitContainers, c)
	}
	b.mesh(&t, w.KindName() == manifest.Deployment)
	if err := b.sidecars(&t.Spec, w); err != nil {
		return t, err
	}
	seen := map[string]bool{main.Name: true}
	for _, c := range t.Spec.InitContainers {
		if seen[c.Name] {
			return t, fmt.Errorf("two containers are named %s", c.Name)
		}
		seen[c.Name] = true
	}
	return t, nil
}

func (b *build) container(name string, p manifest.Process) corev1.Container {
	_, security := restricted()
	return corev1.Container{
		Name: name, Image: p.Image, ImagePullPolicy: p.ImagePullPolicy, Command: p.Command, Args: p.Args,
		Env: p.Env, EnvFrom: p.EnvFrom, VolumeMounts: p.VolumeMounts, SecurityContext: security,
		Resources: withDefaults(p.Resources, b.env.Spec.ResourceDefaults),
	}
}

// withDefaults fills each request and limit that is left out. A default gives
// way where it would put a request above its limit.
func withDefaults(own, defaults manifest.Resources) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, layer := range []manifest.Resources{defaults, own} {
		maps.Copy(r.Requests, layer.Requests)
		maps.Copy(r.Limits, layer.Limits)
	}
	for name, request := range r.Requests {
		limit, limited := r.Limits[name]
		if !limited || request.Cmp(limit) <= 0 {
			continue
		}
		if _, stated := own.Requests[name]; stated {
			r.Limits[name] = request
		} else {
			r.Requests[name] = limit
		}
	}
	return r
}

// sidecars adds the Environment's as init containers that keep running, so
// that they do not keep a Job from finishing.
func (b *build) sidecars(pod *corev1.PodSpec, w *manifest.Workload) error {
	offered := b.env.Spec.Providers.Sidecars
	for _, name := range w.Sidecars {
		if !slices.ContainsFunc(offered, func(s manifest.Sidecar) bool { return s.Name == name }) {
			b.warnf("%s has no sidecar %.80q, so the workload %s runs without it", b.env.Name, name, w.Name)
		}
	}
	for _, s := range offered {
		if s.Optional && !slices.Contains(w.Sidecars, s.Name) {
			continue
		}
		for _, m := range s.VolumeMounts {
			if !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name }) {
				return fmt.Errorf("the Environment's sidecar %s mounts the volume %.80q, which the workload lacks", s.Name, m.Name)
			}
		}
		c := b.container(s.Name, s.Process)
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.InitContainers = append(pod.InitContainers, c)
	}
	return nil
}

// mesh asks for the proxy or, for a Job that it would keep running, against it.
// What the workload says itself stays.
func (b *build) mesh(t *corev1.PodTemplateSpec, inject bool) {
	istio, linkerd := "false", "disabled"
	if inject {
		istio, linkerd = "true", "enabled"
	}
	switch b.env.Spec.Providers.Mesh.Mode {
	case manifest.ModeIstio:
		t.Labels = merged(map[string]string{"sidecar.istio.io/inject": istio}, t.Labels)
	case manifest.ModeLinkerd:
		t.Annotations = merged(map[string]string{"linkerd.io/inject": linkerd}, t.Annotations)
	}
}

// servicePorts lists a Deployment's ports, and names the one that serves metrics.
func (b *build) servicePorts(w *manifest.Workload) (ports []corev1.ServicePort, metrics string) {
	public, private := b.env.ports(w)
	_, _, scraped := b.env.Spec.Providers.Ports()
	for _, p := range []corev1.ServicePort{servicePort(manifest.Public, public), servicePort(manifest.Private, private), servicePort("metrics", scraped)} {
		if p.Port == 0 || slices.ContainsFunc(ports, func(o corev1.ServicePort) bool { return o.Port == p.Port }) {
			continue
		}
		if p.Port == scraped {
			metrics = p.Name
		}
		p.AppProtocol = new("http")
		ports = append(ports, p)
	}
	return ports, metrics
}

// checkPortNames refuses a probe or handler that names a port which the container
// lacks. The API server accepts one, and the pod then never becomes ready.
func (b *build) checkPortNames(w *manifest.Workload) error {
	var used []intstr.IntOrString
	add := func(get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) {
		if get != nil {
			used = append(used, get.Port)
		}
		if socket != nil {
			used = append(used, socket.Port)
		}
	}
	for _, p := range []*corev1.Probe{w.LivenessProbe, w.ReadinessProbe, w.StartupProbe} {
		if p != nil {
			add(p.HTTPGet, p.TCPSocket)
		}
	}
	lifecycle := cmp.Or(w.Lifecycle, &corev1.Lifecycle{})
	for _, h := range []*corev1.LifecycleHandler{lifecycle.PostStart, lifecycle.PreStop} {
		if h != nil {
			add(h.HTTPGet, h.TCPSocket)
		}
	}
	var names []string
	if w.KindName() == manifest.Deployment {
		ports, _ := b.servicePorts(w)
		for _, p := range ports {
			names = append(names, p.Name)
		}
	}
	for _, port := range used {
		if port.Type == intstr.String && !slices.Contains(names, port.StrVal) {
			return fmt.Errorf("it has no port named %.80q; write %s", port.StrVal, strings.Join(append(names, "a number"), " or "))
		}
	}
	return nil
}

func (b *build) deployment(app *App, w *manifest.Workload, meta metav1.ObjectMeta, template corev1.PodTemplateSpec) {
	public, private := b.env.ports(w)
	main := &template.Spec.Containers[0]
	ports, _ := b.servicePorts(w)
	for _, p := range ports {
		main.Ports = append(main.Ports, corev1.ContainerPort{Name: p.Name, ContainerPort: p.Port, Protocol: p.Protocol})
	}
	if port := cmp.Or(public, private); port != 0 && main.ReadinessProbe == nil {
		main.ReadinessProbe = connects(port)
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app.Name, podLabel: meta.Name}}
	replicas, most := b.scale(w, meta, main.Resources)
	b.add(&appsv1.Deployment{TypeMeta: kind("apps/v1", "Deployment"), ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: replicas, Selector: selector, Template: template,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.DeploymentStrategyType(cmp.Or(w.Strategy, "RollingUpdate"))},
	}})
	b.add(b.service(meta.Namespace, meta.Name, ports...))
	if most > 1 {
		b.add(&policyv1.PodDisruptionBudget{
			TypeMeta: kind("policy/v1", "PodDisruptionBudget"), ObjectMeta: b.meta(meta.Namespace, meta.Name),
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: selector, MaxUnavailable: new(intstr.FromInt32(1)),
				// Otherwise a workload that is down would block every node drain.
				UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
			},
		})
	}
	if public != 0 {
		b.expose(app, w, public)
	}
}

func (b *build) job(w *manifest.Workload, meta metav1.ObjectMeta, template corev1.PodTemplateSpec) {
	template.Spec.RestartPolicy = corev1.RestartPolicy(cmp.Or(w.RestartPolicy, "Never"))
	spec := batchv1.JobSpec{
		Template: template, BackoffLimit: w.BackoffLimit, ActiveDeadlineSeconds: w.ActiveDeadlineSeconds,
		Parallelism: w.Parallelism, Completions: w.Completions,
	}
	if w.KindName() == manifest.Job {
		spec.Suspend = optional(w.Suspend)
		if w.Hook != "" {
			meta.Annotations[object.HookAnnotation] = w.Hook
		}
		b.add(&batchv1.Job{TypeMeta: kind("batch/v1", "Job"), ObjectMeta: meta, Spec: spec})
		return
	}
	cron := batchv1.CronJobSpec{
		Schedule: w.Schedule, Suspend: optional(w.Suspend), JobTemplate: batchv1.JobTemplateSpec{Spec: spec},
		ConcurrencyPolicy: batchv1.ConcurrencyPolicy(cmp.Or(w.ConcurrencyPolicy, "Forbid")), TimeZone: optional(w.TimeZone),
	}
	b.add(&batchv1.CronJob{TypeMeta: kind("batch/v1", "CronJob"), ObjectMeta: meta, Spec: cron})
}

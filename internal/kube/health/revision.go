package health

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// revision is the pods that an object's current spec made. Those of an earlier
// spec must not count, or a fix would be blamed for what it fixes.
type revision struct {
	pods []corev1.Pod
	// owner holds a Deployment's ReplicaSet.
	owner []types.UID
}

func currentRevision(ctx context.Context, client kubernetes.Interface, object *unstructured.Unstructured) (r revision, err error) {
	kind := object.GroupVersionKind().GroupKind().String()
	switch kind {
	case "Pod":
		r.pods = make([]corev1.Pod, 1)
		return r, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r.pods[0])
	case "Job.batch":
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps":
		if !seen(object) {
			return r, nil
		}
	default:
		return r, nil
	}

	options, err := selection(object)
	if err != nil {
		return r, err
	}
	owner, hash := metav1.Object(object), ""
	switch kind {
	case "Deployment.apps":
		set, err := newestReplicaSet(ctx, client, object, options)
		if set == nil {
			return r, err
		}
		owner, r.owner = set, []types.UID{set.UID}
	case "StatefulSet.apps":
		hash = text(object, "status", "updateRevision")
	case "DaemonSet.apps":
		hash, err = newestHash(ctx, client, object, options)
		if hash == "" {
			return r, err
		}
	}
	if hash != "" {
		options.LabelSelector += "," + appsv1.ControllerRevisionHashLabelKey + "=" + hash
	}
	pods, err := client.CoreV1().Pods(object.GetNamespace()).List(ctx, options)
	if err != nil {
		return r, err
	}
	r.pods = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !metav1.IsControlledBy(&pod, owner)
	})
	return r, nil
}

func selection(object *unstructured.Unstructured) (metav1.ListOptions, error) {
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	var written metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &written); err != nil {
		return metav1.ListOptions{}, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return metav1.ListOptions{}, err
	}
	return metav1.ListOptions{LabelSelector: selector.String()}, nil
}

func newestReplicaSet(ctx context.Context, client kubernetes.Interface, deployment metav1.Object, options metav1.ListOptions) (*appsv1.ReplicaSet, error) {
	const revisionAnnotation = "deployment.kubernetes.io/revision"
	sets, err := client.AppsV1().ReplicaSets(deployment.GetNamespace()).List(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, set := range sets.Items {
		if metav1.IsControlledBy(&set, deployment) && set.Annotations[revisionAnnotation] == deployment.GetAnnotations()[revisionAnnotation] {
			return &set, nil
		}
	}
	return nil, nil
}

func newestHash(ctx context.Context, client kubernetes.Interface, daemonSet metav1.Object, options metav1.ListOptions) (string, error) {
	history, err := client.AppsV1().ControllerRevisions(daemonSet.GetNamespace()).List(ctx, options)
	if err != nil {
		return "", err
	}
	var newest appsv1.ControllerRevision
	for _, r := range history.Items {
		if metav1.IsControlledBy(&r, daemonSet) && r.Revision > newest.Revision {
			newest = r
		}
	}
	return newest.Labels[appsv1.ControllerRevisionHashLabelKey], nil
}

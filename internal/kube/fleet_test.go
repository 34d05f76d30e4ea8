package kube_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/resource"
)

func (r *rig) storeKubeconfig(name string, text []byte) resource.Target {
	r.Helper()
	secrets := r.box.Client().CoreV1().Secrets(r.ns)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"kubeconfig": text}}
	if _, err := secrets.Update(r.Context(), secret, metav1.UpdateOptions{}); err != nil {
		_, err = secrets.Create(r.Context(), secret, metav1.CreateOptions{})
		r.ok(err)
	}
	return resource.Target{Name: name, Secret: name}
}

func (r *rig) kubeconfig(config *rest.Config) []byte {
	r.Helper()
	path, err := r.box.KubeconfigFor(config)
	r.ok(err)
	text, err := os.ReadFile(path)
	r.ok(err)
	return text
}

func TestAKubeconfigSecretIsReadAgainUntilItWorks(t *testing.T) {
	r := newRig(t)
	target := resource.Target{Name: "eu1", Secret: "eu1"}
	_, err := r.fleet.Connect(t.Context(), target)
	r.is(err, resource.ErrNotYet)

	wrong := r.box.Config()
	wrong.BearerToken = "wrong-token"
	_, err = r.fleet.Connect(t.Context(), r.storeKubeconfig("eu1", r.kubeconfig(wrong)))
	if !resource.IsTransient(err) || !strings.Contains(err.Error(), "refused the credentials") || strings.Contains(err.Error(), "wrong-token") {
		t.Fatalf("got %v, want a refusal of the credentials", err)
	}

	r.storeKubeconfig("eu1", r.kubeconfig(r.box.Config()))
	var alias *kube.Cluster
	r.eventually(func() error { alias, err = r.fleet.Connect(t.Context(), target); return err })
	r.equal("two names share one cluster", alias == r.cluster, true)
}

func TestAKubeconfigSecretMayNotRunProgramsOrReadFiles(t *testing.T) {
	r := newRig(t)
	absent := filepath.Join(t.TempDir(), "absent")
	for i, c := range []struct{ cluster, user string }{
		{"", "exec: {apiVersion: client.authentication.k8s.io/v1, command: " + absent + "}"},
		{"", "tokenFile: " + absent},
		{"", "client-key: " + absent},
		{"certificate-authority: " + absent, "token: a"},
	} {
		text := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: %q, %s}}]
users: [{name: a, user: {%s}}]`, r.proxy.Config().Host, c.cluster, c.user)
		_, err := r.fleet.Connect(t.Context(), r.storeKubeconfig(fmt.Sprint("c", i), []byte(text)))
		r.refused(err, "not allowed")
	}
}

func TestAnUnreachableClusterIsOneClearErrorAndNeverAbsence(t *testing.T) {
	r := newRig(t)
	want := r.res(configMap("c", "a: b"))
	r.sync(want, api.Create)
	r.proxy.Refuse()
	r.eventually(func() error {
		seen := r.observe(want)
		r.equal("absent", seen.Err == nil && !seen.Exists, false)
		if !resource.IsTransient(seen.Err) || !strings.Contains(seen.Err.Error(), "cluster local is unreachable at 127.0.0.1") {
			return fmt.Errorf("got %w", seen.Err)
		}
		return nil
	})
	r.ok(r.proxy.Resume())
	r.equal("exists", r.caughtUp(want).Exists, true)

	elsewhere := *want
	elsewhere.ID.Scope = "another"
	r.equal("an unconnected scope is transient", resource.IsTransient(r.observe(&elsewhere).Err), true)
}

func TestAnotherClusterBehindTheSameNameIsRefused(t *testing.T) {
	r := newRig(t)
	front, err := bare.Cluster(t).Proxy()
	r.ok(err)
	target := r.storeKubeconfig("eu1", r.kubeconfig(front.Config()))
	first, err := r.fleet.Connect(t.Context(), target)
	r.ok(err)
	want := r.res("{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS, namespace: default}}")
	here := *want
	want.ID.Scope = first.Scope()
	step, err := r.fleet.Diff(t.Context(), resource.Intent{Want: want, Have: r.observe(want)})
	r.ok(err)

	r.storeKubeconfig("eu1", r.kubeconfig(r.box.Config()))
	front.Close()
	r.eventually(func() error {
		_, err := r.fleet.Apply(t.Context(), step)
		if r.equal("written", err == nil, false); !strings.Contains(err.Error(), "now leads to another cluster") {
			return err
		}
		return nil
	})
	r.equal("readable", r.observe(want).Err == nil, false)
	r.equal("written to the other cluster", r.observe(&here).Exists, false)
	second, err := r.fleet.Connect(t.Context(), target)
	r.ok(err)
	r.equal("scope", second.Scope(), r.cluster.Scope())
}

func TestLoadConfigSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config")
	err := os.WriteFile(file, []byte(`apiVersion: v1
kind: Config
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: "https://cluster.example"}}]`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	if config, err := kube.LoadConfig(file, "a"); err != nil || config.Host != "https://cluster.example" || config.QPS != -1 {
		t.Errorf("got %v, %v", config, err)
	}
	for _, c := range []struct{ file, context, want string }{
		{file, "b", `no context "b"`}, {file, "", "no current context"}, {filepath.Join(dir, "absent"), "", "absent"},
	} {
		if _, err := kube.LoadConfig(c.file, c.context); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if _, err := kube.LoadConfig("", ""); !errors.Is(err, kube.ErrNoConfig) {
		t.Errorf("got %v, want ErrNoConfig", err)
	}
}

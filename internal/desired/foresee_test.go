package desired_test

import (
	"context"
	"sync"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/resource"
)

// onlySecrets is a cluster that holds nothing but Secrets, by name.
type onlySecrets struct{ sync.Map }

func (*onlySecrets) Scope() string { return "cluster" }

func (*onlySecrets) Namespaced(context.Context, string, string) (namespaced, known bool, err error) {
	return false, false, nil
}

func (*onlySecrets) Capabilities(context.Context) (kubeVersion string, apiVersions []string, err error) {
	return "v1.34.0", nil, nil
}

func (c *onlySecrets) Lookup(_ context.Context, _, _, _, _, name string) ([]byte, error) {
	stored, _ := c.Load(name)
	body, _ := stored.([]byte)
	return body, nil
}

func TestAppIsPreviewedIfTheSameCommitCreatesTheSecretsItReads(t *testing.T) {
	live := &onlySecrets{}
	r := newRig(t, desired.Options{Connect: func(context.Context, resource.Target) (desired.Cluster, error) { return live, nil }})
	reads := func(name, secrets, more string) string {
		return app(name, "environments: dev, source: {path: "+name+", vars: true}, varsFrom: ["+secrets+"]"+more)
	}
	f := files{
		"m.yaml": env("dev", "providers: {cache: {mode: existing, secret: first}}") + app("maker", "environments: dev, source: maker") +
			reads("middle", "first", "") + reads("last", "second", ", needs: {cache: true}") + reads("lost", "first, never", "") + reads("own", "own", ""),
		"maker/a.yaml":  secret("dev", "first", "A: one, host: cache"),
		"middle/a.yaml": secret("dev", "second", "B: two") + configMap("middle", `a: "${A}"`),
		"last/a.yaml":   configMap("last", `b: "${B:=default}"`),
		"lost/a.yaml":   configMap("lost", ""),
		"own/a.yaml":    secret("dev", "own", ""),
	}
	want := map[string]string{
		"app/dev/maker": "ok", "app/dev/middle": "deferred", "app/dev/last": "deferred",
		"app/dev/lost": string(api.ReasonSecretMissing), "app/dev/own": string(api.ReasonSecretMissing),
	}
	check := func(value string) {
		t.Helper()
		d := r.load(f)
		for id, state := range want {
			equal(t, id+" "+state, id+" "+d.states()[id])
		}
		d.holds("app/dev/middle", "ConfigMap dev/middle", value)
	}
	check(resource.Unknown)
	check(resource.Unknown)

	live.Store("first", []byte(`{"data": {"A": "b25l", "host": "Y2FjaGU="}}`))
	want["app/dev/middle"] = "ok"
	check(`"a":"one"`)
}

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestWithNamespacedRightsDriftIsHealedFromAWatchOrStatusSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	if err := s.cluster.Apply(t.Context(), "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+state.Namespace+"}\n"); err != nil {
		t.Fatal(err)
	}
	account := "--serviceaccount=" + s.ns + ":agent"
	s.kubectl("create", "serviceaccount", "agent")
	s.kubectl("create", "clusterrole", s.ns, "--verb=get", "--resource=namespaces")
	s.kubectl("create", "clusterrolebinding", s.ns, "--clusterrole="+s.ns, account)
	s.kubectl("-n", state.Namespace, "create", "rolebinding", s.ns, "--clusterrole=cluster-admin", account)
	s.kubectl("create", "role", "watched", "--verb=*", "--resource=configmaps")
	s.kubectl("create", "role", "unwatched", "--verb=get,create,patch", "--resource=secrets")
	for _, role := range []string{"watched", "unwatched"} {
		s.kubectl("create", "rolebinding", role, "--role="+role, account)
	}
	config := s.proxy.Config()
	config.BearerToken = must(s.cluster.ServiceAccountToken(t.Context(), s.ns, "agent"))(t)
	s.env = append(s.env, "WINDLASS_KUBECONFIG="+must(s.cluster.KubeconfigFor(config))(t))

	s.write("all.yaml", configMap("settings", "git")+secret("login", "git"))
	s.start("--full-check-interval=0")
	s.sync("First")
	s.kubectl("patch", "configmap/settings", "-p", `{"data":{"key":"edit"}}`)
	sandbox.Eventually(t, func(context.Context) error { return containing(s.field("configmap/settings", ".data.key"), "git") })

	s.await(func(status *api.Status) error {
		warnings := status.Units[api.ImplicitApp].Info.Warnings
		if len(warnings) != 1 || !strings.Contains(warnings[0], "login") || !strings.Contains(warnings[0], "cannot be watched") {
			return fmt.Errorf("the warnings are %q, want one that the Secret cannot be watched", warnings)
		}
		return nil
	})
}

package e2e

import (
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
)

func TestEnvironmentWaitsForANamespaceThatIsMissingOrTerminating(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	own := s.ns + "-own"
	s.write("apps.yaml", "apiVersion: windlass.dev/v1\nkind: Environment\nmetadata: {name: shop}\nspec: {namespace: "+own+"}\n---\n"+
		app("web", "environments: [shop]"))
	s.write("web/all.yaml", configMap("web", "1"))
	commit := s.push("First")
	s.start()
	if env := s.settled(commit).Units["env/shop"]; env.State != api.Blocked || env.Reason != "NamespaceMissing" {
		t.Errorf("without its namespace the Environment is %s (%s), want Blocked (NamespaceMissing)", env.State, env.Reason)
	}
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("the agent wrote %v", writes)
	}
	s.kubectl("create", "namespace", own)
	s.reaches("app/shop/web", api.Healthy)

	// A finalizer keeps the namespace terminating for as long as the test needs.
	s.byHand("apiVersion: v1\nkind: Namespace\nmetadata: {name: "+s.ns+"-ending, finalizers: [example.com/hold]}\n", "create")
	s.kubectl("delete", "namespace", s.ns+"-ending", "--wait=false")
	s.write("ending.yaml", "apiVersion: windlass.dev/v1\nkind: Environment\nmetadata: {name: $NS-ending}\n")
	s.push("Add an Environment whose namespace is on its way out")
	if env := s.reaches("env/$NS-ending", api.Blocked); env.Reason != "Terminating" {
		t.Errorf("the Environment is Blocked by %s: %s; want Terminating", env.Reason, env.Message)
	}
	s.kubectl("patch", "namespace", s.ns+"-ending", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	s.reaches("env/$NS-ending", api.Healthy)
	if phase := s.field("namespace/"+s.ns+"-ending", ".status.phase"); phase != "Active" {
		t.Errorf("the namespace is %q, want a new one that is Active", phase)
	}
}

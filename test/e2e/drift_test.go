package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// launch pushes the work tree, starts the agent and waits until every unit is healthy.
func (s *scene) launch(args ...string) *programs.Process {
	s.Helper()
	commit := s.push("First")
	agent := s.start(args...)
	if s.settled(commit).State != api.Healthy {
		s.Fatalf("after the first commit:\n%s", s.try("status"))
	}
	return agent
}

// byHand gives manifests to a kubectl command such as apply.
func (s *scene) byHand(manifests string, command ...string) {
	s.Helper()
	must(s.cluster.KubectlWithInput(s.Context(), "---\n"+s.expand(manifests), append(command, "-n", s.ns, "-f-")...))(s.T)
}

// holds checks a JSONPath of an object.
func (s *scene) holds(object, path, want string) {
	s.Helper()
	if got := s.field(s.expand(object), path); got != s.expand(want) {
		s.Errorf("%s %s = %q, want %q", object, path, got, want)
	}
}

// says checks that a text has each of the parts.
func (s *scene) says(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, s.expand(part)) {
			s.Errorf("want %q in:\n%s", s.expand(part), text)
		}
	}
}

// drifted waits until a unit's status lists a change made outside git.
func (s *scene) drifted(unit, object, field string, outcome api.DriftOutcome) (found api.Drift) {
	s.Helper()
	s.await(func(status *api.Status) error {
		for _, found = range status.Units[api.UnitID(unit)].Drift {
			if found.Object == s.expand(object) && found.Field == field && found.Outcome == outcome {
				return nil
			}
		}
		return fmt.Errorf("%s does not list %q of %s as %s", unit, field, object, outcome)
	})
	return found
}

// withCanary adds an App for caughtUp, with a ConfigMap, a Deployment and any
// further objects. Their names contain "canary".
func (s *scene) withCanary(more ...string) {
	idle := strings.Replace(deployment("canary", "canary:1"), "replicas: 1", "replicas: 0", 1)
	s.write("canary.yaml", app("canary"))
	s.write("canary/all.yaml", configMap("canary", "1")+idle+strings.Join(more, ""))
}

// caughtUp returns once the agent has dealt with every earlier change to objects
// of the canaries' kinds. A watch is in order, so one that has shown the canary's
// change has shown the others; the commit then has every unit looked at.
func (s *scene) caughtUp(canaries ...string) *api.Status {
	s.Helper()
	for _, canary := range canaries {
		key := "probe" + strings.ToLower(rand.Text())
		s.kubectl("annotate", s.expand(canary), key+"=1")
		s.await(func(status *api.Status) error {
			if !slices.ContainsFunc(status.Units["app/local/canary"].Drift, func(d api.Drift) bool { return strings.HasSuffix(d.Field, key) }) {
				return fmt.Errorf("%s was not healed", canary)
			}
			return nil
		})
	}
	return s.settled(s.push("Change nothing"))
}

// wroteOnly checks the names of all that was written since the proxy's last Reset, canaries aside.
func (s *scene) wroteOnly(names ...string) {
	s.Helper()
	for _, r := range s.writes() {
		if !strings.Contains(r.Name, "canary") && !slices.Contains(names, r.Name) {
			s.Errorf("the agent sent %s", r)
		}
	}
}

func (s *scene) setKey(configMap, value string, flags ...string) {
	s.Helper()
	s.kubectl(append([]string{"patch", "configmap", configMap, "-p", fmt.Sprintf(`{"data":{"key":%q}}`, value)}, flags...)...)
}

// annotated adds annotations to the first object of a fixture.
func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

const mainContainer = "spec.template.spec.containers[name=main]"

func TestChangesByHandAreHealedAndNamedWhileGitIsDown(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const unit = "app/local/root"
	s.write("all.yaml", configMap("settings", "git")+service("web")+deployment("web", "web:1"))
	agent := s.launch()
	s.git.SetDown(true)
	s.await(func(status *api.Status) error {
		if len(status.Errors) == 0 {
			return fmt.Errorf("the outage is not reported")
		}
		return nil
	})

	for _, edit := range []struct{ command, object, field, manager string }{
		{"set image deployment/web main=web:9", "Deployment $NS/web", mainContainer + ".image", "kubectl-set"},
		{"set env deployment/web DEBUG=1", "Deployment $NS/web", mainContainer + ".env[name=DEBUG].value", "kubectl-set"},
		{"scale deployment/web --replicas=3", "Deployment $NS/web", "spec.replicas", "kubectl"},
		{`patch configmap/settings -p {"data":{"key":"hand"}}`, "ConfigMap $NS/settings", "data.key", "kubectl-patch"},
		{"delete service/web", "Service $NS/web", "", ""},
	} {
		before := time.Now().Truncate(time.Second)
		s.kubectl(strings.Fields(edit.command)...)
		if d := s.drifted(unit, edit.object, edit.field, api.Healed); d.Manager != edit.manager || d.Time.Before(before) || d.Time.After(time.Now()) {
			t.Errorf("%s at %s is reported as by %q at %s", edit.command, before, d.Manager, d.Time)
		}
	}
	s.holds("deployment/web", imagePath+"} {.spec.replicas} {.spec.template.spec.containers[0].env", "web:1 1")
	s.holds("configmap/settings", ".data.key", "git")
	s.holds("service/web", ".spec.ports[0].port", "80")
	s.says(s.try("status", unit).stdout, "data.key changed by kubectl-patch", "windlass pause "+unit)

	// The last good content is in the state, so it needs neither git nor the cache.
	agent.Stop()
	s.kubectl("delete", "configmap/settings")
	s.start("--cache-dir", t.TempDir())
	s.drifted(unit, "ConfigMap $NS/settings", "", api.Healed)
	s.holds("configmap/settings", ".data.key", "git")
}

func TestAutoscalersInjectorsAndRestartsCauseNoWrite(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	webhook := func(name string) string {
		return `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ` + name + `}
webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}}]
`
	}
	const roles = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}
rules: []
`
	others := webhook("$NS") + roles
	s.withCanary(webhook("$NS-canary"), "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-canary}}\n")
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", deployment("web", "web:1")+others)
	s.launch()
	s.proxy.Reset()

	// The real autoscaler does this to reach its minimum, which takes no metrics.
	s.kubectl("autoscale", "deployment/web", "--min=3", "--max=5")
	s.kubectl("rollout", "restart", "deployment/web")
	s.kubectl("patch", "deployment/web", "--field-manager=injector", "-p", `{"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy:1"}]}}}}`)
	s.kubectl("patch", "validatingwebhookconfiguration", s.ns, "--field-manager=cainjector", "-p", `{"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"Y2E="}}]}`)
	s.byHand(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-part, labels: {part-of: $NS}},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`, "create")
	s.kubectl("wait", "deployment/web", "--for=jsonpath={.spec.replicas}=3", "--timeout=5m")
	s.kubectl("wait", "clusterrole", s.ns, "--for=jsonpath={.rules[0].verbs[0]}=get", "--timeout=5m")
	s.kubectl("rollout", "status", "deployment/web")
	web := s.caughtUp("deployment/canary", "validatingwebhookconfiguration/$NS-canary", "clusterrole/$NS-canary").Units["app/local/web"]
	s.wroteOnly()
	if web.State != api.Healthy || len(web.Drift) > 0 {
		t.Errorf("web is %s with the drift %+v", web.State, web.Drift)
	}

	for _, next := range []string{deployment("web", "web:2"), strings.Replace(deployment("web", "web:3"), "  replicas: 1\n", "", 1)} {
		s.write("web/all.yaml", next+others)
		s.sync("Release")
		s.holds("deployment/web", `.spec.replicas} {.spec.template.spec.containers[?(@.name=="proxy")].image`, "3 proxy:1")
	}
}

func TestDriftIsHealedReportedOrOverlookedAsTheAppSays(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.withCanary()
	s.write("apps.yaml", app("reported", "drift: report")+"---\n"+app("overlooked", "drift: off"))
	for _, name := range []string{"reported", "overlooked"} {
		s.write(name+"/all.yaml", configMap(name, "git")+configMap(name+"-gone", "git"))
	}
	s.launch()
	s.proxy.Reset()

	s.setKey("reported", "hand")
	s.setKey("overlooked", "hand")
	s.kubectl("delete", "configmap", "reported-gone", "overlooked-gone")
	s.drifted("app/local/reported", "ConfigMap $NS/reported-gone", "", api.Reported)
	if d := s.drifted("app/local/reported", "ConfigMap $NS/reported", "data.key", api.Reported); d.Manager != "kubectl-patch" {
		t.Errorf("the edit is reported as by %q", d.Manager)
	}
	units := s.caughtUp("configmap/canary").Units
	s.wroteOnly()
	if u := units["app/local/reported"]; u.State != api.Drifted {
		t.Errorf("with drift: report the unit is %s", u.State)
	}
	if u := units["app/local/overlooked"]; u.State != api.Healthy || len(u.Drift) > 0 {
		t.Errorf("with drift: off the unit is %s with the drift %+v", u.State, u.Drift)
	}

	s.write("apps.yaml", app("reported", "drift: heal")+"---\n"+app("overlooked"))
	s.sync("Heal")
	for _, name := range []string{"reported", "reported-gone", "overlooked", "overlooked-gone"} {
		s.holds("configmap/"+name, ".data.key", "git")
	}
}

func TestIgnoredFieldsKeepTheirLiveValues(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	objects := func(other string) string {
		all := configMap("ruled", "git") + annotated(configMap("marked", "git"), "windlass.dev/ignore: data.key") + configMap("plain", "git")
		return strings.ReplaceAll(all, "data: {key", "data: {other: "+other+", key")
	}
	s.withCanary()
	s.write("apps.yaml", app("web", "ignore: [{kind: ConfigMap, name: 'rule*', paths: [data.key]}]"))
	s.write("web/all.yaml", objects("one"))
	s.launch()
	s.holds("configmap/ruled", ".data.key", "git")
	s.proxy.Reset()

	for _, name := range []string{"ruled", "marked", "plain"} {
		s.setKey(name, "hand")
	}
	s.caughtUp("configmap/canary")
	s.wroteOnly("plain")

	s.kubectl("patch", "configmap/ruled", "-p", `{"data":{"other":"hand"}}`)
	s.drifted("app/local/web", "ConfigMap $NS/ruled", "data.other", api.Healed)
	s.write("web/all.yaml", objects("two"))
	s.sync("Change another key")
	for name, want := range map[string]string{"ruled": "hand two", "marked": "hand two", "plain": "git two"} {
		s.holds("configmap/"+name, ".data.key} {.data.other", want)
	}
}

func TestAFieldThatAControllerKeepsTakingIsAFightAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const unit = "app/local/web"
	s.withCanary()
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", strings.Replace(configMap("settings", "git"), "data: {key", "data: {other: git, key", 1))
	s.launch()

	var fight api.UnitStatus
	sandbox.Eventually(t, func(ctx context.Context) error {
		if fight = must(s.status(ctx))(t).Units[unit]; fight.Reason == "Fight" {
			return nil
		}
		s.setKey("settings", "theirs", "--field-manager=operator")
		return fmt.Errorf("the unit is %s", fight.State)
	})
	if fight.State != api.Drifted {
		t.Errorf("the unit is %s, want Drifted", fight.State)
	}
	s.says(fight.Message, "ConfigMap $NS/settings", "operator", "data.key")
	s.proxy.Reset()
	s.setKey("settings", "theirs again", "--field-manager=operator")
	s.caughtUp("configmap/canary")
	s.wroteOnly()

	s.kubectl("patch", "configmap/settings", "-p", `{"data":{"other":"hand"}}`)
	s.drifted(unit, "ConfigMap $NS/settings", "data.other", api.Healed)
	s.holds("configmap/settings", ".data.key} {.data.other", "theirs again git")

	s.windlass("retry", unit)
	if web := s.settled(must(s.repo.Head("main"))(t)).Units[unit]; web.State != api.Healthy {
		t.Errorf("after retry the unit is %s: %s", web.State, web.Message)
	}
	s.holds("configmap/settings", ".data.key", "git")
}

func TestTheFullCheckHealsWhatAWatchMissed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// These watches stay open and say nothing, as behind a broken load balancer.
	s.proxy.Inject(func(r sandbox.Request) bool { return r.Verb == "watch" && r.Namespace == "" },
		func(req *http.Request, _ sandbox.Send) (*http.Response, error) {
			silence, end := io.Pipe()
			context.AfterFunc(req.Context(), func() { end.Close() })
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: silence, Request: req}, nil
		})
	s.write("all.yaml", configMap("edited", "git")+configMap("deleted", "git"))
	s.launch("--full-check-interval", "2s")
	s.setKey("edited", "hand")
	s.kubectl("delete", "configmap/deleted")
	s.drifted("app/local/root", "ConfigMap $NS/edited", "data.key", api.Healed)
	s.drifted("app/local/root", "ConfigMap $NS/deleted", "", api.Healed)
	s.holds("configmap/edited", ".data.key", "git")
	s.holds("configmap/deleted", ".data.key", "git")
}

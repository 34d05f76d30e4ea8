package kube_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

const webContainer = "spec.template.spec.containers[name=web]"

func (r *rig) scale(manager, replicas string) {
	r.Helper()
	_, err := r.box.Client().AppsV1().Deployments(r.ns).Patch(r.Context(), "web", types.MergePatchType,
		[]byte(`{"spec":{"replicas":`+replicas+`}}`), metav1.PatchOptions{FieldManager: manager}, "scale")
	r.ok(err)
}

func TestSpellingsOfTheSameMeaningGiveNoStep(t *testing.T) {
	r := newRig(t)
	odd := r.res(deployment("replicas: null, strategy: {},",
		"image: web:1, args: [], env: [], resources: {requests: {cpu: 1000m, memory: 1024Mi}, limits: {cpu: 1.5}}") + "\nstatus: {replicas: 9}")
	r.sync(odd, api.Create)
	r.settled(r.res(deployment("", `image: web:1, resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: 1500m}}`)))
}

func TestAnUpdateListsItsFieldsAndConsequences(t *testing.T) {
	r := newRig(t)
	r.sync(r.res(deployment("replicas: 2,", "image: web:1, args: [a, b], env: [{name: OLD, value: x}]")), api.Create)
	step := r.sync(r.res(deployment("replicas: 3,", "image: web:2, args: [a, c], env: [{name: NEW, value: z}]")), api.Update)
	r.equal("changes", changed(step), []string{
		"spec.replicas: 2 > 3",
		webContainer + `.args[1]: "b" > "c"`,
		webContainer + `.env[name=OLD].value: "x" > `,
		webContainer + `.env[name=NEW].value:  > "z"`,
		webContainer + `.image: "web:1" > "web:2"`,
	})
	r.equal("consequences", step.Consequences, []string{"scales from 2 to 3 pods", "restarts 2 pods"})
}

func TestStatingOrDroppingADefaultIsWritten(t *testing.T) {
	r := newRig(t)
	plain := r.res(deployment("", "image: web:1"))
	r.sync(plain, api.Create)
	r.equal("changes", changed(r.sync(r.res(deployment("revisionHistoryLimit: 10,", "image: web:1")), api.Update)), []string{})
	r.equal("changes", changed(r.sync(plain, api.Update)), []string{})
}

func TestControllersLeaveTheFingerprintAlone(t *testing.T) {
	r := newRig(t)
	web := r.res(deployment("", "image: web:1"))
	fingerprint := r.apply(r.plan(web)).Fingerprint
	r.healthy(web)
	r.kubectl("rollout", "restart", "deployment/web")
	r.scale("kube-controller-manager", "2")
	r.kubectl("patch", "deployment/web", "--field-manager=injector", "-p",
		`{"spec":{"template":{"spec":{"containers":[{"name":"sidecar","image":"proxy:1"}]}}}}`)
	r.equal("fingerprint", r.caughtUp(web).Fingerprint, fingerprint)
	r.settled(web)

	r.sync(r.res(deployment("", "image: web:2")), api.Update)
	r.equal("replicas", r.field(web, "spec.replicas"), "2")
	r.equal("sidecar", r.field(web, "spec.template.spec.containers[name=sidecar].image"), `"proxy:1"`)
	r.equal("restart is kept", strings.Contains(r.field(web, "spec.template.metadata"), "restartedAt"), true)
}

func TestManualEditsAreNoticedNamedAndHealed(t *testing.T) {
	r := newRig(t)
	noticed := r.notices()
	web := r.res(deployment("replicas: 1,", "image: web:1, env: [{name: A, value: a}]"))
	r.sync(web, api.Create)
	for _, edit := range []struct{ command, change, manager string }{
		{"set image deployment/web web=web:9", webContainer + `.image: "web:9" > "web:1"`, "kubectl-set"},
		{"set env deployment/web DEBUG=1", webContainer + `.env[name=DEBUG].value: "1" > `, "kubectl-set"},
		{"set env deployment/web A-", webContainer + `.env[name=A].value:  > "a"`, ""},
		{"scale deployment/web --replicas=2", "spec.replicas: 2 > 1", "kubectl"},
		{"scale deployment/web --replicas=0", "spec.replicas: 0 > 1", "kubectl scale or a like client"},
		{"annotate deployment/web note=x", `metadata.annotations.note: "x" > `, "kubectl-annotate"},
		{"label deployment/web windlass.dev/agent-", `metadata.labels["windlass.dev/agent"]:  > "$NS"`, ""},
	} {
		before := r.healthy(web).Fingerprint
		r.kubectl(strings.Fields(edit.command)...)
		noticed(web)
		r.equal(edit.command+" keeps the fingerprint", r.caughtUp(web).Fingerprint == before, false)
		step := r.sync(web, api.Update)
		r.equal(edit.command, changed(step), []string{r.expand(edit.change)})
		r.equal("manager", step.Changes[0].Manager, edit.manager)
		r.equal("has a time", !step.Changes[0].Time.IsZero(), edit.manager != "")
	}
}

func TestAutoscaledReplicasAreLeftAlone(t *testing.T) {
	r := newRig(t)
	web := r.res(deployment("replicas: 1,", "image: web:1"))
	r.sync(web, api.Create)
	r.scale("keda", "3")
	r.settled(web)
	fingerprint := r.caughtUp(web).Fingerprint
	r.scale("keda", "2")
	r.equal("fingerprint", r.caughtUp(web).Fingerprint, fingerprint)
	r.sync(r.res(deployment("replicas: 1,", "image: web:2")), api.Update)
	r.equal("replicas", r.field(web, "spec.replicas"), "2")

	// With no autoscaler left, a new number in git counts again.
	r.sync(r.res(deployment("replicas: 3,", "image: web:2")), api.Update)
	r.equal("replicas", r.field(web, "spec.replicas"), "3")

	r.kubectl("autoscale", "deployment/web", "--min=1", "--max=5")
	r.sync(r.res(deployment("replicas: 1,", "image: web:3")), api.Update)
	r.equal("replicas before the autoscaler's first write", r.field(web, "spec.replicas"), "3")

	// Zero switches that autoscaler off, so it is drift. KEDA's goes there itself.
	web = r.applied[web.ID]
	fingerprint = r.caughtUp(web).Fingerprint
	r.scale("anyone", "0")
	r.equal("zero keeps the fingerprint", r.caughtUp(web).Fingerprint == fingerprint, false)
	r.equal("changes", changed(r.plan(web)), []string{"spec.replicas: 0 > 1"})
	r.kubectl("label", "hpa/web", "scaledobject.keda.sh/name=web")
	r.settled(web)
}

func TestDroppingReplicasFromGitDoesNotScaleDown(t *testing.T) {
	for name, first := range map[string]func(*rig, string) api.Action{
		"managed": func(r *rig, text string) api.Action {
			r.sync(r.res(text), api.Create)
			return api.Update
		},
		"adopted": func(r *rig, text string) api.Action { r.pipe(text, "apply", "-f-"); return api.Adopt },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			web := r.res(deployment("", "image: web:1"))
			step := r.sync(web, first(r, deployment("replicas: 3,", "image: web:1")))
			r.equal("plan mentions replicas", strings.Contains(strings.Join(changed(step), ""), "replicas"), false)
			r.equal("replicas", r.field(web, "spec.replicas"), "3")
		})
	}
}

func TestAnInjectedCABundleCausesNoFight(t *testing.T) {
	r := newRig(t)
	hook := func(timeout string) *resource.Resource {
		return r.res(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: ` + timeout + `,
    clientConfig: {caBundle: Cg==, service: {name: a, namespace: $NS}}}]}`)
	}
	r.sync(hook("1"), api.Create)
	r.kubectl("patch", "validatingwebhookconfiguration", r.ns, "-p", `{"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"Y2VydA=="}}]}`)
	r.settled(hook("1"))
	r.sync(hook("2"), api.Update)
	r.equal("caBundle", r.field(hook("2"), "webhooks[0].clientConfig.caBundle"), `"Y2VydA=="`)
}

func TestAKeyThatLeavesStringDataLeavesTheSecret(t *testing.T) {
	r := newRig(t)
	r.sync(r.res("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: one, b: two}}"), api.Create)
	secret := r.res("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: one}}")
	r.equal("changes", r.sync(secret, api.Update).Changes, []api.Change{{Path: "data.b", Sensitive: true}})
	r.equal("data", r.field(secret, "data"), `{"a":"b25l"}`)
}

func TestIgnoredFieldsKeepTheirLiveValues(t *testing.T) {
	r := newRig(t)
	secret := func(data string) *resource.Resource {
		return r.res("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {"+data+"}}",
			func(t *resource.Traits) { t.Ignore = []string{"stringData.password", "data.token"} })
	}
	r.sync(secret("password: one"), api.Create)
	r.settled(secret("password: two"))
	r.kubectl("patch", "secret/s", "-p", `{"data":{"password":"bmV3"}}`)
	r.settled(secret("password: two"))
	r.sync(secret("password: two, token: one, user: one"), api.Update)
	r.equal("data", r.field(secret(""), "data"), `{"password":"bmV3","token":"b25l","user":"b25l"}`)

	retyped := r.res("{apiVersion: v1, kind: Secret, metadata: {name: s}, type: example.com/other, stringData: {password: three}}",
		replaceable, func(t *resource.Traits) { t.Ignore = []string{"data.password"} })
	r.sync(retyped, api.Replace)
	r.equal("data after a replacement", r.field(retyped, "data"), `{"password":"bmV3"}`)
}

func TestAnAggregatedRoleCausesNoFight(t *testing.T) {
	r := newRig(t)
	role := r.res(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`)
	fingerprint := r.apply(r.plan(role)).Fingerprint
	sandbox.Eventually(t, func(context.Context) error {
		if r.field(role, "rules[0]") == "" {
			return errors.New("no rules yet")
		}
		return nil
	})
	r.settled(role)
	r.equal("fingerprint", r.caughtUp(role).Fingerprint, fingerprint)
}

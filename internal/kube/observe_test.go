package kube_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func isWatch(q sandbox.Request) bool { return q.Verb == "watch" }

func TestObservingCostsNoRequestPerObject(t *testing.T) {
	r := newRig(t)
	var all []*resource.Resource
	for i := range 20 {
		all = append(all, r.res(configMap(fmt.Sprint("c", i), "a: b")))
	}
	verbs := func() (list []string) {
		for _, q := range r.proxy.Matching(func(q sandbox.Request) bool { return q.Resource == "configmaps" }) {
			list = append(list, q.Verb)
		}
		return list
	}
	absent := r.fleet.Observe(t.Context(), all, resource.ObserveOptions{Track: true})
	r.equal("requests for absent objects", verbs(), []string{"list", "watch", "list"})
	var replies []string
	for i, want := range all {
		step, err := r.fleet.Diff(t.Context(), resource.Intent{Want: want, Have: absent[i], SkipCheck: true})
		r.ok(err)
		replies = append(replies, r.apply(step).Fingerprint)
	}
	for i, seen := range r.fleet.Observe(t.Context(), all, resource.ObserveOptions{Track: true}) {
		r.equal("fingerprint", seen.Fingerprint, replies[i])
	}
	r.equal("requests to create and observe", verbs()[3:], slices.Repeat([]string{"patch"}, len(all)))
	r.fleet.Recheck(t.Context())
	for i, seen := range r.fleet.Observe(t.Context(), all, resource.ObserveOptions{Track: true}) {
		r.equal("fingerprint from a list", seen.Fingerprint, replies[i])
	}
	r.equal("requests to recheck", verbs()[3+len(all):], []string{"list", "watch"})
}

func TestWatchesOutliveFaults(t *testing.T) {
	r := newRig(t)
	noticed := r.notices()
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	for i, fault := range []func(){
		func() { r.proxy.CloseWatches() },
		func() { r.proxy.ExpireWatches() },
		func() { r.proxy.Refuse(); r.ok(r.proxy.Resume()) },
	} {
		fault()
		r.kubectl("patch", "configmap/c", "-p", fmt.Sprintf(`{"data":{"a":"edit%d"}}`, i))
		noticed(want)
		r.equal("data", r.at(r.caughtUp(want).Live, "data.a"), fmt.Sprintf(`"edit%d"`, i))
	}
	r.kubectl("delete", "configmap/c")
	r.equal("exists", r.caughtUp(want).Exists, false)
}

func TestWithoutAWatchAnswersAreStillCurrent(t *testing.T) {
	r := newRig(t)
	noticed := r.notices()
	r.proxy.Inject(isWatch, sandbox.Answer(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))))
	web := r.res(deployment("", "image: web:1"))
	r.sync(web, api.Create)
	r.healthy(web)
	r.kubectl("set", "image", "deployment/web", "web=web:2")
	r.equal("image", r.at(r.observe(web).Live, webContainer+".image"), `"web:2"`)
	r.fleet.Recheck(t.Context())
	noticed(web)
}

func TestAnAPIThatIsDownIsUnreadableNotAbsent(t *testing.T) {
	r := rigOn(t, shared.Cluster(t))
	service := r.res(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$NS.example.com},
  spec: {group: $NS.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {name: absent, namespace: $NS}}}`)
	r.equal("an unknown kind", r.observe(r.res(widget("v1", ""))), resource.Observed{})
	r.apply(r.plan(service))
	defer r.kubectl("delete", "apiservice", service.ID.Name)
	r.eventually(func() error {
		if seen := r.observe(r.res(widget("v1", ""))); !resource.IsTransient(seen.Err) {
			return fmt.Errorf("observed %+v", seen)
		}
		return nil
	})
	r.sync(r.res(configMap("c", "a: b")), api.Create)
}

func TestAClusterDescribesItself(t *testing.T) {
	r := newRig(t)
	version, apis, err := r.cluster.Capabilities(t.Context())
	r.ok(err)
	info, err := r.box.Client().Discovery().ServerVersion()
	r.ok(err)
	r.equal("version", version, info.GitVersion)
	for _, api := range []string{"v1", "v1/Secret", "apps/v1", "apps/v1/Deployment"} {
		r.equal(api, slices.Contains(apis, api), true)
	}
	for kind, want := range map[string][]bool{"Secret": {true, true}, "Node": {false, true}, "Nothing": {false, false}} {
		namespaced, known, err := r.cluster.Namespaced(t.Context(), "", kind)
		r.ok(err)
		r.equal(kind, []bool{namespaced, known}, want)
	}
	list, err := r.cluster.Lookup(t.Context(), "", "v1", "ServiceAccount", r.ns, "")
	r.ok(err)
	r.equal("list", r.at(list, "items[0].metadata.name"), `"default"`)
	r.equal("an absent object", r.lookup(r.res(configMap("c", ""))) == nil, true)
}

func TestAWatchOutlivesARestartOfTheServer(t *testing.T) {
	r := rigOn(t, bare.Cluster(t))
	noticed := r.notices()
	want := r.res(configMap("c", "a: git"))
	r.sync(want, api.Create)
	r.fleet.Recheck(t.Context())
	r.ok(r.box.RestartAPIServer(t.Context()))
	r.kubectl("patch", "configmap/c", "-p", `{"data":{"a":"edit"}}`)
	noticed(want)
	r.equal("changes", changed(r.sync(want, api.Update)), []string{`data.a: "edit" > "git"`})
}

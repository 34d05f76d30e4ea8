package render_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox/chartserver"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func push(t *testing.T, repo *gitserver.Repo, f files) string {
	t.Helper()
	repo.WriteAll(f)
	return repo.MustPush(t, "change")
}

func TestAnotherRepositoryIsFollowedIfItIsAllowed(t *testing.T) {
	server := gitserver.New(t, gitserver.Options{})
	repo := server.MustCreate(t, "lib")
	first := push(t, repo, files{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("one"), "bad/kustomization.yaml": "resources: [../../x]"})
	p := newPool(t, render.Options{AllowSources: []string{repo.URL}, RemoteInterval: time.Nanosecond})
	req := render.Request{Repo: repo.URL, Ref: "main", Path: "base"}
	overlay := files{"kustomization.yaml": "namePrefix: p-\nresources: ['" + repo.URL + "//base?ref=" + first + "']"}

	_ = mustFail(t, shared, nil, req, "--allow-source")
	_ = mustFail(t, p, overlay, render.Request{Untrusted: true}, "fetches nothing for a pull request")
	_ = mustFail(t, p, overlay, render.Request{Confine: "."}, "tenant")
	equal(t, 0, server.Counters().Requests)
	server.SetDown(true)
	equal(t, true, resource.IsTransient(mustFail(t, p, nil, req)))
	server.SetDown(false)

	moving, pinned := mustRender(t, p, nil, req), mustRender(t, p, overlay, render.Request{})
	equal(t, []render.Remote{{URL: repo.URL, Ref: "main", Resolved: first}}, moving.Remotes)
	equal(t, []string{"p-one " + repo.URL + "//base/a.yaml:1"}, listed(pinned))
	equal(t, pinned.Objects, mustRender(t, p, overlay, render.Request{Untrusted: true}).Objects)
	_ = mustFail(t, p, nil, render.Request{Repo: repo.URL, Path: "bad"}, "leads out of the repository")
	equal(t, false, resource.IsTransient(mustFail(t, p, nil, render.Request{Repo: repo.URL, Ref: "nope"}, "no such revision")))

	push(t, repo, files{"base/a.yaml": configMap("two")})
	server.SetDown(true)
	equal(t, true, moving.Fresh(t.Context(), tree.Map(nil), req))
	server.SetDown(false)
	equal(t, false, moving.Fresh(t.Context(), tree.Map(nil), req))
	equal(t, true, pinned.Fresh(t.Context(), tree.Map(overlay), render.Request{}))
	equal[any](t, "two", field(mustRender(t, p, nil, req).Objects[0], "metadata", "name"))
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	home, other := gitserver.New(t, gitserver.Options{Token: "canary"}), gitserver.New(t, gitserver.Options{Token: "canary"})
	sibling, stranger := home.MustCreate(t, "sibling"), other.MustCreate(t, "stranger")
	push(t, sibling, files{"a.yaml": configMap("a")})
	push(t, stranger, files{"a.yaml": configMap("a")})
	p := newPool(t, render.Options{AllowSources: []string{"*"}, RepoURL: home.MustCreate(t, "main").URL, RepoAuth: source.Auth{Token: "canary"}})
	mustRender(t, p, nil, render.Request{Repo: sibling.URL})
	_ = mustFail(t, p, nil, render.Request{Repo: stranger.URL}, source.ErrCredential.Error())
	_ = mustFail(t, p, nil, render.Request{Repo: sibling.Bare}, "--allow-source")
}

func TestKustomizeReadsAnAllowedRemoteFile(t *testing.T) {
	server := chartserver.New(t, chartserver.Options{})
	server.SetFile("/v1/a.yaml", []byte(configMap("a")))
	f := files{"kustomization.yaml": "resources: ['" + server.URL + "/v1/a.yaml']"}
	for _, prefix := range []string{server.URL + "/v", server.URL + "0"} {
		_ = mustFail(t, newPool(t, render.Options{AllowSources: []string{prefix}}), f, render.Request{}, "--allow-source")
	}
	p := newPool(t, render.Options{AllowSources: []string{server.URL + "/v1"}})
	_ = mustFail(t, p, files{"kustomization.yaml": "resources: ['" + server.URL + "/v1/%2e%2e/a.yaml']"}, render.Request{}, "--allow-source")
	_ = mustFail(t, p, files{"kustomization.yaml": "transformers: [t.yaml]",
		"t.yaml": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: " + server.URL + "/v1/a.yaml"}, render.Request{}, "a URL is not read here")
	equal(t, 0, server.Requests())
	equal(t, []string{"a " + server.URL + "/v1/a.yaml:1"}, listed(mustRender(t, p, f, render.Request{})))
}

func TestDownloadsThatHangHoldNoWorker(t *testing.T) {
	const count = 8
	asked := make(chan struct{}, count)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	defer server.Close()
	p := newPool(t, render.Options{Workers: 1})
	var renders sync.WaitGroup
	for i := range count {
		renders.Go(func() {
			_, err := p.Render(t.Context(), tree.Map(nil), render.Request{Repo: server.URL, Chart: fmt.Sprint("c", i), Version: "1.0.0"})
			equal(t, true, resource.IsTransient(err))
		})
	}
	for range count {
		<-asked
	}
	mustRender(t, p, files{"a.yaml": configMap("a")}, render.Request{})
	equal(t, 1, p.Children())
	p.Close()
	renders.Wait()
}

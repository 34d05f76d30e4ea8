package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox/chartserver"
)

func TestChartHostThatHangsDelaysNoOtherApp(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	charts := chartserver.New(t, chartserver.Options{})
	charts.AddFiles(t, map[string]string{"Chart.yaml": "{apiVersion: v2, name: slow, version: 1.0.0}", "templates/a.yaml": configMap("slow", "1")})
	answer := make(chan struct{})
	var timeouts atomic.Int64
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			charts.ServeHTTP(w, r)
		case <-r.Context().Done():
			timeouts.Add(1)
		}
	}))
	t.Cleanup(host.Close)
	s.write("web.yaml", declare("App", "web", "source: ./web"))
	s.write("web/all.yaml", configMap("web", "1"))
	s.syncFirst()

	s.write("slow.yaml", declare("App", "slow", fmt.Sprintf("source: {repo: %q, chart: slow, version: 1.0.0}", host.URL)))
	for _, value := range []string{"2", "3"} {
		s.write("web/all.yaml", configMap("web", value))
		commit := s.push("Set " + value)
		s.await(func(status *api.Status) error {
			if status.Revision != commit || status.Units["app/local/web"].State != api.Healthy || s.field("configmap/web", ".data.key") != value {
				return fmt.Errorf("web does not run %s", commit)
			}
			if slow := status.Units["app/local/slow"]; slow.Reason != api.ReasonRendering || status.Settled {
				return fmt.Errorf("slow is %s", slow.State)
			}
			return nil
		})
	}
	if n := timeouts.Load(); n > 0 {
		t.Errorf("the commits were applied only after %d requests for the chart had timed out", n)
	}
	close(answer)
	s.reaches("app/local/slow", api.Healthy)
	s.has("configmap/slow", ".data.key", "1")
}

func TestBrokenManifestRendersTheSameAfterARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const workload = `workloads: [{name: api, image: "api:1", expose: public}]`
	server := declare("App", "server", "environments: [dev]", workload)
	s.write("server.yaml", server)
	s.write("all.yaml", declare("Environment", "dev", "namespace: $NS")+declare("App", "client", "environments: [dev]", "uses: [server]", workload))
	agent := s.syncFirst()
	before := s.podTemplates()

	s.write("server.yaml", strings.Replace(server, "expose", "epxose", 1))
	s.endsAs("Make a typo", "app/dev/server", api.Invalid)
	agent.Stop()
	s.start()
	s.write("README.md", "A commit that only the new process sees.")
	s.endsAs("Add a README", "app/dev/client", api.Healthy)
	if diff := cmp.Diff(before, s.podTemplates()); diff != "" {
		t.Errorf("pod templates (-before +after):\n%s", diff)
	}
}

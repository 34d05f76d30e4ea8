package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// reportsError waits until the status has an error, outside any unit, that contains text.
func (s *scene) reportsError(text string) *api.Status {
	s.Helper()
	return s.await(func(status *api.Status) error {
		if !strings.Contains(strings.Join(status.Errors, "\n"), text) {
			return fmt.Errorf("no error says %q", text)
		}
		return nil
	})
}

// published waits until the status branch says that the agent is healthy at a commit.
func (s *scene) published(commit string) {
	s.Helper()
	sandbox.Eventually(s.T, func(context.Context) error {
		text, err := s.repo.Show("windlass/status", s.name+"/status.json")
		var status api.Status
		if err != nil || json.Unmarshal([]byte(text), &status) != nil || status.Revision != commit || status.State != api.Healthy {
			return errors.Join(err, fmt.Errorf("the status branch has %s", text))
		}
		return nil
	})
}

func TestAForcePushIsFollowedAndAMissingBranchDeletesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "1"))
	s.launch("--branch", "main", "--approval", "never")
	first := must(s.repo.Head("main"))(t)
	s.write("all.yaml", configMap("settings", "2")+configMap("dropped", "2"))
	s.sync("Second")

	s.write("all.yaml", configMap("settings", "3"))
	s.unitsAre(s.settled(must(s.repo.ForcePush(first, "Rewrite"))(t)).Units, api.Healthy, "root")
	s.deletedOnly("dropped")

	s.repo.MustGit(t, "--git-dir", s.repo.Bare, "update-ref", "-d", "refs/heads/main")
	s.reportsError("main")
	s.setKey("settings", "hand")
	s.drifted("app/local/root", "ConfigMap $NS/settings", "data.key", api.Healed)
	s.holds("configmap/settings", ".data.key", "3")

	s.sync("Bring the branch back")
	s.deletedOnly("dropped")
}

func TestARefusedStatusPushIsReportedAndTwoAgentsCatchUp(t *testing.T) {
	t.Parallel()
	first, second := newScene(t), newScene(t)
	second.repo, second.url = first.repo, first.url
	if err := first.git.SetRefusePush(true); err != nil {
		t.Fatal(err)
	}
	first.write("all.yaml", configMap("settings", "1"))
	first.push("First")
	for _, s := range []*scene{first, second} {
		s.start()
		s.reportsError("refused")
	}
	first.write("all.yaml", configMap("settings", "2"))
	commit := first.push("Second")
	for _, s := range []*scene{first, second} {
		s.unitsAre(s.settled(commit).Units, api.Healthy, "root")
		s.holds("configmap/settings", ".data.key", "2")
	}

	first.repo.MustGit(t, "--git-dir", first.repo.Bare, "config", "receive.denyNonFastForwards", "true")
	if err := first.git.SetRefusePush(false); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*scene{first, second} {
		s.published(commit)
		s.await(func(status *api.Status) error {
			if len(status.Errors) > 0 {
				return errors.New("the refusal is still reported")
			}
			return nil
		})
	}
}

func TestARollbackReplacesAStatefulSetsStuckPod(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", workloadOf("StatefulSet", "db", "db:1", "replicas: 2"))
	s.launch()
	untouched := s.uid("pod/db-0")
	s.write("all.yaml", workloadOf("StatefulSet", "db", "Not An Image", "replicas: 2"))
	s.unitsAre(s.settled(s.push("Break it")).Units, api.RolledBack, "root")
	s.holds("pod/db-1", `.spec.containers[0].image} {.status.conditions[?(@.type=="Ready")].status`, "db:1 True")
	s.holds("pod/db-0", ".metadata.uid", untouched)
	s.deletedOnly("db-1")
}

// guardServer is the webhook behind the Service "guard". It works at the path
// /admit, as long as the Deployment "guard" has the image guard:1.
func (s *scene) guardServer() (caBundle string) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("guard."+s.ns+".svc", nil, nil)
	if err != nil {
		s.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		guard, err := s.cluster.Client().AppsV1().Deployments(s.ns).Get(r.Context(), "guard", metav1.GetOptions{})
		if err != nil || guard.Spec.Template.Spec.Containers[0].Image != "guard:1" || r.URL.Path != "/admit" || json.NewDecoder(r.Body).Decode(&review) != nil {
			http.Error(w, "broken", http.StatusInternalServerError)
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Warnings: []string{"guarded"}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // the API server reports a lost answer
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(certPEM, keyPEM))(s.T)}}
	server.StartTLS()
	s.Cleanup(server.Close)
	s.Cleanup(s.cluster.Route(s.field("service/guard", ".spec.clusterIP")+":443", server.Listener.Addr().(*net.TCPAddr).Port))
	return base64.StdEncoding.EncodeToString(certPEM)
}

func TestACommitThatBreaksItsOwnWebhookIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]struct{ image, path string }{
		"its server":        {"guard:2", "/admit"},
		"its configuration": {"guard:1", "/elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			guard := strings.Replace(service("guard"), "port: 80", "port: 443", 1)
			s.byHand(guard, "create")
			caBundle := s.guardServer()
			// One guarded object is written before the webhook breaks, and one after.
			release := func(image, path, value string) {
				s.write("web/all.yaml", guard+configMap("early", value)+annotated(deployment("guard", image), "windlass.dev/depends-on: ConfigMap/early")+
					annotated(configMap("late", value), "windlass.dev/depends-on: ValidatingWebhookConfiguration/$NS")+`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
  - name: guard.example.com
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
    clientConfig: {service: {namespace: $NS, name: guard, path: `+path+`}, caBundle: `+caBundle+"}\n")
			}
			probe := func(want string) {
				sandbox.Eventually(t, func(ctx context.Context) error {
					_, err := s.cluster.Kubectl(ctx, "-n", s.ns, "create", "configmap", "probe", "--dry-run=server", "--warnings-as-errors")
					if err == nil || !strings.Contains(err.Error(), want) {
						return fmt.Errorf("the API server does not say %q: %w", want, err)
					}
					return nil
				})
			}
			s.write("apps.yaml", app("web"))
			release("guard:1", "/admit", "1")
			s.launch()
			probe("guarded")

			// A new configuration takes a moment to reach admission, and a write must not slip through meanwhile.
			refusing := make(chan struct{})
			s.proxy.Inject(func(r sandbox.Request) bool { return r.Name == "late" && r.IsWrite() }, sandbox.Before(func() {
				select {
				case <-refusing:
				case <-t.Context().Done():
				}
			}))
			s.write("apps.yaml", app("web", "timeout: 15s"))
			release(broken.image, broken.path, "2")
			commit := s.push("Break the webhook")
			probe("failed calling webhook")
			close(refusing)

			units := s.settled(commit).Units
			s.unitsAre(units, api.RolledBack, "web")
			s.says(units["app/local/web"].Message, "ConfigMap $NS/late", "guard.example.com")
			s.holds("configmap/early", ".data.key", "1")
			s.holds("configmap/late", ".data.key", "1")
			probe("guarded")
		})
	}
}

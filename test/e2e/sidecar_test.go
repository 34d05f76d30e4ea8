package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// injectSidecar is a mutating webhook that adds a container to each Deployment that lacks it.
func injectSidecar(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if !strings.Contains(string(review.Request.Object.Raw), "proxy:1") {
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
		answer.Patch = []byte(`[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar","image":"proxy:1"}}]`)
	}
	review.Request, review.Response = nil, answer
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // the API server reports a lost answer
}

func TestASidecarAddedDuringTheAgentsOwnWriteIsNoDrift(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	server := httptest.NewTLSServer(http.HandlerFunc(injectSidecar))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.byHand(s.expand(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
  - name: sidecar.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]
    clientConfig: {url: "`+server.URL+`", caBundle: `+base64.StdEncoding.EncodeToString(ca)+"}\n"), "create")
	sandbox.Eventually(t, func(ctx context.Context) error {
		out, err := s.cluster.Kubectl(ctx, "-n", s.ns, "create", "deployment", "probe", "--image=probe:1", "--dry-run=server", "-o", "yaml")
		if err == nil && !strings.Contains(out, "proxy:1") {
			return errors.New("the webhook is not called yet")
		}
		return err
	})

	s.withCanary()
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", deployment("web", "web:1"))
	s.launch()
	s.write("web/all.yaml", deployment("web", "web:2"))
	s.sync("Change the image")
	s.holds("deployment/web", ".spec.template.spec.containers[*].image", "web:2 proxy:1")

	s.proxy.Reset()
	if web := s.caughtUp("deployment/canary").Units["app/local/web"]; web.State != api.Healthy || len(web.Drift) > 0 {
		t.Errorf("web is %s with drift %v", web.State, web.Drift)
	}
	s.wroteOnly()
	if plan := s.plan(); len(plan.Units) > 0 {
		t.Errorf("the plan is not empty: %+v", plan)
	}
}

package fields_test

import (
	"testing"

	"github.com/windlass-cd/windlass/internal/kube/fields"
)

// The state stores fingerprints. If one changed, an upgrade would plan every object again.
func TestFingerprintsAreStable(t *testing.T) {
	const (
		ours = `{manager: windlass, operation: Apply, apiVersion: v1, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"a"': {}}}, "f:spec": {"f:replicas": {},
  "f:ports": {'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}}}, "f:env": {'k:{"name":"a\u003cb"}': {".": {}, "f:value": {}}}}}}`
		kubectl = `{manager: kubectl-edit, operation: Update, apiVersion: v1, fieldsV1: {"f:spec": {"f:clusterIP": {}, "f:extra": {".": {}, "f:caBundle": {}, "f:a": {}}}}}`
		scale   = `{manager: someone, operation: Update, subresource: scale, apiVersion: v1, fieldsV1: {"f:spec": {"f:replicas": {}}}}`
	)
	for name, c := range map[string]struct{ version, entries, want string }{
		"no owner":        {"v1", "", "78529e9bb6ba0f10d97f18bc129cf491"},
		"applied":         {"v1", ours, "08d322b471c69598ac32ffd8ce8c72a0"},
		"another version": {"v2", ours, "283117bf5cb9c86cb65253c0fb55e3fb"},
		"edited":          {"v1", ours + "," + kubectl, "16dc615a0c0a23cb5e0416106d8464c4"},
		"scaled":          {"v1", scale + "," + kubectl, "78529e9bb6ba0f10d97f18bc129cf491"},
	} {
		doc := decode(t, "apiVersion: "+c.version+"\nmetadata: {finalizers: [b, a], managedFields: ["+c.entries+`]}
spec: {replicas: 0, clusterIP: x, extra: {caBundle: c, a: 1.5}, ports: [{port: 81}, {port: 80}], env: [{name: a<b, value: "1"}]}`)
		if got := fields.Fingerprint(doc, fields.OwnersOf(doc)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

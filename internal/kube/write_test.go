package kube_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestADryRunAnsweredWithNoObjectPlansNothing(t *testing.T) {
	r := newRig(t)
	r.sync(r.res(configMap("a", "x: one")), api.Create)
	for _, reply := range []string{"<html>", `{"kind":`, "null", `["a"]`, " { } "} {
		remove := r.proxy.Inject(func(req sandbox.Request) bool { return req.DryRun }, func(req *http.Request, _ sandbox.Send) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(reply)), Request: req}, nil
		})
		step, err := r.try(r.res(configMap("a", "x: two")))
		remove()
		if !resource.IsTransient(err) || !strings.Contains(err.Error(), "not an object") {
			t.Errorf("the reply %q gave the changes %q and the error %v, want a transient error", reply, changed(step), err)
		}
	}
}

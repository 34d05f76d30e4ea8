package fetch

import (
	"errors"
	"net/http"
	"testing"
)

// witness stands in for the network.
type witness struct{ sent, loggedIn bool }

func (w *witness) RoundTrip(r *http.Request) (*http.Response, error) {
	w.sent, w.loggedIn = true, r.Header.Get("Authorization") != ""
	return nil, errors.ErrUnsupported
}

func TestEachRequestIsHeldToTheRulesOnPlainHTTPAndCredentials(t *testing.T) {
	for _, c := range []struct {
		url   string
		allow bool
		want  witness
	}{
		{"https://charts.test/a.tgz", false, witness{true, true}},
		{"https://charts.test:8443/a.tgz", false, witness{true, false}},
		{"https://cdn.test/a.tgz", false, witness{true, false}},
		{"http://charts.test/a.tgz", false, witness{}},
		{"http://charts.test/a.tgz", true, witness{true, false}},
		{"http://[::1]/a.tgz", false, witness{true, false}},
	} {
		request, err := http.NewRequest(http.MethodGet, c.url, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got witness
		repo := repository{URL: "https://charts.test", Username: "u", Password: "p"}
		_, _ = transport{Options{AllowPlainHTTP: c.allow}, repo, &got}.RoundTrip(request) //nolint:bodyclose // There is no response.
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.url, got, c.want)
		}
	}
}

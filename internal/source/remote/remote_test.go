package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func TestAddressForms(t *testing.T) {
	for raw, want := range map[string]string{
		"https://me:pw@example.com:8443/a%20b/r.git/": "https example.com:8443 /a%20b/r.git",
		"git@example.com:org/r.git\n":                 "ssh example.com org/r.git",
		"git@[::1]:r":                                 "ssh [::1] r",
		"ssh://git@example.com:2222/~me/r":            "ssh example.com:2222 ~me/r",
		"file:///srv/a%20b":                           "file  /srv/a b",
		"/srv/a:b":                                    "file  /srv/a:b",
		"git://example.com/r":                         "",
		"me:pw@example.com/r":                         "",
		"https:///r":                                  "",
		"file://srv/r":                                "",
		"":                                            "",
	} {
		a, err := ParseAddress(raw)
		if got := strings.TrimSpace(a.Scheme + " " + a.Host + " " + a.Path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", raw, got, err, want)
		}
	}
}

func TestProxyComesFromTheEnvironment(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example.com:3128")
	t.Setenv("NO_PROXY", "inside.example.com")
	pool, err := new(Remote).connections()
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]bool{"outside.example.com": true, "inside.example.com": false} {
		if proxy, err := pool.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: host}}); err != nil || (proxy != nil) != want {
			t.Errorf("%s: got %v, %v", host, proxy, err)
		}
	}
}

func packets(lines ...string) []byte {
	var b []byte
	for _, line := range lines {
		if line == "" {
			b = append(b, "0000"...)
		} else {
			b = fmt.Appendf(b, "%04x%s\n", len(line)+5, line)
		}
	}
	return b
}

var (
	commit   = strings.Repeat("a", 40)
	version0 = packets("# service=git-upload-pack", "", commit+" HEAD\x00multi_ack side-band-64k symref=HEAD:refs/heads/main", commit+" refs/heads/main", "")
	version2 = packets("# service=git-upload-pack", "", "version 2", "ls-refs", "")
	lsRefs   = packets(commit+" HEAD symref-target:refs/heads/main", "")
)

func serve(t testing.TB, handler http.HandlerFunc) *Remote {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, err := ParseAddress(server.URL + "/r.git")
	if err != nil {
		t.Fatal(err)
	}
	r, err := New(address, Auth{}, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// answering serves one body for each GET and another for each POST.
func answering(t testing.TB, get, post []byte) *Remote {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(map[string][]byte{http.MethodGet: get, http.MethodPost: post}[r.Method])
	})
}

func TestPartOfAListingIsAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		whole  []byte
		server func(part []byte) *Remote
	}{
		"version 0": {version0, func(part []byte) *Remote { return answering(t, part, nil) }},
		"version 2": {lsRefs, func(part []byte) *Remote { return answering(t, version2, part) }},
	} {
		if refs, err := c.server(c.whole).List(t.Context(), "HEAD"); err != nil || len(refs.IDs) != 2 || refs.Default != "refs/heads/main" {
			t.Fatalf("%s: got %v, %v", name, refs, err)
		}
		for n := range c.whole {
			if _, err := c.server(c.whole[:n]).List(t.Context(), "HEAD"); err == nil {
				t.Errorf("%s: the first %d bytes were accepted", name, n)
			}
		}
		if _, err := c.server(c.whole[:len(c.whole)-4]).List(t.Context(), "HEAD"); !errors.Is(err, ErrUnreachable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRefusedLsRefsFallsBackToVersion0(t *testing.T) {
	r := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			http.Error(w, "unknown command", http.StatusBadRequest)
		case r.Header.Get("Git-Protocol") != "":
			_, _ = w.Write(version2)
		default:
			_, _ = w.Write(version0)
		}
	})
	if refs, err := r.List(t.Context(), "HEAD"); err != nil || refs.Default != "refs/heads/main" {
		t.Errorf("got %v, %v", refs, err)
	}
}

func fetch(t *testing.T, r *Remote) error {
	return r.Download(t.Context(), func(d *Download) error {
		return d.Fetch([]plumbing.Hash{plumbing.NewHash(commit)}, nil, io.Discard)
	})
}

func TestAnswersThatCannotBeUsedAreExplained(t *testing.T) {
	long := strings.Repeat("a", 64)
	for _, c := range []struct {
		get, post []byte
		want      string
	}{
		{packets(long+" HEAD\x00object-format=sha256", ""), nil, "sha256 format"},
		{packets(commit+" HEAD\x00", "shallow "+commit, ""), nil, "shallow clone"},
		{packets("ERR access denied to you"), nil, "access denied: access denied to you"},
		{version0, packets("ERR not our ref"), "the server says: not our ref"},
		{version0, packets("NAK", "\x03out of memory"), "the server says: out of memory"},
		{version0, packets("NAK", "\x01PACK"), "it hung up"},
	} {
		if err := fetch(t, answering(t, c.get, c.post)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzServerAnswers(f *testing.F) {
	f.Add(version0)
	f.Add(lsRefs)
	f.Add([]byte("0008NAK\n0009\x01PACK0000"))
	f.Add([]byte("000aERR no"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, r := range []*Remote{answering(t, data, nil), answering(t, version2, data)} {
			if refs, err := r.List(t.Context(), "HEAD"); err != nil && len(refs.IDs) > 0 {
				t.Error("refs came with an error")
			}
		}
		if fetch(t, answering(t, version0, data)) == nil && !bytes.Contains(data, []byte("0000")) {
			t.Error("a pack with no end was accepted")
		}
	})
}

func FuzzPasswordIsNeverShown(f *testing.F) {
	f.Add("", "")
	f.Add("1/", "@#")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "canary"
		if strings.Contains(before+after, secret) {
			return
		}
		a, err := ParseAddress("https://me:" + before + secret + after + "@example.com/r")
		if strings.Contains(a.String(), secret) || err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("shown in %q or %v", a, err)
		}
	})
}

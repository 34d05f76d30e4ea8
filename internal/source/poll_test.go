package source

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func TestPollsAskOnlyForTheRefsThatTheyNeed(t *testing.T) {
	for _, version0 := range []bool{false, true} {
		s, work := serve(t, gitserver.Options{SSH: true, Version0: version0})
		commit := work.MustGit(t, "rev-parse", "HEAD")
		work.MustGit(t, "tag", "-am", "Release", "v1")
		work.MustGit(t, "push", "-q", "origin", "v1", "HEAD:refs/heads/status")
		var others strings.Builder
		for i := range 500 {
			fmt.Fprintf(&others, "%s refs/heads/topic-%d\n%[1]s refs/pull/%[2]d/head\n", commit, i)
		}
		check(t, os.WriteFile(filepath.Join(work.Bare, "packed-refs"), []byte(others.String()), 0o600))
		for _, options := range []Options{{URL: work.URL}, {URL: work.URL, Branch: "main"}, {URL: s.SSHURL("repo")}} {
			options.Auth = Auth{SSHKeyFile: s.KeyFile, KnownHostsFile: s.KnownHostsFile}
			r := follow(t, options)
			pull(t, r)
			_, err := r.FetchRevision(t.Context(), "v1")
			check(t, err)

			before := s.Counters()
			head, _ := pull(t, r)
			tagged, err := r.FetchRevision(t.Context(), "v1")
			check(t, err)
			_, status, err := r.ReadBranch(t.Context(), "status")
			check(t, err)
			equal(t, []string{head, tagged, status}, []string{commit, commit, commit})
			equal(t, s.Counters().Requests-before.Requests, 3)
			if sent := s.Counters().BytesSent - before.BytesSent; sent > 2000 != version0 {
				t.Errorf("%s, version 0 %v: three polls took %d bytes", options.URL, version0, sent)
			}
		}
	}
}

func TestPollFollowsARepositoryThatMovesLater(t *testing.T) {
	s, work := serve(t, gitserver.Options{})
	var target atomic.Pointer[string]
	target.Store(&work.URL)
	r := follow(t, Options{URL: standIn(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, *target.Load()+"/info/refs?"+r.URL.RawQuery, http.StatusFound)
	})})
	want, _ := pull(t, r)
	check(t, os.Rename(work.Bare, s.Path("renamed")))
	target.Store(new(s.URL("renamed")))
	for range 2 {
		got, _ := pull(t, r)
		equal(t, got, want)
	}
}

func TestRetryAfterIsPassedOn(t *testing.T) {
	for _, c := range []struct {
		status int
		header string
		want   time.Duration
	}{
		{http.StatusTooManyRequests, "120", 2 * time.Minute},
		{http.StatusServiceUnavailable, "7", 7 * time.Second},
		{http.StatusTooManyRequests, "", 0},
		{http.StatusBadGateway, "7", 0},
	} {
		r := follow(t, Options{URL: standIn(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.header)
			w.WriteHeader(c.status)
		})})
		_, polled := r.Head(t.Context())
		_, written := r.WriteBranch(t.Context(), "status", "Report", put("f", "x"))
		for _, err := range []error{polled, written, r.Fetch(t.Context(), strings.Repeat("a", 40))} {
			fails(t, err, ErrUnreachable, fmt.Sprint(c.status))
			equal(t, resource.RetryAfter(err), c.want)
		}
	}
}

package source

import (
	"syscall"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func TestFullDiskLeavesNoPackAndPausesTheDownload(t *testing.T) {
	s, work := serve(t, gitserver.Options{})
	options := Options{URL: work.URL, CacheDir: t.TempDir()}
	r := follow(t, options)
	pull(t, r)
	work.MustGit(t, "switch", "-qc", "small")
	small := work.MustPush(t, "Small")
	work.MustGit(t, "switch", "-q", "main")
	work.Write("video", noise(3<<20))
	large := work.MustPush(t, "Large")

	// A limit on the size of files fails a write as a full disk does.
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 20, Max: limit.Max}))
	makeRoom := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	defer makeRoom()

	files, before := cached(t, options.CacheDir, "*"), s.Counters()
	for range 5 {
		fails(t, r.Fetch(t.Context(), large), nil, "cannot write to the git cache", "--cache-dir")
	}
	equal(t, s.Counters().Fetches-before.Fetches, 1)
	equal(t, cached(t, options.CacheDir, "*"), files)
	check(t, r.Fetch(t.Context(), small))

	makeRoom()
	r.origin.(*cache).unstored[attempt{ref: "refs/heads/main"}].until = time.Now()
	check(t, r.Fetch(t.Context(), large))
}

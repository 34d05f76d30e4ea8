package source

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func clonedAgo(t *testing.T, r *Repo, age time.Duration) *cache {
	c, then := r.origin.(*cache), time.Now().Add(-age)
	check(t, os.Chtimes(filepath.Join(c.dir, clonedFile), then, then))
	return c
}

func TestPruningDropsWhatNoRefReaches(t *testing.T) {
	for name, c := range map[string]struct {
		garbage int
		age     time.Duration
		pruned  bool
	}{
		"doubled":           {5 << 20, 2 * time.Hour, true},
		"doubled but young": {5 << 20, time.Minute, false},
		"small":             {100_000, 2 * time.Hour, false},
		"small but old":     {100_000, 8 * 24 * time.Hour, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, work := serve(t, gitserver.Options{})
			options := Options{URL: work.URL, CacheDir: t.TempDir()}
			r := follow(t, options)
			first, earlier := pull(t, r)
			status, err := r.WriteBranch(t.Context(), "status", "Report", put("f", "x"))
			check(t, err)
			work.Write("mistake", noise(c.garbage))
			dropped := work.MustPush(t, "Mistake")
			pull(t, r)
			work.Remove("mistake")
			_, err = work.ForcePush(first, "Rewritten")
			check(t, err)

			cache := clonedAgo(t, r, c.age)
			_, files := pull(t, r)
			cache.pruning.Wait()
			s.SetDown(true)
			equal(t, r.store.Has(plumbing.NewHash(dropped)), !c.pruned)
			equal(t, r.store.DiskSize() < 10_000, c.pruned)
			equal(t, len(cached(t, options.CacheDir, "*")) == 2, c.pruned)
			check(t, r.Fetch(t.Context(), status.Commit))
			for _, files := range []tree.Tree{earlier, files} {
				equal(t, contents(t, files), map[string]string{"app/a.yaml": "one"})
			}
		})
	}
}

func TestPruningSparesTheCommitsOfADeletedBranch(t *testing.T) {
	_, work := serve(t, gitserver.Options{})
	r := follow(t, Options{URL: work.URL, Branch: "main"})
	_, files := pull(t, r)
	work.MustGit(t, "-C", work.Bare, "update-ref", "-d", "refs/heads/main")
	cache := clonedAgo(t, r, 2*maxPruneAge)
	_, err := r.WriteBranch(t.Context(), "status", "Report", put("f", "x"))
	check(t, err)
	cache.pruning.Wait()
	equal(t, contents(t, files), map[string]string{"app/a.yaml": "one"})
}

func TestSecondRepoSeesWhatTheFirstFetches(t *testing.T) {
	s, work := serve(t, gitserver.Options{})
	options := Options{URL: work.URL, CacheDir: t.TempDir()}
	first, second := follow(t, options), follow(t, options)
	// Enough fetches for packs to be joined under the second one.
	for i := range 12 {
		work.Write("app/a.yaml", noise(i+1))
		work.MustPush(t, "Change")
		commit, _ := pull(t, first)
		before := s.Counters()
		check(t, second.Fetch(t.Context(), commit))
		files, err := second.Tree(commit)
		check(t, err)
		equal(t, contents(t, files), map[string]string{"app/a.yaml": noise(i + 1)})
		equal(t, s.Counters().Requests, before.Requests)
	}
}

package fetch

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

var errDown = resource.Transient(errors.New("down"))

func newFetcher(t *testing.T, o Options) *Fetcher {
	f := New(o)
	t.Cleanup(func() { f.Close() })
	return f
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func answer(text string) func() ([]byte, error) {
	return func() ([]byte, error) { return []byte(text), nil }
}

func TestRequestsOfFiveMinutesOfPolling(t *testing.T) {
	for name, c := range map[string]struct {
		pinned, cached bool
		err            error
		least, most    int
	}{
		"a pinned source is fetched once":             {pinned: true, least: 1, most: 1},
		"a branch is refreshed at the interval":       {least: 5, most: 5},
		"a refusal is repeated at the interval":       {err: errors.New("401"), least: 5, most: 5},
		"an outage backs off up to the interval":      {err: errDown, least: 11, most: 18},
		"an outage with a copy waits the interval":    {cached: true, err: errDown, least: 5, most: 5},
		"Retry-After outranks the backoff":            {err: resource.Throttled(errDown, 2*time.Minute), least: 3, most: 3},
		"Retry-After outranks the interval of a copy": {cached: true, err: resource.Throttled(errDown, 2*time.Minute), least: 3, most: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, requests := newFetcher(t, Options{}), 0
				if c.cached {
					equal(t, nil, f.cache.Write("key", []byte("copy")))
				}
				for range 300 {
					_, err := f.get(t.Context(), "key", c.pinned, Online, func() ([]byte, error) { requests++; return []byte("new"), c.err })
					equal(t, c.err != nil && !c.cached, err != nil)
					time.Sleep(time.Second)
				}
				if requests < c.least || requests > c.most {
					t.Errorf("got %d requests, want %d to %d", requests, c.least, c.most)
				}
			})
		})
	}
}

func TestSourceThatHangsDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, release := newFetcher(t, Options{}), make(chan struct{})
		defer close(release)
		go func() {
			_, _ = f.get(t.Context(), "slow", true, Online, func() ([]byte, error) { <-release; return nil, errDown })
		}()
		synctest.Wait()

		data, err := f.get(t.Context(), "quick", true, Online, answer("quick"))
		equal(t, []any{"quick", nil}, []any{string(data), err})
		_, err = f.get(t.Context(), "slow", true, NoWait, nil)
		equal(t, true, errors.Is(err, ErrNotCached))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = f.get(ctx, "slow", true, Online, nil)
		equal(t, true, errors.Is(err, context.DeadlineExceeded) && resource.IsTransient(err))
	})
}

func TestRetryAfterIsReadFromEveryKindOfHost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	f := newFetcher(t, Options{AllowSources: []string{server.URL}})
	_, _, err := f.File(t.Context(), server.URL+"/a.yaml", Online)
	equal(t, 2*time.Minute, resource.RetryAfter(err))
	for _, repo := range []string{server.URL, strings.Replace(server.URL, "http", "oci", 1)} {
		_, _, err := f.Chart(t.Context(), Chart{Repo: repo, Name: "web", Version: "1.0.0"}, Online)
		equal(t, 2*time.Minute, resource.RetryAfter(err))
	}
}

func TestWhatIsUnusedIsPruned(t *testing.T) {
	server := gitserver.New(t, gitserver.Options{})
	repo := server.MustCreate(t, "lib")
	repo.Write("a.yaml", "")
	repo.MustPush(t, "Add a file")
	f := newFetcher(t, Options{AllowSources: []string{repo.URL}})
	_, _, err := f.Repo(t.Context(), repo.URL, "main", Online)
	equal(t, nil, err)
	used, unused := Chart{Name: "used"}, Chart{Name: "unused"}
	for _, c := range []Chart{used, unused} {
		_, err := f.get(t.Context(), c.key(), true, Online, answer(c.Name))
		equal(t, nil, err)
	}
	counts := func() []int {
		files, _ := os.ReadDir(string(f.cache))
		return []int{len(f.entries), len(files)}
	}
	f.prune(keepInMemory)
	equal(t, []int{4, 4}, counts())

	files, _ := os.ReadDir(string(f.cache))
	for _, file := range files {
		equal(t, nil, os.Chtimes(string(f.cache)+"/"+file.Name(), time.Time{}, time.Now().Add(-keepOnDisk-time.Hour)))
	}
	f.Keep(used)
	f.prune(0)
	equal(t, []int{0, 1}, counts())
	equal(t, []bool{true, false}, []bool{f.Keep(used), f.Keep(unused)})
	_, _, err = f.Repo(t.Context(), repo.URL, "main", Online)
	equal(t, nil, err)
}

func TestOfflineSeesWhatAnotherFetcherAdds(t *testing.T) {
	server := gitserver.New(t, gitserver.Options{})
	repo := server.MustCreate(t, "lib")
	options := Options{CacheDir: t.TempDir(), AllowSources: []string{repo.URL}, Interval: time.Nanosecond}
	agent, reviewer := newFetcher(t, options), newFetcher(t, options)
	for _, text := range []string{"one", "two"} {
		repo.Write("a.yaml", text)
		repo.MustPush(t, "Write "+text)
		_, _, err := agent.Repo(t.Context(), repo.URL, "main", Online)
		equal(t, nil, err)
		before := server.Counters().Requests
		files, _, err := reviewer.Repo(t.Context(), repo.URL, "main", Offline)
		if err != nil {
			t.Fatal(err)
		}
		data, err := files.ReadFile("a.yaml")
		equal(t, []any{text, nil, before}, []any{string(data), err, server.Counters().Requests})
	}
}

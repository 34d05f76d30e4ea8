package review

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
)

// fullCluster has every object that it is asked for.
type fullCluster struct{ desired.Cluster }

func (fullCluster) Scope() string { return "cluster" }

func (fullCluster) Lookup(context.Context, string, string, string, string, string) ([]byte, error) {
	return []byte("{}"), nil
}

func TestReadsThatTheTrackedBranchStopsMakingAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, err := journal.Read(t.Context(), journal.Folder(t.TempDir()))
		check(t, err)
		r := &reach{state: state}
		finds := func(trusted bool, name string) bool {
			r.trusting.Store(trusted)
			body, err := narrowCluster{fullCluster{}, r}.Lookup(t.Context(), "", "v1", "Secret", "shop", name)
			check(t, err)
			return body != nil
		}
		// Each minute a commit reads a new Secret. The loader's cache answers every
		// other read of the Secret that all commits share.
		for minute := range 1000 {
			r.allow(&resource.Desired{})
			own := fmt.Sprint("release-", minute)
			finds(true, own)
			if minute%2 == 0 {
				finds(true, "shared")
			}
			if !finds(false, own) || !finds(false, "shared") {
				t.Fatalf("in minute %d, a pull request cannot read what its base reads", minute)
			}
			time.Sleep(time.Minute)
		}
		if finds(false, "release-0") || finds(false, "never-read") {
			t.Error("a pull request can read what its base does not")
		}
		if kept, most := len(r.asked)+len(r.askedBefore), 2*int(readPeriod/time.Minute+1); kept > most {
			t.Errorf("%d reads are remembered, want at most %d", kept, most)
		}
	})
}

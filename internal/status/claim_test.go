package status

import (
	"errors"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
)

func inCluster(home, selector string) Claim {
	return Claim{Home: home, InCluster: true, Select: selector}
}

func inFolder(home, selector string) Claim { return Claim{Home: home, Select: selector} }

func TestANameBelongsToOneAgent(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Claim
		refused       bool
	}{
		"a replica, or lost or restored state": {first: inCluster("eu", "a=b"), second: inCluster("eu", "a=b")},
		"a new selector":                       {first: inCluster("eu", ""), second: inCluster("eu", "a=b")},
		"a folder made afresh":                 {first: inFolder("one", "a=b"), second: inFolder("two", "a=b")},
		"a folder moved into a cluster":        {first: inFolder("one", "a=b"), second: inCluster("eu", "a=b")},
		"a folder moved and given a share":     {first: inFolder("one", ""), second: inCluster("eu", "a=b")},
		"a folder in place of a lost cluster":  {first: inCluster("eu", ""), second: inFolder("one", "")},
		"two clusters with one selector":       {first: inCluster("eu", "a=b"), second: inCluster("us", "a=b"), refused: true},
		"two clusters with no selector":        {first: inCluster("eu", ""), second: inCluster("us", ""), refused: true},
		"two clusters with two selectors":      {first: inCluster("eu", "a=b"), second: inCluster("us", "a=c"), refused: true},
		"two folders with two selectors":       {first: inFolder("one", "a=b"), second: inFolder("two", "a=c"), refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			_, repo := serve(t)
			push(t, start(t, repo, Options{Agent: "prod", Claim: c.first}), in(api.Healthy))
			second := start(t, repo, Options{Agent: "prod", Claim: c.second})
			second.Publish(in(api.Failed))
			for _, err := range []error{second.CheckName(t.Context()), second.Flush(t.Context())} {
				if c.refused && !errors.Is(err, ErrNameTaken) || !c.refused && err != nil {
					t.Errorf("got %v; want a refusal: %t", err, c.refused)
				}
			}
			if got := history(t, repo); (len(got) == 1) != c.refused {
				t.Errorf("the branch has %q", got)
			}
		})
	}
}

func TestANameIsTakenOverAsTheRefusalSays(t *testing.T) {
	_, repo := serve(t)
	old := start(t, repo, Options{Agent: "prod", Claim: inCluster("old", "")})
	rebuilt := start(t, repo, Options{Agent: "prod", Claim: inCluster("new", "")})
	push(t, old, in(api.Healthy))
	if err := rebuilt.CheckName(t.Context()); err == nil || !strings.Contains(err.Error(), "delete prod/claim.json from the status branch") {
		t.Fatalf("got %v", err)
	}

	repo.MustGit(t, "fetch", repo.Bare, DefaultBranch)
	repo.MustGit(t, "checkout", "-b", DefaultBranch, "FETCH_HEAD")
	repo.Remove("prod/claim.json")
	repo.MustPush(t, "Give the name to the new cluster")
	check(t, rebuilt.CheckName(t.Context()))
	push(t, rebuilt, in(api.Progressing))

	old.Publish(in(api.Failed))
	if err := old.Flush(t.Context()); !errors.Is(err, ErrNameTaken) {
		t.Errorf("the old agent's push gave %v", err)
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/gitea"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// reviewScene is a scene whose repository is on a real Gitea.
type reviewScene struct {
	*scene
	forge *gitea.Repo
	args  []string
	agent *programs.Process
}

func newReviewScene(t *testing.T, server *gitea.Server, files map[string]string) *reviewScene {
	t.Parallel()
	s := &reviewScene{scene: newScene(t), forge: server.Repo(t, files)}
	token, _ := server.Token(t)
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	s.url = s.forge.URL
	s.args = []string{"--forge", "gitea", "--git-token-file", tokenFile, "--forge-interval", "1s", "--interval", "1s", "--status-branch", "", "--lease-duration", "60s"}
	s.agent = s.start(s.args...)
	s.settled(s.forge.Tip("main"))
	return s
}

// checked waits for a commit status, and returns the pull request's one comment.
func (s *reviewScene) checked(number int, commit, stage, verdict string) (id int64, body string) {
	s.Helper()
	sandbox.Eventually(s.T, func(context.Context) error {
		if got := s.forge.Status(commit, "windlass/"+s.name+"/"+stage); got == nil || string(got.State) != verdict {
			return fmt.Errorf("the %s status of %s is %+v, want %s", stage, commit, got, verdict)
		}
		return nil
	})
	comments := s.forge.Comments(number)
	if len(comments) != 1 || comments[0].Poster.UserName != gitea.Bot {
		s.Fatalf("pull request %d has %d comments", number, len(comments))
	}
	return comments[0].ID, comments[0].Body
}

// propose opens a pull request and waits for its plan.
func (s *reviewScene) propose(branch string, files map[string]string) (number int, id int64, comment string) {
	s.Helper()
	head := s.forge.Push(branch, files)
	number = s.forge.Open(branch, "main")
	id, comment = s.checked(number, head, "plan", "success")
	return number, id, comment
}

func (s *reviewScene) says(text string, wants ...string) {
	s.Helper()
	for _, want := range wants {
		if part, absent := strings.CutPrefix(s.expand(want), "!"); strings.Contains(text, part) == absent {
			s.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func reviewClaim(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s}\n"+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", name)
}

func TestPullRequestsOnGitea(t *testing.T) {
	t.Parallel()
	var forge gitea.Shared
	t.Cleanup(forge.Stop)
	server := forge.Server(t)
	const unit = "app/local/shop"

	t.Run("one comment follows the pushes and each kind of merge", func(t *testing.T) {
		hows := []string{"merge", "squash", "rebase"}
		files := map[string]string{"shop.yaml": app("shop"), "shop/web.yaml": deployment("web", "web:0"), "shop/db.yaml": secret("db", "password-0")}
		for _, how := range hows {
			files["shop/"+how+".yaml"] = reviewClaim("uploads-" + how)
		}
		s := newReviewScene(t, server, files)
		for i, how := range hows {
			image := fmt.Sprint("web:", i+1)
			number, id, comment := s.propose(how, map[string]string{"shop/web.yaml": deployment("web", image)})
			s.says(comment, "1 to update in 1 unit.", `-> "`+image+`"`, "restarts 1 pod", "!delete")

			// Main moves on, so that no merge is a fast-forward.
			s.forge.Push("main", map[string]string{"README": how})
			head := s.forge.Push(how, map[string]string{"shop/" + how + ".yaml": "", "shop/db.yaml": secret("db", fmt.Sprint("password-", i+1))})
			edited, comment := s.checked(number, head, "plan", "success")
			s.says(comment, "**delete** `PersistentVolumeClaim $NS/uploads-"+how+"`", "data.key: (sensitive)", "!password-", "Merging approves")
			if i == 0 {
				t.Logf("the comment:\n%s", comment)
			}

			commit := s.forge.Merge(number, how)
			final, comment := s.checked(number, commit, "apply", "success")
			s.settled(commit)
			s.says(comment, "merged as", "Applied: 1 Healthy.", "**delete**")
			if edited != id || final != id {
				t.Errorf("by %s: the comments are %d, %d and %d", how, id, edited, final)
			}
			if got, claim := s.field("deployment/web", imagePath), s.uid("pvc/uploads-"+how); got != image || claim != "" {
				t.Errorf("by %s: the image is %s and the claim %q", how, got, claim)
			}
		}
	})

	t.Run("only a deletion that was planned and merged is approved", func(t *testing.T) {
		s := newReviewScene(t, server, map[string]string{
			"shop.yaml": app("shop"), "shop/config.yaml": configMap("config", "1"),
			"shop/a.yaml": reviewClaim("a"), "shop/b.yaml": reviewClaim("b"), "shop/c.yaml": reviewClaim("c"),
		})
		waits := func(claim string) {
			t.Helper()
			if status := s.settled(s.forge.Tip("main")); status.Units[unit].State != api.AwaitingApproval || s.uid("pvc/"+claim) == "" {
				t.Fatalf("the claim %s was not held:\n%s", claim, s.try("status"))
			}
		}

		t.Log("merged while the agent is down")
		number, _, _ := s.propose("reviewed", map[string]string{"shop/a.yaml": ""})
		s.agent.Stop()
		commit := s.forge.Merge(number, "squash")
		s.agent = s.start(s.args...)
		s.checked(number, commit, "apply", "success")
		s.settled(commit)
		if s.uid("pvc/a") != "" {
			t.Error("the reviewed deletion did not go through")
		}

		t.Log("pushed after the last plan")
		number, _, _ = s.propose("late", map[string]string{"shop/config.yaml": configMap("config", "2")})
		s.agent.Stop()
		s.forge.Push("late", map[string]string{"shop/b.yaml": ""})
		commit = s.forge.Merge(number, "merge")
		s.agent = s.start(s.args...)
		_, comment := s.checked(number, commit, "apply", "pending")
		s.says(comment, "The merge approved nothing")
		waits("b")
		s.windlass("approve", unit, "--yes")
		s.checked(number, commit, "apply", "success")

		t.Log("planned, closed, and pushed straight to main")
		number, _, comment = s.propose("closed", map[string]string{"shop/c.yaml": ""})
		s.says(comment, "**delete** `PersistentVolumeClaim $NS/c`")
		s.forge.Close(number)
		s.forge.Push("main", map[string]string{"shop/c.yaml": ""})
		sandbox.Eventually(t, func(ctx context.Context) error {
			if names, err := state.NewSecrets(s.cluster.Client(), state.Namespace, s.name).List(ctx, "review-"); err != nil || len(names) > 0 {
				return fmt.Errorf("the records %v are left: %w", names, err)
			}
			return nil
		})
		waits("c")
	})

	t.Run("names and values stay text", func(t *testing.T) {
		s := newReviewScene(t, server, map[string]string{"shop.yaml": app("shop"), "shop/config.yaml": configMap("config", "plain")})
		hostile := "```\n</details><img src=x> @" + gitea.Stranger + " #1\n/close\n````\n[link](/elsewhere)"
		head := s.forge.Push("text", map[string]string{
			"shop/config.yaml": configMap("config", hostile),
			"shop/role.yaml": fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: %q, annotations: {a: %q}}\n",
				"`<img src=x>` @"+gitea.Stranger, hostile),
			"other.yaml":                           app("other"),
			"other/`<img src=x> @stranger #1.yaml": "kind: [\n",
		})
		_, comment := s.checked(s.forge.Open("text", "main"), head, "plan", "failure")
		s.says(comment, "create Role", "/close", "!\n/close")
		html := s.forge.HTML(comment)
		s.says(html, "&lt;img", "@"+gitea.Stranger, "!<img", "!<a ")
		if opened, closed := strings.Count(html, "<details"), strings.Count(html, "</details>"); opened != 1 || closed != 1 {
			t.Errorf("%d folds open and %d close:\n%s", opened, closed, html)
		}
		// The same text does act where it is not escaped.
		s.says(s.forge.HTML("@"+gitea.Stranger+" <img src=x>"), "<img", "<a ")
	})
}

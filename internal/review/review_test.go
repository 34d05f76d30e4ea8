package review

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/forge"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source"
	"github.com/windlass-cd/windlass/test/sandbox/forgestandin"
)

const web = "app/local/web"

func TestAHundredUnchangedPullRequestsCostNothing(t *testing.T) {
	s := newScene(t)
	s.start(files{"web.yaml": app("web"), "web/all.yaml": configMap("a", "k: one")})
	first := s.open(files{"web/all.yaml": configMap("a", "k: two") + configMap("b", "k: new")})
	for range 99 {
		s.forge.Open(forgestandin.Pull{Base: "main", Head: s.heads[first]})
	}
	s.poll()
	expect(t, s.comment(100), `"one" -> "two"`)

	before, work := s.forge.Usage(), s.work.Load()
	s.proxy.Reset()
	for range 10 {
		s.poll()
	}
	// Each poll confirms the full page, and that none follows it.
	before.Requests += 20
	if diff := cmp.Diff(before, s.forge.Usage()); diff != "" {
		t.Errorf("at the forge: %s", diff)
	}
	if requests := s.proxy.Requests(); s.work.Load() != work || len(requests) > 0 {
		t.Errorf("idle polls planned %d times and sent %v", s.work.Load()-work, requests)
	}

	s.pushMain(files{"README.md": "news"})
	s.restart()
	s.poll()
	if writes := s.forge.Usage().Writes; s.work.Load() == work || writes != before.Writes {
		t.Errorf("the same plans on a new base, after a restart, cost %d writes", writes-before.Writes)
	}
}

func TestKeepsDriftAndPendingChangesApartAndApprovesNeither(t *testing.T) {
	s := newScene(t)
	s.start(files{"web.yaml": app("web", "drift: report"), "web/a.yaml": configMap("a", "k: one, other: git"), "web/b.yaml": precious("b"), "web/c.yaml": precious("c")})
	number, comment := s.plan(files{"web/a.yaml": configMap("a", "k: two, other: git"), "web/c.yaml": ""}, forge.Success)
	expect(t, comment, "1 to update, 1 to delete", "Merging approves the 1 destructive step", "!Not part")

	s.kubectl("patch", "configmap", "a", "-p", `{"data":{"other":"by hand"}}`)
	s.awaitComment(number, "by hand")
	s.pushMain(files{"web/b.yaml": ""})
	own, others, _ := strings.Cut(s.awaitComment(number, "$NS/b"), "Not part of this pull request")
	expect(t, own, `"one" -> "two"`, "**delete** `ConfigMap $NS/c`", "!by hand", "!$NS/b")
	expect(t, others, `"by hand" -> "git"`, "delete ConfigMap $NS/b", "!two", "!$NS/c")

	s.merge(number)
	expect(t, s.awaitComment(number, "was not in the reviewed plan"), "AwaitingApproval")
	s.kubectl("get", "configmap", "b", "c")
}

func TestUnderApprovalAlwaysOnlyTheReviewedPlanRuns(t *testing.T) {
	s := newScene(t)
	s.start(files{"web.yaml": app("web"), "web/a.yaml": configMap("a", "k: one, other: git")})
	number, comment := s.plan(files{
		"web.yaml": app("web", "approval: always", "drift: report"), "web/a.yaml": configMap("a", "k: two, other: git") + configMap("b", "k: new"),
	}, forge.Success)
	expect(t, comment, "approval changes from", "to always")
	commit := s.merge(number)
	s.awaitComment(number, "Applied: 1 Healthy.")
	if got := s.forge.Status(commit, "windlass/test/apply"); got.State != "success" {
		t.Errorf("the merge has the status %+v", got)
	}

	number, _ = s.plan(files{"web/a.yaml": configMap("a", "k: three, other: git") + configMap("b", "k: new")}, forge.Success)
	s.kubectl("patch", "configmap", "a", "-p", `{"data":{"other":"by hand"}}`)
	s.merge(number)
	expect(t, s.awaitComment(number, "differs from the reviewed plan in"), "data.other", "AwaitingApproval")
	if got := s.kubectl("get", "configmap", "a", "-o", "jsonpath={.data.k}"); got != "two" {
		t.Errorf("the value is %s", got)
	}
}

func TestAMergeApprovesWhatWasRecordedBeforeIt(t *testing.T) {
	s := newScene(t)
	s.start(files{"web.yaml": app("web"), "web/keep.yaml": configMap("keep", ""), "web/a.yaml": precious("a"), "web/b.yaml": precious("b"), "web/c.yaml": precious("c")})

	t.Log("the forge still calls it open when the base has moved, and the agent restarts")
	number, _ := s.plan(files{"web/a.yaml": ""}, forge.Success)
	commit := s.land(number)
	s.poll()
	s.forge.Edit(number, func(p *forgestandin.Pull) { p.Merged, p.Commit = "squash", commit })
	s.restart()
	expect(t, s.awaitComment(number, "Applied: 1 Healthy."), "**delete** `ConfigMap $NS/a`")
	s.settled(commit)
	if left := s.kubectl("get", "configmap", "a", "--ignore-not-found"); left != "" {
		t.Errorf("left: %s", left)
	}

	t.Log("it is merged while its plan is being posted")
	number = s.open(files{"web/b.yaml": ""})
	s.forge.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			s.forge.Edit(number, func(p *forgestandin.Pull) { p.Merged = "squash" })
		}
		return false
	})
	s.poll()
	s.forge.Intercept(nil)
	s.merge(number)
	s.awaitComment(number, "no plan was posted for the head that was merged")

	t.Log("nobody who may sign commits has signed the merge")
	signers := filepath.Join(t.TempDir(), "signers")
	check(t, os.WriteFile(signers, []byte("dev@example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB\n"), 0o600))
	var err error
	s.options.Keys, err = source.NewKeyring(signers, "")
	check(t, err)
	s.restart()
	number, _ = s.plan(files{"web/c.yaml": ""}, forge.Success)
	s.merge(number)
	s.awaitComment(number, "no allowed key signed it")
	if grants := s.grants(web); len(grants) > 0 {
		t.Errorf("granted: %+v", grants)
	}
	s.kubectl("get", "configmap", "b", "c")
}

func TestAnInvalidOrConflictingPullRequestFailsItsStatus(t *testing.T) {
	s := newScene(t)
	s.start(files{"web.yaml": app("web"), "web/a.yaml": configMap("a", "k: one")})
	_, comment := s.plan(files{"web.yaml": app("web", "dependsOn: [nothing]")}, forge.Failure)
	expect(t, comment, "web.yaml:6", "nothing")
	_, comment = s.plan(files{"web/a.yaml": configMap("a", "'not a key': one")}, forge.Failure)
	expect(t, comment, "web/a.yaml", "Invalid value")
	number, comment := s.plan(files{"README.md": "words"}, forge.Success)
	expect(t, comment, "No changes.")
	s.pushMain(files{"README.md": "other words"})
	s.awaitComment(number, "conflicts with its base in")

	fork := s.forge.Open(forgestandin.Pull{Base: "main", Head: s.heads[number], Fork: true})
	s.poll()
	if comments := s.forge.Comments(fork); len(comments) > 0 {
		t.Errorf("a fork was planned: %+v", comments)
	}
	s.options.Forks, s.options.Timeout = true, time.Nanosecond
	s.restart()
	s.awaitComment(fork, "longer than the limit")

	for n := 1; n <= fork; n++ {
		s.forge.Edit(n, func(p *forgestandin.Pull) { p.Closed = true })
	}
	s.poll()
	if left := s.records(); len(left) > 0 {
		t.Errorf("closed pull requests left the records %v", left)
	}
}

func TestALongPlanIsCutByUnitsAndLinksToTheWhole(t *testing.T) {
	s := newScene(t)
	s.start(files{"zone.yaml": app("zone"), "zone/a.yaml": configMap("a", ""), "zone/data.yaml": precious("data")})
	changes := files{"zone/data.yaml": ""}
	for i := range 8 {
		name := fmt.Sprint("big", i)
		changes[name+".yaml"] = app(name)
		for j := range 12 {
			changes[name+"/all.yaml"] += configMap(fmt.Sprint(name, "-", j), "k: "+strings.Repeat("x", 900))
		}
	}
	number, comment := s.plan(changes, forge.Success)
	page := "test/reviews/1.md"
	expect(t, comment, "96 to create", "**delete** `ConfigMap $NS/data`", "Left out for size", "/blob/windlass/status/"+page, "Merging approves the 1 destructive step")
	if units, objects := strings.Count(comment, "<code>app/local/big"), strings.Count(comment, "create ConfigMap"); units == 0 || objects != 12*units {
		t.Errorf("%d objects of %d units are shown", objects, units)
	}
	whole, err := s.repo.Show("windlass/status", page)
	check(t, err)
	if objects := strings.Count(whole, "create ConfigMap"); objects != 96 {
		t.Errorf("the full plan has %d objects", objects)
	}
	commit := s.merge(number)
	s.awaitComment(number, "Applied: 9 Healthy.")
	s.settled(commit)
	s.poll()
	if _, err := s.repo.Show("windlass/status", page); err == nil || len(s.records()) > 0 {
		t.Errorf("the full plan or the records %v are left", s.records())
	}
}

func TestWhatACommentHasNoRoomForIsNotApproved(t *testing.T) {
	unit := api.UnitPlan{ID: web}
	status := &api.Status{Settled: true, Units: map[api.UnitID]api.UnitStatus{}}
	r := &result{}
	for i := range 2000 {
		id := resource.ID{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: fmt.Sprint("data-", i)}
		unit.Steps = append(unit.Steps, api.Step{Action: api.Delete, Cause: api.ByCommit, ObjectID: id, Destructive: true})
		r.skipped = append(r.skipped, skipped{unit: api.UnitID(id.Name), why: strings.Repeat("@a ", 500)})
		status.Units[api.UnitID(id.Name)] = api.UnitStatus{State: api.Failed, Message: strings.Repeat("@a ", 500)}
	}
	r.own, r.approvable = &api.Plan{Units: []api.UnitPlan{unit}}, map[api.UnitID][]api.Step{web: unit.Steps}
	r.others = r.own
	s := r.show("main", "")
	own, _, _ := strings.Cut(s.Text, "Not part of")
	listed := strings.Count(own, "- **delete**")
	if listed == 0 || len(s.Steps[web]) != listed {
		t.Errorf("%d steps are listed and %d approved", listed, len(s.Steps[web]))
	}
	for _, step := range s.Steps[web] {
		if !strings.Contains(own, report.Code(step.ID.String())) {
			t.Fatalf("%s is approved and not shown", step.ID)
		}
	}
	expect(t, s.Text, fmt.Sprintf("does not approve the %d destructive steps", 2000-listed))
	if size := len(s.Text) + len(outcomeOf(status, nil, true, func(string) bool { return true }).text()); size > forge.MaxComment-1000 {
		t.Errorf("with its outcome the comment has %d bytes", size)
	}
}

func TestAUnitTooLongEvenForTheFullPlanIsNotApproved(t *testing.T) {
	unit := api.UnitPlan{ID: web}
	value := []byte(`"` + strings.Repeat("x", 900) + `"`)
	for i := range maxPage / 900 {
		id := resource.ID{Kind: "ConfigMap", Namespace: "shop", Name: fmt.Sprint("c-", i)}
		unit.Steps = append(unit.Steps, api.Step{
			Action: api.Create, Cause: api.ByCommit, ObjectID: id, Reversible: true, Changes: []api.Change{{Path: "data.k", To: value}},
		})
	}
	r := &result{own: &api.Plan{Units: []api.UnitPlan{unit}}, others: &api.Plan{}, approvable: map[api.UnitID][]api.Step{web: unit.Steps}}
	s := r.show("main", "")
	expect(t, s.Text, "Left out for size", "!shop/c-")
	if len(s.Steps) > 0 {
		t.Errorf("%d steps are approved, and none is shown", len(s.Steps[web]))
	}
}

// A table is split at each pipe first, which would leave a code span open and its mentions live.
func TestAPipeInAMessageStaysInItsCell(t *testing.T) {
	status := &api.Status{Settled: true, Units: map[api.UnitID]api.UnitStatus{web: {State: api.Failed, Message: "bad <img> @all|x"}}}
	text := outcomeOf(status, []api.UnitID{web}, false, func(string) bool { return true }).text()
	expect(t, text, "| Failed | bad `<img> @all\\|x` |\n")
}

func TestTheOutcomeWaitsForTheMergesOwnResult(t *testing.T) {
	for _, c := range []struct {
		unit    api.UnitStatus
		settled bool
		want    string
	}{
		{api.UnitStatus{State: api.Healthy, AppliedRevision: "old"}, false, "pending false Waiting: 1 Progressing."},
		{api.UnitStatus{State: api.RolledBack, AppliedRevision: "old"}, false, "pending false Waiting: 1 Progressing."},
		{api.UnitStatus{State: api.Healthy, AppliedRevision: "merge"}, false, "success false Applied: 1 Healthy."},
		{api.UnitStatus{State: api.Healthy, AppliedRevision: "merge"}, true, "success true Applied: 1 Healthy."},
		{api.UnitStatus{State: api.Healthy, AppliedRevision: "merge", Pending: []string{"a claim"}}, false, "pending false Waiting: 1 Progressing."},
		{api.UnitStatus{State: api.AwaitingApproval}, true, "pending false Waiting: 1 AwaitingApproval."},
		{api.UnitStatus{State: api.RolledBack, AppliedRevision: "old"}, true, "failure true Failed: 1 RolledBack."},
		{api.UnitStatus{}, true, "success true Applied: 1 Removed."},
	} {
		status := &api.Status{Settled: c.settled, Units: map[api.UnitID]api.UnitStatus{"other": {State: api.Failed}}}
		if c.unit.State != "" {
			status.Units[web] = c.unit
		}
		o := outcomeOf(status, []api.UnitID{web}, false, func(revision string) bool { return revision == "merge" })
		if got := fmt.Sprint(o.verdict, " ", o.final, " ", o.summary); got != c.want {
			t.Errorf("%+v, settled %t: got %q, want %q", c.unit, c.settled, got, c.want)
		}
	}
}

package gate

import (
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

func step(action api.Action, cause api.Cause, uid, value string) resource.Step {
	want := (&resource.Resource{ID: resource.ID{Kind: "Thing", Name: "a"}, Body: []byte(value)}).Seal()
	return resource.Step{
		Action: action, Cause: cause, ID: want.ID, Destructive: action == api.Delete,
		Intent: resource.Intent{Want: want, Have: resource.Observed{UID: uid}},
	}
}

func TestStricterOfOldAndNewPolicyApplies(t *testing.T) {
	const always, never, unset = resource.ApproveAlways, resource.ApproveNever, resource.Approval("")
	update := []api.Step{{Action: api.Update, Cause: api.ByCommit}}
	remove := []api.Step{{Action: api.Delete, Cause: api.ByCommit, Destructive: true}}
	drift := []api.Step{{Action: api.Update, Cause: api.ByDrift}}
	for name, c := range map[string]struct {
		flag, from, to resource.Approval
		steps          []api.Step
		want           bool
	}{
		"an update by default":                   {unset, unset, unset, update, false},
		"a destructive step by default":          {unset, unset, unset, remove, true},
		"the flag is the default":                {never, unset, unset, remove, false},
		"a manifest beats the flag":              {always, never, never, remove, false},
		"a commit cannot lift its own gate":      {unset, unset, never, remove, true},
		"always":                                 {unset, unset, always, update, true},
		"always leaves healing alone":            {unset, always, always, drift, false},
		"lifting always is itself to be allowed": {unset, always, never, nil, true},
	} {
		from, to := &resource.Content{Policy: resource.Policy{Approval: c.from}}, &resource.Content{Policy: resource.Policy{Approval: c.to}}
		if got := Needed(c.flag, from, to, c.steps); got != c.want {
			t.Errorf("%s: needed is %v, want %v", name, got, c.want)
		}
	}
}

func TestDigestFollowsWhatIsApproved(t *testing.T) {
	base := step(api.Update, api.ByCommit, "1", "v")
	want := Digest("unit", []resource.Step{base})
	for name, other := range map[string]resource.Step{
		"action": step(api.Replace, api.ByCommit, "1", "v"),
		"UID":    step(api.Update, api.ByCommit, "2", "v"),
		"value":  step(api.Update, api.ByCommit, "1", "w"),
	} {
		if Digest("unit", []resource.Step{other}) == want {
			t.Errorf("another %s has the same digest", name)
		}
	}
	if Digest("unit", []resource.Step{step(api.Update, api.ByDrift, "3", "x"), base}) != want {
		t.Error("drift that will be healed meanwhile changes the digest")
	}
}

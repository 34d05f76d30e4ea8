package gate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

func TestAReviewCoversWhatItShowedAndNoMore(t *testing.T) {
	step := func(action api.Action, uid string, changes ...api.Change) api.Step {
		return api.Step{
			Action: action, Cause: api.ByCommit, ObjectID: resource.ID{Kind: "Thing", Name: "a"}, Changes: changes,
			Destructive: action == api.Delete, UID: uid,
		}
	}
	set := func(path, to string) api.Change { return api.Change{Path: path, To: json.RawMessage(to)} }
	secret := func(path string) api.Change { return api.Change{Path: path, Sensitive: true} }
	update := func(changes ...api.Change) api.Step { return step(api.Update, "1", changes...) }
	destructive := step(api.Replace, "1")
	destructive.Destructive = true
	const always, usual = resource.ApproveAlways, resource.ApproveDestructive

	for name, c := range map[string]struct {
		policy     resource.Approval
		shown, now api.Step
		want       string
	}{
		"the same delete":           {usual, step(api.Delete, "1"), step(api.Delete, "1"), ""},
		"another action":            {usual, update(), step(api.Delete, "1"), "delete Thing a was not in the reviewed plan"},
		"an object made again":      {usual, step(api.Delete, "1"), step(api.Delete, "2"), "delete Thing a concerns another object than the one reviewed"},
		"data that came to be held": {usual, step(api.Replace, "1"), destructive, "replace Thing a was not shown as destructive"},
		"a harmless difference":     {usual, update(set("x", "1")), update(set("x", "2")), ""},
		"another value":             {always, update(set("x", "1")), update(set("x", "2")), "update Thing a differs from the reviewed plan in x"},
		"a secret that was shown":   {always, update(secret("stringData.a")), update(secret("data.a")), ""},
		"a secret that was not":     {always, update(secret("data.a")), update(secret("data.a"), secret("data.b")), "update Thing a differs from the reviewed plan in data.b"},
		"a value that was masked":   {always, update(secret("x")), update(set("x", "2")), ""},
		"a removal":                 {always, update(), update(set("x", "")), "update Thing a differs from the reviewed plan in x"},
		"a removal on adoption":     {always, step(api.Adopt, "1", set("y", "1")), step(api.Adopt, "1", set("x", "")), ""},
		"a hook cleaned up since":   {always, step(api.Run, "1"), step(api.Run, ""), ""},
	} {
		if got := strings.Join(Unreviewed(Reviewed([]api.Step{c.shown}), c.policy, []api.Step{c.now}), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

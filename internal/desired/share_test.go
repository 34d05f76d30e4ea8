package desired_test

import (
	"testing"

	"github.com/windlass-cd/windlass/internal/desired"
)

func TestAChangeReplacesOnlyTheResourcesThatItTouches(t *testing.T) {
	const id = "app/local/web"
	r := newRig(t, desired.Options{})
	f := files{"m.yaml": app("web", "source: src"), "src/b.yaml": configMap("b", "k: old"), "src/c.yaml": configMap("c", "")}
	before := r.load(f)
	f["src/b.yaml"], f["src/c.yaml"] = configMap("b", "k: new"), "\n"+f["src/c.yaml"]
	after := r.load(f)
	for name, shared := range map[string]bool{"ConfigMap default/a": true, "ConfigMap default/b": false, "ConfigMap default/c": false} {
		if got := before.find(id, name) == after.find(id, name); got != shared {
			t.Errorf("%s is shared: %v", name, got)
		}
	}
	before.holds(id, "ConfigMap default/b", `"k":"old"`)
	after.holds(id, "ConfigMap default/b", `"k":"new"`)
	equal(t, "src/c.yaml:2", after.find(id, "ConfigMap default/c").Origin)
}

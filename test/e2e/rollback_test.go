package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestBadChangeUndoesItselfAndIsHeld(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web", "timeout: 10s")+"---\n"+app("front", "dependsOn: [web]")+"---\n"+app("other"))
	s.write("web/all.yaml", configMap("settings", "old")+secret("token", "s3cr3t")+deployment("web", "web:1"))
	s.write("front/all.yaml", configMap("front", "old"))
	s.write("other/all.yaml", configMap("other", "old"))
	first := s.push("First")
	s.start()
	s.settled(first)
	s.reaches("app/local/front", api.Healthy)
	token := s.uid("secret/token")

	s.write("web/all.yaml", configMap("settings", "new")+service("web")+deployment("web", "web:broken"))
	s.write("front/all.yaml", configMap("front", "new"))
	s.write("other/all.yaml", configMap("other", "new"))
	status := s.settled(s.push("Break the image"))

	web := status.Units["app/local/web"]
	if web.State != api.RolledBack || !strings.Contains(web.Message, "container main") || web.Reason != "ImagePullBackOff" {
		t.Errorf("web is %s (%s): %s; want RolledBack, naming the container and the reason", web.State, web.Reason, web.Message)
	}
	if got := status.Units["app/local/front"].State; got != api.Blocked {
		t.Errorf("the dependent App is %s, want Blocked", got)
	}
	for _, c := range []struct{ object, path, want string }{
		{"configmap/settings", ".data.key", "old"},
		{"deployment/web", imagePath, "web:1"},
		{"service/web", ".metadata.name", ""},
		{"secret/token", ".metadata.uid", token},
		{"configmap/front", ".data.key", "old"},
		{"configmap/other", ".data.key", "new"},
	} {
		if got := s.field(c.object, c.path); got != c.want {
			t.Errorf("%s %s = %q, want %q", c.object, c.path, got, c.want)
		}
	}

	wroteWeb := func() bool {
		return slices.ContainsFunc(s.writes(), func(r sandbox.Request) bool { return r.Resource == "deployments" })
	}
	s.proxy.Reset()
	s.write("other/all.yaml", configMap("other", "newer"))
	status = s.settled(s.push("Change something else"))
	if wroteWeb() || status.Units["app/local/web"].State != api.RolledBack {
		t.Errorf("an unrelated commit tried the broken content again: %v", s.writes())
	}

	s.windlass("retry", "app/local/web")
	if status = s.settled(status.Revision); !wroteWeb() || status.Units["app/local/web"].State != api.RolledBack {
		t.Errorf("retry wrote %v and left web %s; want another attempt, rolled back", s.writes(), status.Units["app/local/web"].State)
	}

	s.write("web/all.yaml", configMap("settings", "new")+service("web")+deployment("web", "web:2"))
	s.sync("Fix the image")
	if s.uid("secret/token") != "" || s.field("configmap/front", ".data.key") != "new" {
		t.Error("after the fix, want the Secret deleted and the dependent App changed")
	}
}

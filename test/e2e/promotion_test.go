package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
)

const (
	webInStaging = "app/$NS-staging/web"
	webInProd    = "app/$NS-prod/web"
)

// stagedScene has the App web in prod after staging.
func stagedScene(t *testing.T, soak string) *scene {
	s := newScene(t)
	s.write("environments.yaml", `apiVersion: windlass.dev/v1
kind: Environment
metadata: {name: $NS-staging}
---
apiVersion: windlass.dev/v1
kind: Environment
metadata: {name: $NS-prod}
spec: {after: $NS-staging, soak: `+soak+"}\n")
	s.write("apps.yaml", app("web", "environments: [$NS-staging, $NS-prod]"))
	s.write("web/all.yaml", deployment("web", "web:1"))
	return s
}

// runsImages checks the image in staging and in prod.
func (s *scene) runsImages(staging, prod string) {
	s.Helper()
	for environment, want := range map[string]string{"staging": staging, "prod": prod} {
		got := s.kubectl("-n", s.ns+"-"+environment, "get", "deployment/web", "--ignore-not-found", "-o", "jsonpath={"+imagePath+"}")
		if got != want {
			s.Errorf("%s runs %q, want %q", environment, got, want)
		}
	}
}

// soaking waits until prod is held back for the soak of what a commit put in staging.
func (s *scene) soaking(head, applied string) api.UnitStatus {
	s.Helper()
	return s.await(func(status *api.Status) error {
		staging, prod := status.Units[api.UnitID(s.expand(webInStaging))], status.Units[api.UnitID(s.expand(webInProd))]
		if status.Revision != head || staging.AppliedRevision != applied || prod.State != api.Blocked || prod.Reason != "Soaking" {
			return fmt.Errorf("want prod soaking at %s", head)
		}
		return nil
	}).Units[api.UnitID(s.expand(webInProd))]
}

func TestProdFollowsStagingAfterTheSoakAndNeverGetsWhatFailedThere(t *testing.T) {
	t.Parallel()
	const soak = 3 * time.Second
	s := stagedScene(t, soak.String())
	s.syncFirst()

	s.write("web/all.yaml", deployment("web", "web:2"))
	status := s.sync("Release")
	s.runsImages("web:2", "web:2")
	// A slow machine can only widen this gap.
	staging, prod := status.Units[api.UnitID(s.expand(webInStaging))].HealthySince, status.Units[api.UnitID(s.expand(webInProd))].HealthySince
	if prod.Before(staging.Add(soak)) {
		t.Errorf("staging was healthy at %s and prod at %s, want %s between them", staging, prod, soak)
	}

	s.proxy.Reset()
	s.write("web/all.yaml", deployment("web", notAnImage))
	s.mentions("prod's status", s.endsAs("Break it", webInProd, api.Blocked).Message, webInStaging)
	s.reaches(webInStaging, api.RolledBack)
	s.runsImages("web:2", "web:2")
	for _, r := range s.writes() {
		if r.Namespace == s.ns+"-prod" {
			t.Errorf("prod was written to: %s", r)
		}
	}
}

func TestPromotionLetsOneContentSkipTheSoak(t *testing.T) {
	t.Parallel()
	s := stagedScene(t, "24h")
	first := s.push("First")
	s.start()
	before := s.soaking(first, first)
	s.runsImages("web:1", "")

	s.write("notes.txt", "unrelated")
	if after := s.soaking(s.push("Change something else"), first); after.Message != before.Message {
		t.Errorf("an unrelated commit moved the soak from %q to %q", before.Message, after.Message)
	}
	s.mentions("status", s.windlass("status"), "windlass promote "+webInProd)
	s.windlass("promote", s.expand(webInProd))
	s.windlass("status", "--wait", "HEAD")
	s.runsImages("web:1", "web:1")

	s.write("web/all.yaml", deployment("web", "web:2"))
	s.sync("An urgent fix\n\nWindlass-Promote: " + webInProd)
	s.runsImages("web:2", "web:2")

	s.write("web/all.yaml", deployment("web", "web:3"))
	next := s.push("An ordinary release")
	s.soaking(next, next)
	s.runsImages("web:3", "web:2")

	s.write("web/all.yaml", deployment("web", "web:1"))
	s.sync("Go back to what was good before")
	s.runsImages("web:1", "web:1")
}

func TestPromotionLetsOneContentSkipAFailedDependency(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("api")+"---\n"+app("front", "dependsOn: [api]"))
	s.write("api/all.yaml", deployment("api", "api:1"))
	s.write("front/all.yaml", configMap("front", "1"))
	s.syncFirst()

	s.write("api/all.yaml", deployment("api", notAnImage))
	s.write("front/all.yaml", configMap("front", "2"))
	s.endsAs("Change both", "app/local/front", api.Blocked)
	s.windlass("promote", "app/local/front")
	s.windlass("status", "app/local/front", "--wait", "HEAD")
	s.has("configmap/front", ".data.key", "2")

	s.write("front/all.yaml", configMap("front", "3"))
	s.endsAs("Change it again", "app/local/front", api.Blocked)
	s.has("configmap/front", ".data.key", "2")
}

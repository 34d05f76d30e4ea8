package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestEachOfManyQueuedRequestsRunsOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.version("1")
	s.launch().Stop()

	const unit, queued = "app/local/web", 150
	mailbox := journal.Mailbox{Store: state.NewConfigMaps(s.cluster.Client(), state.Namespace, s.name)}
	reason := func(n int) string { return fmt.Sprint("request ", n) }
	send := func(n int) {
		if _, err := mailbox.Send(t.Context(), api.Request{Verb: api.VerbPause, Unit: unit, Reason: reason(n)}); err != nil {
			t.Error(err)
		}
	}
	for n := range queued {
		send(n)
	}
	// One more arrives while the first delete is slow, so the agent lists the
	// requests again before it has deleted those that it carried out.
	s.proxy.Inject(sandbox.First(1, func(r sandbox.Request) bool { return r.Verb == "delete" && strings.Contains(r.Name, ".request-") }),
		sandbox.Before(func() { send(queued) }), sandbox.Delay(5*time.Second))
	agent := s.start()

	s.logs(agent, reason(queued))
	sandbox.Eventually(t, func(ctx context.Context) error {
		left, err := mailbox.Requests(ctx)
		if len(left) > 0 {
			return fmt.Errorf("%d requests are left", len(left))
		}
		return err
	})
	pause := s.reaches(unit, api.Paused).Pause
	agent.Stop()
	if pause.Reason != reason(queued) {
		t.Errorf("the unit is paused for %q, want the last request's reason", pause.Reason)
	}
	log, wrong := agent.Log(), map[int]int{}
	for n := range queued + 1 {
		if runs := strings.Count(log, fmt.Sprintf(`"reason":%q`, reason(n))); runs != 1 {
			wrong[n] = runs
		}
	}
	if len(wrong) > 0 {
		t.Errorf("%d requests did not run once; their runs: %v", len(wrong), wrong)
	}
}

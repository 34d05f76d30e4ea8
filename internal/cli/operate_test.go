package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
)

func TestOperatorsReachAnAgentThroughItsCluster(t *testing.T) {
	cluster := sandbox.New(t, sandbox.Options{APIOnly: true})
	windlass := func(args ...string) string {
		var out strings.Builder
		root := (&cli{stdout: &out, stderr: &out}).root()
		root.SetArgs(append(args, "--kubeconfig", cluster.Kubeconfig(), "--name", "eu"))
		exitCode(root.ExecuteContext(t.Context()), &out)
		return out.String()
	}
	expect := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
	expect(windlass("status"), `no agent named "eu" has run in this cluster`)

	mailbox := journal.Mailbox{Store: state.NewConfigMaps(cluster.Client(), state.Namespace, "eu")}
	lease := state.NewLease(state.Options{Client: cluster.Client(), Agent: "eu", Namespace: state.Namespace, Identity: "test"})
	err := lease.Lead(t.Context(), func(ctx context.Context, _ int64) error {
		err := mailbox.Publish(ctx, &api.Status{Revision: "abcd1234", State: api.Healthy, Settled: true,
			Units: map[api.UnitID]api.UnitStatus{"app/prod/web": {State: api.Healthy}}})
		if err != nil {
			return err
		}
		expect(windlass("status", "--wait", "abcd"), "Healthy at abcd1234")
		output := make(chan string)
		go func() { output <- windlass("retry", "app/prod/web") }()
		sandbox.Eventually(t, func(ctx context.Context) error {
			queued, err := mailbox.Requests(ctx)
			if len(queued) == 0 {
				return errors.Join(err, errors.New("no request is queued"))
			}
			return mailbox.Refuse(ctx, queued[0], "nothing is held")
		})
		expect(<-output, "refused to retry app/prod/web: nothing is held")
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	expect(windlass("pause", "--all"), "Queued: pause *")
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/aws"
	"github.com/windlass-cd/windlass/internal/notify"
)

// addAWSFlags adds the timings that only an agent needs.
func addAWSFlags(cmd *cobra.Command, o *aws.Options) {
	o.PollInterval, o.WaitInterval, o.Consistency = aws.DefaultPollInterval, aws.DefaultWaitInterval, aws.DefaultConsistency
	flags := cmd.Flags()
	flags.Var(positive{&o.PollInterval}, "aws-poll-interval", "time between looks for drift in AWS")
	flags.Var(positive{&o.WaitInterval}, "aws-wait-interval", "time between looks at an AWS resource that is changing")
	flags.Var(positive{&o.Consistency}, "aws-consistency", "how long a write may take to show in AWS's reads; too short a time can create a resource twice")
}

// onRefresh makes a log line and a Kubernetes Event of a node refresh's start or end.
func (r *running) onRefresh(n aws.Notice) {
	unit, line := api.ClusterID(n.Cluster), r.log.Info
	warn := n.Phase == aws.RefreshFailed || n.Phase == aws.RefreshCancelled
	if warn {
		line = r.log.Warn
	}
	line().Stringer("unit", unit).Str("detail", n.Message).Msg(string(n.Phase))
	r.services.notifier.Notify(notify.Remark(unit, api.Reason(n.Phase), n.Message, warn))
}

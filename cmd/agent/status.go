package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
)

func (c *cli) statusCommand() *cobra.Command {
	var cluster clusterFlags
	var wait string
	var limit time.Duration
	cmd := &cobra.Command{
		Use:     "status [UNIT]",
		GroupID: groupAgent,
		Short:   "Show how the units are doing",
		Long: `Show each unit's state, and for those that are not healthy, the evidence and the
command to run next. With UNIT, show all that is known of that unit.

With --wait, follow the agent until it has done all it can for a commit, and
exit 0 only if every unit, or UNIT, is then Healthy.`,
		Example: `  windlass status
  windlass status app/prod/orders

  # In a pipeline: push, then wait for the outcome
  git push && windlass status --wait HEAD`,
		Args:              takes(0, 1),
		ValidArgsFunction: cluster.completeUnits(nil),
	}
	cluster.add(cmd)
	format := addFormat(cmd, "text", "json")
	cmd.Flags().StringVar(&wait, "wait", "", "wait for the outcome of `REV`: a commit, its prefix, or a local revision such as HEAD")
	cmd.Flags().DurationVar(&limit, "wait-timeout", 30*time.Minute, "how long --wait may take; 0 is no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not turn a pipeline's gate into a success.
		waiting := cmd.Flags().Changed("wait")
		agent, err := cluster.link()
		if err != nil {
			return err
		}
		var s *api.Status
		var outcome error
		if waiting {
			s, outcome = c.waitFor(cmd.Context(), agent, wait, limit)
		} else if s, outcome = agent.status(cmd.Context()); outcome == nil && agent.absent(cmd.Context()) {
			fmt.Fprintf(c.stderr, "Agent %q is not running, so this status may be out of date.\n", agent.name)
		}
		if s == nil {
			return outcome
		}
		style := c.style()
		style.Flags = cluster.hints()
		state, err := c.showStatus(s, args, *format, style)
		if outcome == nil && err == nil && waiting && state != api.Healthy {
			return fmt.Errorf("%s ended %s", report.Short(s.Revision), state)
		}
		return errors.Join(outcome, err)
	}
	return cmd
}

// showStatus prints the status, or the part of the unit in args, and returns
// the state of what it printed.
func (c *cli) showStatus(s *api.Status, args []string, format string, style report.Style) (api.State, error) {
	var text string
	if len(args) > 0 {
		u, err := findUnit(s, args[0])
		if err != nil {
			return "", err
		}
		part := *s
		part.State, part.Units = u.State, map[api.UnitID]api.UnitStatus{api.UnitID(args[0]): u}
		s, text = &part, report.UnitText(api.UnitID(args[0]), u, style)
	} else {
		text = report.StatusText(s, style)
	}
	if format == "json" {
		document, err := report.StatusJSON(s)
		if err != nil {
			return "", err
		}
		text = string(document)
	}
	return s.State, c.print(text)
}

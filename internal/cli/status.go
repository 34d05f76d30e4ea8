package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/control"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/source"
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
		ValidArgsFunction: cluster.completeUnits(""),
	}
	cluster.add(cmd)
	format := addFormat(cmd, "text", "json")
	cmd.Flags().StringVar(&wait, "wait", "", "wait for the outcome of `REV`: a commit, its prefix, or a local revision such as HEAD")
	cmd.Flags().DurationVar(&limit, "wait-timeout", 30*time.Minute, "how long --wait may take; 0 is no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not turn a pipeline's gate into a success.
		waiting := cmd.Flags().Changed("wait")
		location := cluster.location()
		agent, err := control.Open(location, c.log)
		if err != nil {
			return err
		}
		var s *api.Status
		var outcome error
		if waiting {
			s, outcome = c.waitFor(cmd.Context(), agent, wait, limit)
		} else {
			s, outcome = agent.Status(cmd.Context())
		}
		if !waiting && outcome == nil && agent.Stopped(cmd.Context()) {
			fmt.Fprintf(c.stderr, "Agent %q is not running, so this status may be out of date.\n", location.Name)
		}
		if s == nil {
			return outcome
		}
		style := c.style()
		style.Flags = location.Flags
		state, err := c.showStatus(s, args, *format, style)
		if outcome == nil && err == nil && waiting && state != api.Healthy {
			return fmt.Errorf("%s ended %s", report.Short(s.Revision), state)
		}
		return errors.Join(outcome, err)
	}
	return cmd
}

// waitFor shows progress until the status has settled for a revision.
func (c *cli) waitFor(ctx context.Context, agent *control.Client, revision string, limit time.Duration) (*api.Status, error) {
	commit, err := commitOf(revision)
	if err != nil {
		return nil, fmt.Errorf("--wait: %w", err)
	}
	progress := c.progress()
	defer progress.Close()
	var lastNote string
	return agent.Wait(ctx, commit, limit, func(s *api.Status, obstacle error) {
		var note string
		if errors.Is(obstacle, control.ErrCommitNotRead) {
			note = "Waiting for the agent to read " + report.Short(commit)
		} else if obstacle != nil {
			note = "Waiting: " + report.Line(obstacle.Error())
		}
		if note != lastNote && note != "" {
			fmt.Fprintln(progress, note+".")
		}
		lastNote = note
		if s != nil {
			progress.Update(s)
		}
	})
}

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

// commitOf turns a revision, which may be one of the current folder's repository,
// into a commit or its prefix.
func commitOf(revision string) (string, error) {
	local, err := source.OpenLocal(".")
	if err == nil {
		defer local.Close()
		var commit string
		if commit, err = local.Revision(revision); err == nil {
			return commit, nil
		}
	}
	if commitPrefix.MatchString(revision) {
		return strings.ToLower(revision), nil
	}
	return "", fmt.Errorf("%q is neither a commit (4 or more hex digits) nor a local revision: %w", revision, err)
}

// showStatus prints the status, or the part of the unit in args, and returns
// the state of what it printed.
func (c *cli) showStatus(s *api.Status, args []string, format string, style report.Style) (api.State, error) {
	var text string
	if len(args) > 0 {
		u, err := control.FindUnit(s, args[0])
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

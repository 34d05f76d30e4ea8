package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
)

func knownUnit(_ context.Context, s *api.Status, r *api.Request) error {
	_, err := findUnit(s, r.Unit)
	return err
}

func awaitsApproval(u api.UnitStatus) bool {
	return u.Plan != nil && (u.State == api.AwaitingApproval || u.Plan.NeedsApproval)
}

func (c *cli) approveCommand() *cobra.Command {
	var digest string
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve UNIT",
		Short: "Let a plan that awaits approval run",
		Long: `Show the plan that a unit is waiting with, and ask whether it may run. The
approval names the plan's digest, so it covers no other plan, and only once.`,
		Example: `  windlass approve app/prod/orders

  # Without a terminal: approve the plan that status showed
  windlass approve app/prod/orders --digest 3f9a1c0e7b2d4a68`,
	}
	cmd.Flags().StringVar(&digest, "digest", "", "approve the plan with this digest, without asking")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve whatever plan is waiting, without asking")
	c.operate(cmd, operation{api.VerbApprove, "Approved", awaitsApproval, func(ctx context.Context, s *api.Status, r *api.Request) error {
		u, err := findUnit(s, r.Unit)
		switch {
		case err != nil:
			return err
		case !awaitsApproval(u):
			return fmt.Errorf("%s has no plan that awaits approval; it is %s", r.Unit, u.State)
		}
		r.Digest = u.Plan.Digest
		if cmd.Flags().Changed("digest") {
			if digest != r.Digest {
				return fmt.Errorf("the plan that %s is waiting with is not %q; run approve without --digest to see it", r.Unit, digest)
			}
			return nil
		}
		if err := c.print(report.PlanText(&api.Plan{Units: []api.UnitPlan{*u.Plan}}, c.style()) + "\n"); err != nil || yes {
			return err
		}
		return c.confirm(ctx, "Approve this plan?", "--digest "+report.ShellWord(r.Digest)+" or --yes")
	}})
	return cmd
}

func (c *cli) retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry UNIT",
		Short:   "Try content that failed again",
		Long:    "Content that failed is held until it changes. Retry applies it again as it is,\nfor when the cause lay outside git.",
		Example: "  # The image has been pushed by now\n  windlass retry app/staging/orders",
	}
	held := func(u api.UnitStatus) bool {
		return u.State == api.Failed || u.State == api.RolledBack || u.HeldRevision != ""
	}
	c.operate(cmd, operation{api.VerbRetry, "Retrying", held, knownUnit})
	return cmd
}

func (c *cli) promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "promote UNIT",
		Short:   "Let a unit's content skip dependsOn and after",
		Long:    "Let the content that a unit is waiting with go ahead of its dependencies and its\nsoak. Later content waits as usual.",
		Example: "  # Ship a fix without waiting for staging\n  windlass promote app/prod/orders",
	}
	c.operate(cmd, operation{api.VerbPromote, "Promoted", func(u api.UnitStatus) bool { return u.State == api.Blocked }, knownUnit})
	return cmd
}

func (c *cli) rollbackCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:     "rollback UNIT",
		Short:   "Go back to an earlier good content",
		Long:    "Go back to an earlier good content, for a bug that passes its probes. The\ncurrent content is held until it changes in git, or until retry.",
		Example: "  windlass rollback app/prod/orders\n  windlass rollback app/prod/orders --to 4e1d9c2",
	}
	cmd.Flags().StringVar(&to, "to", "", "`REV` of the good content (default: the one before the current)")
	cluster := c.operate(cmd, operation{api.VerbRollback, "Rolling back", nil, func(_ context.Context, s *api.Status, r *api.Request) error {
		u, err := findUnit(s, r.Unit)
		if err != nil || !cmd.Flags().Changed("to") {
			return err
		}
		commit, err := commitOf(to)
		if err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		for _, good := range u.Good {
			if strings.HasPrefix(good, commit) {
				r.To = good
				return nil
			}
		}
		if len(u.Good) == 0 {
			return fmt.Errorf("%s has no good content to go back to", r.Unit)
		}
		return fmt.Errorf("%s has no good content from %s; it has %s", r.Unit, to, strings.Join(goodCommits(u), ", "))
	}})
	completeFlag(cmd, "to", func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		return goodCommits(cluster.peek(cmd).Units[api.UnitID(strings.Join(args, ""))]), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	})
	return cmd
}

func goodCommits(u api.UnitStatus) (short []string) {
	for _, commit := range u.Good {
		short = append(short, report.Short(commit))
	}
	return short
}

// selectUnits turns --all into a pattern, and returns the units that the request names.
func selectUnits(s *api.Status, r *api.Request, all bool) ([]api.UnitID, error) {
	if all == (r.Unit != "") {
		return nil, errors.New("name a unit or a pattern, or pass --all, but not both")
	}
	if all {
		r.Unit = "*"
	}
	if !strings.Contains(r.Unit, "*") {
		_, err := findUnit(s, r.Unit)
		return []api.UnitID{api.UnitID(r.Unit)}, err
	}
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Units)), func(id api.UnitID) bool { return !id.Matches(r.Unit) })
	if len(ids) == 0 && !all {
		return nil, fmt.Errorf("no unit matches %q", r.Unit)
	}
	return ids, nil
}

func (c *cli) pauseCommand() *cobra.Command {
	var all bool
	var reason string
	cmd := &cobra.Command{
		Use:   "pause {UNIT | PATTERN | --all}",
		Short: "Stop applying, healing and undoing, to work by hand",
		Long:  "Stop applying, healing and undoing until resume, so that people can work by\nhand. In a pattern, * stands for any text.",
		Example: `  windlass pause app/prod/orders --reason "scaled by hand during the sale"
  windlass pause 'app/prod/*'
  windlass pause --all --reason "network incident"`,
		Args: takes(0, 1),
	}
	cmd.Flags().BoolVar(&all, "all", false, "pause every unit")
	cmd.Flags().StringVar(&reason, "reason", "", "why; status shows it")
	c.operate(cmd, operation{api.VerbPause, "Paused", nil, func(_ context.Context, s *api.Status, r *api.Request) error {
		r.Reason = reason
		_, err := selectUnits(s, r, all)
		return err
	}})
	return cmd
}

func (c *cli) resumeCommand() *cobra.Command {
	var all, onChange bool
	cmd := &cobra.Command{
		Use:   "resume {UNIT | PATTERN | --all}",
		Short: "End a pause, showing what that overwrites",
		Long:  "End a pause, and show the changes made by hand that this overwrites. To see them\nwithout resuming, run status on the unit.",
		Example: `  windlass resume app/prod/orders

  # Keep the manual fix until the real one is pushed
  windlass resume app/prod/orders --on-change`,
		Args: takes(0, 1),
	}
	cmd.Flags().BoolVar(&all, "all", false, "resume every unit")
	cmd.Flags().BoolVar(&onChange, "on-change", false, "stay paused until the unit gets new content")
	paused := func(u api.UnitStatus) bool { return u.Pause != nil }
	c.operate(cmd, operation{api.VerbResume, "Resuming", paused, func(_ context.Context, s *api.Status, r *api.Request) error {
		ids, err := selectUnits(s, r, all)
		if r.OnChange = onChange; err != nil {
			return err
		}
		if onChange {
			return c.print("Nothing is overwritten until there is new content.\n")
		}
		var plan api.Plan
		for _, id := range ids {
			if u := s.Units[id]; paused(u) && u.Plan != nil {
				plan.Units = append(plan.Units, *u.Plan)
			}
		}
		if !report.HasChanges(&plan) {
			return nil
		}
		return c.print(report.PlanText(&plan, c.style()) + "\n")
	}})
	return cmd
}

func (c *cli) forgetCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "forget UNIT",
		Short:   "Hand a unit's objects back without deleting them",
		Long:    "Stop managing a unit's objects, and leave them as they are. Use it for a unit\nthat left git and whose objects must stay.",
		Example: "  windlass forget app/prod/legacy\n  windlass forget app/prod/legacy --yes",
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	c.operate(cmd, operation{api.VerbForget, "Forgetting", nil, func(ctx context.Context, s *api.Status, r *api.Request) error {
		if _, err := findUnit(s, r.Unit); err != nil || yes {
			return err
		}
		return c.confirm(ctx, "Leave the objects of "+r.Unit+" in place, and stop managing them?", "--yes")
	}})
	return cmd
}

package main

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/agent"
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/report"
)

func (c *cli) planCommand() *cobra.Command {
	var f liveFlags
	var detailed bool
	var base string
	cmd := &cobra.Command{
		Use:   "plan [DIR]",
		Short: "Show what the agent would do with a work tree",
		Long: `Plan a work tree against what the clusters and the cloud really hold. Nothing is
written, and no agent need have run. DIR and --path must name the folder that
the agent follows, since whatever else the agent manages shows as removed.`,
		Example: "  windlass plan\n  windlass plan ./deploy -o markdown > plan.md\n  windlass plan -o json --detailed-exitcode\n  windlass plan --base origin/main -o markdown",
		GroupID: groupOffline, Args: takes(0, 1), ValidArgsFunction: completeFolders,
	}
	f.add(cmd)
	format := addFormat(cmd, "text", "json", "markdown")
	cmd.Flags().BoolVar(&detailed, "detailed-exitcode", false, "exit with 2 if there are changes")
	cmd.Flags().StringVar(&base, "base", "", "compare with this git `revision` in place of live state; needs no cluster")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := c.planAgainst(cmd.Context(), &f, base, args)
		if err != nil {
			return err
		}
		if err := c.printPlan(plan, *format); err != nil {
			return err
		}
		if report.HasErrors(plan) {
			return errors.New("the plan has errors")
		}
		if detailed && report.HasChanges(plan) {
			return exitError{code: 2}
		}
		return nil
	}
	return cmd
}

func (c *cli) livePlan(ctx context.Context, f *liveFlags, args []string) (*api.Plan, error) {
	_, files, path, err := f.layout.workTree(args)
	if err != nil {
		return nil, err
	}
	rendering := f.rendering.options()
	rendering.SaveResults = true
	p, err := c.wire(f, path, rendering, nil)
	if err != nil {
		return nil, err
	}
	defer p.close()
	// Reading the files, the state and the live objects each take a while in a
	// large repository, so they overlap. The process is too short to need a small heap.
	debug.SetGCPercent(300)
	ctx, cancel := context.WithCancel(ctx)
	var ahead sync.WaitGroup
	defer ahead.Wait()
	defer cancel()
	ahead.Go(func() { _, _ = files.Stat(path) })
	if err := p.reachState(ctx); err != nil {
		return nil, err
	}
	state, err := journal.Read(ctx, p.private)
	if err != nil {
		return nil, err
	}
	agent.ConnectKnown(ctx, state, p.connect)
	planning := p.planner(state)
	ahead.Go(func() { planning.Prepare(ctx) })
	desired, err := p.loader.Load(ctx, files, agent.Facts(state))
	if err != nil {
		return nil, err
	}
	return planning.Preview(ctx, planner.NewWorld("", desired, state))
}

func (c *cli) printPlan(plan *api.Plan, format string) error {
	switch format {
	case "json":
		data, err := report.PlanJSON(plan)
		if err != nil {
			return err
		}
		return c.print(string(data))
	case "markdown":
		return c.print(report.PlanMarkdown(plan, report.MarkdownOptions{}))
	}
	return c.print(report.PlanText(plan, c.style()))
}

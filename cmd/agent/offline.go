package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/resource"
)

// offlineFlags load a work tree with no cluster and no state.
type offlineFlags struct {
	layout    layoutFlags
	rendering renderFlags
	// showSecrets is render's flag.
	showSecrets bool
}

func (f *offlineFlags) add(cmd *cobra.Command) {
	f.layout.add(cmd)
	f.rendering.add(cmd)
	cmd.GroupID, cmd.Args, cmd.ValidArgsFunction = groupOffline, takes(0, 1), completeFolders
}

func (c *cli) loadOffline(ctx context.Context, f *offlineFlags, args []string) (*resource.Desired, error) {
	_, files, path, err := f.layout.workTree(args)
	if err != nil {
		return nil, err
	}
	options := f.rendering.options()
	options.Log = c.log
	pool := render.NewPool(options)
	defer pool.Close()
	loader, err := desired.New(desired.Options{
		Path: path, Namespace: f.layout.namespace, Timeout: f.layout.timeout,
		StateNamespace: state.Namespace, Renderer: pool,
	})
	if err != nil {
		return nil, err
	}
	// Masked output is the same each time, so that two can be compared. Credentials
	// that are shown must not be guessable, in case someone applies them.
	key := "masked"
	if f.showSecrets {
		key = rand.Text()
	}
	return loader.Load(ctx, files, resource.Facts{
		Key:       []byte(key),
		Output:    func(resource.Ref) (string, bool) { return "", false },
		Installed: func(api.UnitID) bool { return false },
	})
}

// problems lists each error once, though an App has it in every environment,
// and the remarks that stop nothing.
func problems(d *resource.Desired) (errs, warnings []string) {
	seen := map[string]bool{}
	add := func(list []string, texts ...string) []string {
		for _, text := range texts {
			if !seen[text] {
				seen[text], list = true, append(list, report.Line(text))
			}
		}
		return list
	}
	errs = add(errs, d.Errors...)
	for _, u := range d.Units {
		errs, warnings = add(errs, u.Errors...), add(warnings, u.Info.Warnings...)
		if u.Blocked != nil {
			warnings = add(warnings, string(u.ID)+" cannot be rendered here: "+u.Blocked.Message)
		}
	}
	return errs, warnings
}

// complain prints the problems to stderr, and fails if one is an error.
func (c *cli) complain(d *resource.Desired) error {
	errs, warnings := problems(d)
	for _, w := range warnings {
		fmt.Fprintln(c.stderr, "warning:", w)
	}
	for _, e := range errs {
		fmt.Fprintln(c.stderr, e)
	}
	if len(errs) > 0 {
		return fmt.Errorf("found %s", report.Count(len(errs), "error"))
	}
	return nil
}

func (c *cli) validateCommand() *cobra.Command {
	var f offlineFlags
	cmd := &cobra.Command{
		Use:   "validate [DIR]",
		Short: "List every error in a work tree, with file and line",
		Long: `Read and render a work tree as the agent would, with no cluster, and list every
error. What only an API server can judge is left to plan.`,
		Example: "  windlass validate\n  windlass validate ~/src/platform --path clusters",
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := c.loadOffline(cmd.Context(), &f, args)
			if err != nil {
				return err
			}
			if err := c.complain(d); err != nil {
				return err
			}
			objects := 0
			for _, u := range d.Units {
				objects += len(written(u))
			}
			return c.print(fmt.Sprintf("Valid: %s, %s.\n", report.Count(len(d.Units), "unit"), report.Count(objects, "object")))
		},
	}
	f.add(cmd)
	return cmd
}

func (c *cli) graphCommand() *cobra.Command {
	var f offlineFlags
	cmd := &cobra.Command{
		Use:     "graph [DIR]",
		Short:   "Show which units wait for which",
		Example: "  windlass graph\n  windlass graph -o dot | dot -Tsvg > units.svg",
	}
	f.add(cmd)
	format := addFormat(cmd, "text", "mermaid", "dot")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := c.loadOffline(cmd.Context(), &f, args)
		if err != nil {
			return err
		}
		draw := map[string]func(*resource.Desired) string{"text": report.GraphText, "mermaid": report.GraphMermaid, "dot": report.GraphDOT}[*format]
		if err := c.print(draw(d)); err != nil {
			return err
		}
		return c.complain(d)
	}
	return cmd
}

func (c *cli) renderCommand() *cobra.Command {
	var f offlineFlags
	var patterns []string
	cmd := &cobra.Command{
		Use:   "render [DIR]",
		Short: "Print a work tree's objects as YAML",
		Long: `Print the objects that the agent would apply, with no cluster. Secret values are
masked. If there is an error, no object is printed.`,
		Example: "  windlass render ./deploy\n  windlass render --unit 'app/prod/*'",
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := c.loadOffline(cmd.Context(), &f, args)
			if err != nil {
				return err
			}
			chosen, unmatched := choose(d, patterns)
			if err := c.complain(chosen); err != nil {
				return err
			}
			if unmatched != nil {
				return unmatched
			}
			text, err := objectsYAML(chosen.Units, f.showSecrets)
			if err != nil {
				return err
			}
			if !f.showSecrets && strings.Contains(text, masked) {
				fmt.Fprintln(c.stderr, "warning: secret values are masked, so this output is not fit to apply; --show-secrets prints them")
			}
			return c.print(text)
		},
	}
	f.add(cmd)
	cmd.Flags().StringSliceVar(&patterns, "unit", nil, "print only this unit, or those that fit a `pattern` with *; repeat it or use commas")
	cmd.Flags().BoolVar(&f.showSecrets, "show-secrets", false, "print secret values as they are")
	completeFlag(cmd, "unit", func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if bindEnvironment(cmd.Flags()) == nil {
			if d, err := c.loadOffline(cmd.Context(), &f, args); err == nil {
				return slices.DeleteFunc(unitIDs(d), func(id string) bool { return !strings.HasPrefix(id, prefix) }), cobra.ShellCompDirectiveNoFileComp
			}
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	})
	return cmd
}

func unitIDs(d *resource.Desired) (ids []string) {
	for _, u := range d.Units {
		ids = append(ids, report.Line(u.ID))
	}
	return ids
}

// choose keeps the units that fit a pattern. Its error names a pattern that none fits.
func choose(d *resource.Desired, patterns []string) (chosen *resource.Desired, unmatched error) {
	if len(patterns) == 0 {
		return d, nil
	}
	for _, p := range patterns {
		if !slices.ContainsFunc(d.Units, func(u *resource.Unit) bool { return u.ID.Matches(p) }) {
			unmatched = noSuchUnit(p, unitIDs(d))
		}
	}
	chosen = &resource.Desired{Errors: d.Errors}
	for _, u := range d.Units {
		if slices.ContainsFunc(patterns, func(p string) bool { return u.ID.Matches(p) }) {
			chosen.Units = append(chosen.Units, u)
		}
	}
	return chosen, unmatched
}

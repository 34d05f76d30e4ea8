package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/agent"
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/server"
	"github.com/windlass-cd/windlass/internal/source"
	"github.com/windlass-cd/windlass/internal/status"
)

type runFlags struct {
	liveFlags
	git                        gitFlags
	serve                      serveFlags
	review                     reviewFlags
	repo, branch, statusBranch string
	allowedSigners, allowedGPG string
	interval, fullCheck, lease time.Duration
	once, readOnly             bool
}

func (c *cli) runCommand() *cobra.Command { return c.runCommandOn(&runFlags{}) }

// runCommandOn parses into f, which lets `install` take the same flags.
func (c *cli) runCommandOn(f *runFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run --repo URL",
		Short: "Run the agent",
		Long: `Follow a branch: plan each commit, apply it in dependency order, roll back what
fails, heal drift, and commit the outcome to the status branch.`,
		Example: `  windlass run --repo https://git.example.com/platform.git --git-token-file token
  windlass run --repo . --path deploy --once
  windlass run --repo git@git.example.com:team/platform.git --read-only`,
		GroupID: groupAgent, Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), f) },
	}
	f.add(cmd)
	f.git.add(cmd)
	f.serve.add(cmd)
	addAWSFlags(cmd, &f.aws)
	f.review.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.repo, "repo", "", "`URL` or path of the git repository")
	flags.StringVar(&f.branch, "branch", "", "branch to follow (default: the repository's default)")
	flags.StringVar(&f.statusBranch, "status-branch", status.DefaultBranch, "branch that status is committed to; empty for none")
	flags.StringVar(&f.allowedSigners, "allowed-signers", "", "SSH allowed-signers `file`; a commit that none of them signed is not applied")
	flags.StringVar(&f.allowedGPG, "allowed-gpg-keys", "", "`file` of OpenPGP public keys; a commit that none of them signed is not applied")
	flags.DurationVar(&f.interval, "interval", 5*time.Second, "time between polls")
	flags.DurationVar(&f.fullCheck, "full-check-interval", 10*time.Minute, "time between full checks, which catch what a watch can miss; 0 for none")
	flags.DurationVar(&f.lease, "lease-duration", 15*time.Second, "how long a silent leader is waited for")
	flags.BoolVar(&f.once, "once", false, "stop when nothing more can happen; exit with 0 only if all units are Healthy")
	flags.BoolVar(&f.readOnly, "read-only", false, "take no lease and write only the status branch")
	_ = cmd.MarkFlagRequired("repo") // fails only for a flag that is not defined
	return cmd
}

// check returns --path as a name in the repository.
func (f *runFlags) check() (string, error) {
	name := path.Clean(filepath.ToSlash(f.layout.path))
	switch {
	case path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../"):
		return "", fmt.Errorf("--path %s: want a folder inside the repository", f.layout.path)
	case f.interval <= 0:
		return "", errors.New("--interval: want more than 0")
	case f.layout.timeout <= 0:
		return "", errors.New("--timeout: want more than 0")
	case f.lease < time.Second:
		return "", errors.New("--lease-duration: want at least 1s")
	}
	return name, nil
}

// running is a `run` that has been wired.
type running struct {
	*cli
	*parts
	flags    *runFlags
	git      *agent.Git
	services *services
	reviews  *reviews
	// agent is set while this process leads.
	agent atomic.Pointer[agent.Agent]
	// onStatus and onEvent are told what the agent reports.
	onStatus []func(*api.Status)
	onEvent  []func(api.Event)
}

func (c *cli) run(ctx context.Context, f *runFlags) error {
	name, err := f.check()
	if err != nil {
		return err
	}
	r := &running{cli: c, flags: f, git: &agent.Git{}}
	closeProgress := func() {}
	defer context.AfterFunc(ctx, func() {
		c.log.Info().Msg("stopping once the writes in flight are done; a second signal exits at once")
	})()
	// Off a terminal the log tells the same story, and stays one JSON object a line.
	if f.once && drawable(c.stderr) {
		progress := c.progress()
		closeProgress = progress.Close
		defer closeProgress()
		r.onStatus = append(r.onStatus, progress.Update)
	}

	rendering := f.rendering.options()
	rendering.RepoURL, rendering.RepoAuth = f.repo, f.git.auth()
	if r.reviews, err = newReviews(f, rendering); err != nil {
		return err
	}
	r.onStatus = append(r.onStatus, r.reviews.OnStatus)
	if r.git.Repo, err = source.Open(source.Options{URL: f.repo, Branch: f.branch, CacheDir: rendering.CacheDir, Auth: f.git.auth(), Log: c.log}); err != nil {
		return err
	}
	defer r.git.Repo.Close()
	stir, stopResting := r.restWhenQuiet()
	defer stopResting()
	r.onStatus = append(r.onStatus, stir)
	if f.allowedSigners != "" || f.allowedGPG != "" {
		if r.git.Keys, err = source.NewKeyring(f.allowedSigners, f.allowedGPG); err != nil {
			return err
		}
	}
	metrics := server.NewMetrics(f.cluster.name, buildVersion())
	f.aws.OnRefresh = r.onRefresh
	if r.parts, err = c.wire(&f.liveFlags, name, rendering, metrics.OnRequest); err != nil {
		return err
	}
	defer r.close()
	r.git.Loader = r.loader
	if r.services, err = r.serve(ctx, metrics); err != nil {
		return err
	}
	defer r.services.Close()
	r.onStatus, r.onEvent = append(r.onStatus, metrics.OnStatus), append(r.onEvent, r.services.OnEvent)
	if err := r.reachState(ctx); err != nil {
		return err
	}

	final, err := r.lead(ctx)
	closeProgress()
	if ctx.Err() != nil && !f.once {
		return nil // asked to stop, and did
	}
	if final == nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return errors.Join(r.conclude(final), err)
}

// conclude prints how a run with --once ended.
func (r *running) conclude(final *api.Status) error {
	style := r.style()
	style.Flags = r.flags.cluster.hints()
	if err := r.print(report.StatusText(final, style)); err != nil {
		return err
	}
	if final.State != api.Healthy {
		return fmt.Errorf("not every unit is Healthy: the worst is %s", final.State)
	}
	return nil
}

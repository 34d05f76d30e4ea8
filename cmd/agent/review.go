package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/agent"
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/forge"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/review"
)

const forgeTokenVariable = "WINDLASS_FORGE_TOKEN"

// The caps on one render for a pull request, unless the agent's own are lower.
const (
	reviewRenderTimeout = 30 * time.Second
	reviewMaxMemory     = 512 << 20
	reviewMaxOutput     = 32 << 20
)

// reviewFlags say where the pull requests are, and which of them are planned.
type reviewFlags struct {
	kind              string
	given             forge.Options
	forks             bool
	interval, timeout time.Duration
}

func (f *reviewFlags) add(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.given
	addChoice(cmd, &f.kind, "forge", "post a plan to each pull request on this forge",
		string(forge.GitHub), string(forge.GitLab), string(forge.Gitea), string(forge.Forgejo))
	flags.StringVar(&o.URL, "forge-url", "", "`URL` of the forge's front page (default: the host of --repo)")
	flags.StringVar(&o.Repository, "forge-repo", "", "the repository's `owner/name` on the forge (default: the path of --repo)")
	flags.StringVar(&o.TokenFile, "forge-token-file", "", "`file` with the forge's access token; or set "+forgeTokenVariable+" (default: git's token)")
	flags.StringVar(&o.CAFile, "forge-ca-file", "", "PEM `file` of certificates to trust for the forge (default: git's)")
	flags.StringVar(&o.App.ID, "github-app-id", "", "id or client id of the GitHub App to log in as, in place of a token")
	flags.StringVar(&o.App.KeyFile, "github-app-key-file", "", "`file` with the GitHub App's private key")
	flags.BoolVar(&f.forks, "plan-forks", false, "also plan pull requests from forks")
	flags.DurationVar(&f.interval, "forge-interval", review.DefaultInterval, "time between polls for pull requests")
	flags.DurationVar(&f.timeout, "plan-timeout", review.DefaultTimeout, "longest that the plan of one pull request may take")
}

// forge returns nil if pull requests are not to be planned.
func (f *runFlags) forge() (forge.Forge, error) {
	o, git := f.review.given, f.git.auth()
	switch {
	case f.review.kind == "" && (o != forge.Options{} || f.review.forks):
		return nil, errors.New("the flags for pull requests need --forge")
	case f.review.kind == "":
		return nil, nil
	case f.once || f.readOnly:
		return nil, errors.New("--forge needs an agent that keeps running and leads, so neither --once nor --read-only")
	case f.review.interval <= 0 || f.review.timeout <= 0:
		return nil, errors.New("--forge-interval and --plan-timeout: want more than 0")
	}
	o.Kind, o.GitURL, o.Token = forge.Kind(f.review.kind), f.repo, os.Getenv(forgeTokenVariable)
	o.CAFile, o.Proxy = cmp.Or(o.CAFile, git.CAFile), git.Proxy
	if o.Token+o.TokenFile == "" && (o.URL == "" || sameHost(o.URL, f.repo)) {
		o.Token, o.TokenFile = git.Token, git.TokenFile
	}
	client, err := forge.New(o)
	if err != nil {
		return nil, fmt.Errorf("--forge %s: %w", o.Kind, err)
	}
	return client, nil
}

// sameHost keeps git's token from a server that it was not meant for.
func sameHost(a, b string) bool {
	x, errX := url.Parse(a)
	y, errY := url.Parse(b)
	return errX == nil && errY == nil && x.Scheme == y.Scheme && x.Host == y.Host
}

// reviews plans pull requests whenever this process leads.
type reviews struct {
	// forge is nil if it plans none.
	forge     forge.Forge
	rendering render.Options
	current   atomic.Pointer[review.Reviewer]
}

func newReviews(f *runFlags, rendering render.Options) (*reviews, error) {
	client, err := f.forge()
	if err != nil {
		return nil, err
	}
	rendering.Workers = 1
	rendering.Timeout = min(cmp.Or(rendering.Timeout, render.DefaultTimeout), reviewRenderTimeout)
	rendering.MaxMemory = min(cmp.Or(rendering.MaxMemory, render.DefaultMaxMemory), reviewMaxMemory)
	rendering.MaxOutput = min(cmp.Or(rendering.MaxOutput, render.DefaultMaxOutput), reviewMaxOutput)
	return &reviews{forge: client, rendering: rendering}, nil
}

func (v *reviews) OnStatus(s *api.Status) {
	if reviewer := v.current.Load(); reviewer != nil {
		reviewer.OnStatus(s)
	}
}

// Poke has the pull requests polled now.
func (v *reviews) Poke() {
	if reviewer := v.current.Load(); reviewer != nil {
		reviewer.Poke()
	}
}

// review plans pull requests beside an agent, until stop is called.
func (r *running) review(ctx context.Context, a *agent.Agent, p *planner.Planner) (stop func()) {
	v, f := r.reviews, r.flags
	if v.forge == nil {
		return func() {}
	}
	rendering := v.rendering
	rendering.Log = r.log
	reviewer := review.New(review.Options{
		Name: f.cluster.name, Forge: v.forge, Repo: r.git.Repo, Branch: f.branch, StatusBranch: f.statusBranch, Keys: r.git.Keys,
		Agent: a, Planner: p, Facts: func() resource.Facts { return agent.Facts(p.State) }, Store: r.private,
		Loading: r.loading, Rendering: rendering,
		Forks: f.review.forks, Interval: f.review.interval, Timeout: f.review.timeout, Log: r.log,
	})
	v.current.Store(reviewer)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { reviewer.Run(ctx) })
	return func() {
		v.current.Store(nil)
		cancel()
		running.Wait()
	}
}

package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/windlass-cd/windlass/internal/applier"
	"github.com/windlass-cd/windlass/internal/aws"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
)

// liveFlags are those of the commands that plan against live state.
type liveFlags struct {
	cluster   clusterFlags
	layout    layoutFlags
	rendering renderFlags
	approval  string
	selector  string
	// aws is filled in by `run` alone.
	aws aws.Options
}

func (f *liveFlags) add(cmd *cobra.Command) {
	f.cluster.add(cmd)
	f.layout.add(cmd)
	f.rendering.add(cmd)
	f.approval = string(resource.ApproveDestructive)
	addChoice(cmd, &f.approval, "approval", "which plans wait for approval, where no manifest says",
		string(resource.ApproveDestructive), string(resource.ApproveAlways), string(resource.ApproveNever))
	cmd.Flags().StringVar(&f.selector, "select", "", "label `selector` of the Clusters and Environments that this agent takes (default: all)")
}

// parts are the providers, the stores and the loader, wired together.
type parts struct {
	flags *liveFlags
	// client is nil if there is no cluster yet, and the state is in a folder.
	client  kubernetes.Interface
	fleet   *kube.Fleet
	cloud   *aws.Provider
	private journal.Store
	mailbox journal.Mailbox
	pool    *render.Pool
	loading desired.Options
	loader  *desired.Loader
	// home is the scope of the cluster that holds the state, once it was reached.
	home string
	// held, if set, says whether the lease of the present term is still held.
	held atomic.Pointer[func() bool]
}

// wire makes no request. onRequest may be nil.
func (c *cli) wire(f *liveFlags, path string, rendering render.Options, onRequest func(cluster, verb string, code int)) (*parts, error) {
	if err := f.cluster.checkNotMoved(); err != nil {
		return nil, err
	}
	name := f.cluster.name
	config, err := kube.LoadConfig(f.cluster.kubeconfig, f.cluster.context)
	if err != nil && (f.cluster.stateDir == "" || !errors.Is(err, kube.ErrNoConfig)) {
		return nil, err
	}
	p := &parts{flags: f}
	if config != nil {
		if p.client, err = kubernetes.NewForConfig(config); err != nil {
			return nil, err
		}
	}
	if f.cluster.stateDir != "" {
		private, public := f.cluster.folders()
		p.private, p.mailbox.Store = private, public
	} else {
		p.private = state.NewSecrets(p.client, state.Namespace, name)
		p.mailbox.Store = state.NewConfigMaps(p.client, state.Namespace, name)
	}

	f.aws.Agent, f.aws.Log = name, c.log
	p.cloud = aws.New(f.aws)
	p.fleet = kube.NewFleet(kube.Options{
		Agent: name, Namespace: state.Namespace, Local: config, EKS: p.cloud.RESTConfig, Log: c.log, OnRequest: onRequest, MayWrite: p.mayWrite,
	})
	rendering.Log = c.log
	p.pool = render.NewPool(rendering)
	p.loading = desired.Options{
		Path: path, Namespace: f.layout.namespace, Timeout: f.layout.timeout, StateNamespace: state.Namespace,
		Renderer: p.pool, Select: f.selector,
		Connect: func(ctx context.Context, target resource.Target) (desired.Cluster, error) {
			cluster, err := p.fleet.Connect(ctx, target)
			if err != nil {
				return nil, err
			}
			return cluster, nil
		},
	}
	if p.loader, err = desired.New(p.loading); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *parts) mayWrite() error {
	if held := p.held.Load(); held != nil && !(*held)() {
		return applier.ErrNotLeading
	}
	return nil
}

func (p *parts) close() {
	p.fleet.Close()
	_ = p.pool.Close() // its children die with this process anyway
}

func (p *parts) connect(ctx context.Context, target resource.Target) error {
	_, err := p.fleet.Connect(ctx, target)
	return err
}

// reachState fails at once, and in plain words, if the cluster that holds the
// state cannot be used.
func (p *parts) reachState(ctx context.Context) error {
	if p.flags.cluster.stateDir != "" {
		return nil
	}
	local, err := p.fleet.Connect(ctx, resource.Target{Name: resource.Local})
	if err == nil {
		p.home = local.Scope()
	}
	return err
}

func (p *parts) planner(j *journal.Journal) *planner.Planner {
	return &planner.Planner{
		Providers: resource.Providers{resource.Kubernetes: p.fleet, resource.AWS: p.cloud},
		State:     j, Approval: resource.Approval(p.flags.approval), Home: p.home,
	}
}

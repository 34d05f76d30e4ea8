package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/report"
)

// stateTimeout bounds one exchange with the state.
const stateTimeout = 30 * time.Second

// agentLink is a command's way to an agent, through its state.
type agentLink struct {
	journal.Mailbox
	name string
	// place says where the state is, for messages.
	place string
	probe func(context.Context) (bool, error)
}

// lockFile is locked by the agent that runs on --state-dir.
func (f *clusterFlags) lockFile() string { return filepath.Join(f.stateDir, f.name, "agent.lock") }

func (f *clusterFlags) client() (kubernetes.Interface, error) {
	config, err := kube.LoadConfig(f.kubeconfig, f.context)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

func (f *clusterFlags) link() (*agentLink, error) {
	if f.stateDir != "" {
		if err := f.checkNotMoved(); err != nil {
			return nil, err
		}
		_, public := f.folders()
		probe := func(context.Context) (bool, error) { return locked(f.lockFile()) }
		return &agentLink{journal.Mailbox{Store: public}, f.name, f.stateDir, probe}, nil
	}
	client, err := f.client()
	if err != nil {
		return nil, err
	}
	lease := state.NewLease(state.Options{Client: client, Agent: f.name, Namespace: state.Namespace})
	probe := func(ctx context.Context) (bool, error) {
		holder, err := lease.Holder(ctx)
		return holder.Live, err
	}
	return &agentLink{journal.Mailbox{Store: state.NewConfigMaps(client, state.Namespace, f.name)}, f.name, "this cluster", probe}, nil
}

func locked(file string) (bool, error) {
	lock := flock.New(file, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

// hints repeats the flags that chose this agent, for commands that are suggested.
func (f *clusterFlags) hints() string {
	var words []string
	for _, flag := range [][2]string{{"kubeconfig", f.kubeconfig}, {"context", f.context}, {"name", f.name}, {"state-dir", f.stateDir}} {
		name, value := flag[0], flag[1]
		implied := os.Getenv(variable(name))
		if implied == "" && name == "name" {
			implied = defaultAgent
		}
		if value != "" && value != implied {
			words = append(words, "--"+name, report.ShellWord(value))
		}
	}
	return strings.Join(words, " ")
}

// absent reports whether the agent is known not to run. Someone who may read
// the status but not the lease is told nothing.
func (a *agentLink) absent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	alive, err := a.probe(ctx)
	return err == nil && !alive
}

func (a *agentLink) status(ctx context.Context) (*api.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	s, err := a.Status(ctx)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, noStatusError{a}
	}
	return s, err
}

type noStatusError struct{ agent *agentLink }

func (e noStatusError) Error() string {
	return fmt.Sprintf("no agent named %q has run in %s; check --name, --context and --state-dir", e.agent.name, e.agent.place)
}

// findUnit returns the status of the unit that id names exactly.
func findUnit(s *api.Status, id string) (api.UnitStatus, error) {
	if u, ok := s.Units[api.UnitID(id)]; ok {
		return u, nil
	}
	var ids []string
	for _, known := range slices.Sorted(maps.Keys(s.Units)) {
		ids = append(ids, string(known))
	}
	return api.UnitStatus{}, noSuchUnit(id, ids)
}

func noSuchUnit(id string, ids []string) error {
	var near []string
	for _, other := range ids {
		if strings.HasSuffix(other, "/"+id) && len(near) < 5 {
			near = append(near, other)
		}
	}
	if len(near) == 0 {
		if nearest := manifest.Nearest(id, ids); nearest != "" {
			near = []string{nearest}
		}
	}
	if len(near) == 0 {
		return fmt.Errorf("no such unit %q", id)
	}
	return fmt.Errorf("no such unit %q (did you mean %s?)", id, strings.Join(near, " or "))
}

// peek reads the status for shell completion, which can show no error and
// must not hang.
func (f *clusterFlags) peek(cmd *cobra.Command) *api.Status {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	if bindEnvironment(cmd.Flags()) == nil {
		if agent, err := f.link(); err == nil {
			if s, err := agent.Status(ctx); err == nil {
				return s
			}
		}
	}
	return &api.Status{}
}

// completeUnits offers the units that a command fits, or all if fits is nil.
func (f *clusterFlags) completeUnits(fits func(api.UnitStatus) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		for id, u := range f.peek(cmd).Units {
			if strings.HasPrefix(string(id), prefix) && (fits == nil || fits(u)) {
				ids = append(ids, cobra.CompletionWithDesc(report.Line(id), report.Line(string(u.State))))
			}
		}
		slices.Sort(ids)
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}

package main

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// checked is a string flag that refuses some values.
type checked struct {
	value *string
	check func(string) error
}

func (c checked) String() string { return *c.value }
func (c checked) Type() string   { return "string" }

func (c checked) Set(s string) error {
	if err := c.check(s); err != nil {
		return err
	}
	*c.value = s
	return nil
}

// positive is a duration flag that refuses 0 and less.
type positive struct{ value *time.Duration }

func (p positive) String() string { return p.value.String() }
func (p positive) Type() string   { return "duration" }

func (p positive) Set(s string) error {
	d, err := time.ParseDuration(s)
	if err != nil || d <= 0 {
		return errors.New("want a duration of more than 0, such as 30s")
	}
	*p.value = d
	return nil
}

func defineChoice(cmd *cobra.Command, flags *pflag.FlagSet, value *string, name, short, usage string, choices ...string) {
	list := strings.Join(choices, ", ")
	flags.VarP(checked{value, func(s string) error {
		if !slices.Contains(choices, s) {
			return fmt.Errorf("want one of %s", list)
		}
		return nil
	}}, name, short, usage+": "+list)
	completeFlag(cmd, name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // fails only for a flag that is not defined
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// addChoice adds a flag that takes one of a few words. Its default is *value.
func addChoice(cmd *cobra.Command, value *string, name, usage string, choices ...string) {
	defineChoice(cmd, cmd.Flags(), value, name, "", usage, choices...)
}

// addFormat adds -o, whose default is the first format.
func addFormat(cmd *cobra.Command, formats ...string) *string {
	format := formats[0]
	defineChoice(cmd, cmd.Flags(), &format, "output", "o", "output format", formats...)
	return &format
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func checkLabel(s string) error {
	if !dnsLabel.MatchString(s) {
		return errors.New("want at most 63 lower-case letters, digits and dashes, with no dash at either end")
	}
	return nil
}

const defaultAgent = "default"

// clusterFlags say which agent is meant, and how to reach its cluster and state.
type clusterFlags struct {
	kubeconfig, context, name, stateDir string
}

func (f *clusterFlags) add(cmd *cobra.Command) {
	f.name = defaultAgent
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&f.context, "context", "", "kubeconfig context (default: the current one)")
	flags.Var(checked{&f.name, checkLabel}, "name", "the agent's name, which keys its state and its folder on the status branch")
	flags.StringVar(&f.stateDir, "state-dir", "", "`folder` that holds the agent's state, in place of the cluster")
	completeFlag(cmd, "state-dir", completeFolders)
}

// folders returns the stores under --state-dir: the one that may hold secrets,
// and the one behind the mailbox.
func (f *clusterFlags) folders() (private, public journal.Folder) {
	dir := filepath.Join(f.stateDir, f.name)
	return journal.Folder(filepath.Join(dir, "private")), journal.Folder(filepath.Join(dir, "public"))
}

// layoutFlags say where the manifests are, and what Apps default to.
type layoutFlags struct {
	path, namespace string
	timeout         time.Duration
}

func (f *layoutFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.path, "path", ".", "`folder` of the repository that holds the manifests")
	flags.Var(checked{&f.namespace, checkLabel}, "namespace", "namespace for objects that name none, where their App names none either")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long an App that sets no timeout has to become healthy")
	completeFlag(cmd, "path", completeFolders)
}

// workTree opens the work tree around the optional argument DIR. It returns the
// tree's folder on disk, its files, and --path as a name among them.
func (f *layoutFlags) workTree(args []string) (root string, files tree.Tree, name string, err error) {
	dir := "."
	if len(args) > 0 {
		dir = args[0]
	}
	if filepath.IsAbs(f.path) {
		return "", nil, "", fmt.Errorf("--path %s: want a folder relative to %s", f.path, dir)
	}
	root, name, err = tree.WorkTree(dir)
	if err != nil {
		return "", nil, "", err
	}
	files, name = tree.Dir(root), path.Join(name, filepath.ToSlash(f.path))
	if _, err := files.Resolve(name); err != nil {
		return "", nil, "", fmt.Errorf("--path: %w", err)
	}
	return root, files, name, nil
}

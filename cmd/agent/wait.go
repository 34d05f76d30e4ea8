package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source"
)

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

// commitOf turns a revision into a commit or its prefix.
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

func hasRead(s *api.Status, commit string) bool {
	matches := func(c string) bool { return strings.HasPrefix(c, commit) }
	return matches(s.Revision) || slices.ContainsFunc(s.Earlier, matches)
}

// waitFor follows the status until it has settled for a revision. When time
// runs out, it returns the last status that it saw with the error.
func (c *cli) waitFor(ctx context.Context, agent *agentLink, revision string, limit time.Duration) (last *api.Status, err error) {
	commit, err := commitOf(revision)
	if err != nil {
		return nil, fmt.Errorf("--wait: %w", err)
	}
	progress := c.progress()
	defer progress.Close()
	var said string
	var trouble error
	err = follow(ctx, limit, agent.WatchStatus, func(ctx context.Context) (bool, error) {
		s, err := agent.status(ctx)
		if ctx.Err() != nil {
			return false, nil
		}
		trouble = err
		if err != nil && !resource.IsTransient(err) && !errors.As(err, new(noStatusError)) {
			return false, err
		}
		if err == nil {
			last = s
		}
		read := err == nil && hasRead(s, commit)
		if read && s.Settled {
			return true, nil
		}
		var note string
		switch {
		case err != nil:
			note = "Waiting: " + report.Line(err.Error())
		case agent.absent(ctx):
			trouble = fmt.Errorf("agent %q is not running", agent.name)
			note = "Waiting: " + trouble.Error()
		case !read:
			trouble = errors.New("the agent has not read that commit; is it pushed to the branch that the agent follows?")
			note = "Waiting for the agent to read " + report.Short(commit)
		}
		if note != said && note != "" {
			fmt.Fprintln(progress, note+".")
		}
		said = note
		if read {
			progress.Update(s)
		}
		return false, nil
	})
	if errors.Is(err, errGaveUp) {
		return last, errors.Join(fmt.Errorf("gave up on %s after %s", report.Short(commit), limit), trouble)
	} else if err != nil {
		return nil, err
	}
	return last, nil
}

var errGaveUp = errors.New("gave up waiting")

// follow calls done at once and whenever watch sees a change, until it returns
// true. It also calls it now and then, since an agent that dies changes nothing.
func follow(ctx context.Context, limit time.Duration, watch func(context.Context, func()), done func(context.Context) (bool, error)) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if limit > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, limit, errGaveUp)
		defer cancel()
	}
	changed := make(chan struct{}, 1)
	watching.Go(func() {
		watch(ctx, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	})
	for {
		if ok, err := done(ctx); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
	"github.com/windlass-cd/windlass/internal/resource"
)

// operation is what sets one operator's command apart from the others.
type operation struct {
	verb api.Verb
	// done starts the line that confirms it.
	done string
	// fits picks the units that completion offers.
	fits func(api.UnitStatus) bool
	// prepare checks the request against the status, and completes it.
	prepare func(ctx context.Context, s *api.Status, r *api.Request) error
}

// operate makes cmd send a request to the agent.
func (c *cli) operate(cmd *cobra.Command, op operation) *clusterFlags {
	var cluster clusterFlags
	cluster.add(cmd)
	cmd.GroupID = groupOperator
	cmd.ValidArgsFunction = cluster.completeUnits(op.fits)
	if cmd.Args == nil {
		cmd.Args = takes(1, 1)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		agent, err := cluster.link()
		if err != nil {
			return err
		}
		s, err := agent.status(cmd.Context())
		if err != nil {
			return err
		}
		r := api.Request{Verb: op.verb, By: userName()}
		if len(args) > 0 {
			r.Unit = args[0]
		}
		if err := op.prepare(cmd.Context(), s, &r); err != nil {
			return err
		}
		return c.deliver(cmd.Context(), agent, r, op.done)
	}
	return &cluster
}

func userName() string {
	name := cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), os.Getenv("USERNAME"))
	if name == "" {
		if u, err := user.Current(); err == nil {
			return u.Username
		}
	}
	return name
}

// deliver sends a request, and waits for the answer while an agent is there to give one.
func (c *cli) deliver(ctx context.Context, agent *agentLink, r api.Request, done string) error {
	sending, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	name, err := agent.Send(sending, r)
	if err != nil {
		return fmt.Errorf("sending the request: %w", err)
	}
	var answered bool
	var refusal string
	err = follow(ctx, stateTimeout, agent.WatchRequests, func(ctx context.Context) (bool, error) {
		var err error
		answered, refusal, err = agent.Answer(ctx, name)
		if err != nil && !resource.IsTransient(err) && ctx.Err() == nil {
			return false, err
		}
		return answered || agent.absent(ctx), nil
	})
	what := string(r.Verb) + " " + report.Line(r.Unit)
	switch {
	case refusal != "":
		if err := agent.Remove(ctx, name); err != nil {
			c.log.Debug().Err(err).Msg("the refused request was not removed")
		}
		return fmt.Errorf("the agent refused to %s: %s", what, refusal)
	case answered:
		return c.print(done + " " + report.Line(r.Unit) + ".\n")
	case err == nil:
		return c.print(fmt.Sprintf("Queued: %s. Agent %q is not running, and takes it up when it starts.\n", what, agent.name))
	case errors.Is(err, errGaveUp):
		err = fmt.Errorf("no answer within %s", stateTimeout)
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	return fmt.Errorf("%w; the request to %s stays queued", err, what)
}

// confirm asks a question. Without a terminal it fails, naming the flags that answer it.
func (c *cli) confirm(ctx context.Context, question, flags string) error {
	if !isTerminal(c.stdin) {
		return fmt.Errorf("there is no terminal to ask on; pass %s", flags)
	}
	fmt.Fprintf(c.stderr, "%s [y/N] ", report.Line(question))
	answer := make(chan string, 1)
	// A read of the terminal cannot be cancelled, so this may outlive the question.
	go func() {
		line, _ := bufio.NewReader(c.stdin).ReadString('\n') // the end of input means no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case a := <-answer:
		if a != "y" && a != "yes" {
			return errors.New("not confirmed; nothing was sent")
		}
		return nil
	}
}

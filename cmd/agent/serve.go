package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/internal/notify"
	"github.com/windlass-cd/windlass/internal/server"
)

// notifyGrace is how long a stopping agent goes on sending what is queued.
const notifyGrace = 10 * time.Second

// serveFlags say what an agent answers over HTTP, and whom it notifies.
type serveFlags struct {
	listen, webhookSecret, slackURL, webhookURL string
	profiles, events                            bool
}

func (f *serveFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "", "`address` for /healthz, /readyz, /metrics and /webhook, such as :8080 (default: none)")
	flags.StringVar(&f.webhookSecret, "webhook-secret-file", "", "`file` with the secret of the forge's push webhook; turns /webhook on")
	flags.BoolVar(&f.profiles, "pprof", false, "serve /debug/pprof/ to clients on loopback")
	flags.StringVar(&f.slackURL, "notify-slack-url-file", "", "`file` with the URL of a Slack-compatible webhook to tell of state changes")
	flags.StringVar(&f.webhookURL, "notify-webhook-url-file", "", "`file` with a URL to post state changes to as JSON")
	flags.BoolVar(&f.events, "events", true, "write Kubernetes Events in "+state.Namespace)
}

// services are the server and the notifier, which run whether or not the agent leads.
type services struct {
	*server.Metrics
	relay    *server.Relay
	notifier *notify.Notifier
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// serve starts the services. They outlive ctx, so that probes are answered while
// the agent finishes its writes, and run until Close.
func (r *running) serve(ctx context.Context, metrics *server.Metrics) (*services, error) {
	f, name := &r.flags.serve, r.flags.cluster.name
	if f.listen == "" && (f.webhookSecret != "" || f.profiles) {
		return nil, errors.New("--webhook-secret-file and --pprof need --listen")
	}
	if r.flags.readOnly && f.webhookSecret != "" {
		return nil, errors.New("--webhook-secret-file has no effect with --read-only, which polls by --interval alone")
	}
	// Only an agent that keeps its state in a cluster writes anything else there.
	var cluster kubernetes.Interface
	if r.flags.cluster.stateDir == "" && !r.flags.readOnly {
		cluster = r.client
	}
	sinks, err := f.sinks(name, cluster)
	if err != nil {
		return nil, err
	}
	var shared journal.WatchedStore
	if cluster != nil && f.webhookSecret != "" {
		shared = state.NewConfigMaps(cluster, state.Namespace, name)
	}
	s := &services{Metrics: metrics, relay: server.NewRelay(shared, r.log)}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if f.listen != "" {
		if err := r.listen(ctx, s); err != nil {
			s.stop()
			return nil, err
		}
	}
	s.notifier = notify.Start(notify.Options{Sinks: sinks, Count: s.OnNotification, Log: r.log})
	return s, nil
}

func (r *running) listen(ctx context.Context, s *services) error {
	f := &r.flags.serve
	ready := server.NewReadiness(r.private, r.log)
	handler, err := server.Handler(server.Options{
		Ready: ready.Err, Metrics: s.Metrics, WebhookSecretFile: f.webhookSecret, Poll: s.relay.Request, Profiles: f.profiles, Log: r.log,
	})
	if err != nil {
		return fmt.Errorf("--webhook-secret-file: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	r.log.Info().Stringer("address", listener.Addr()).Msg("listening")
	s.running.Go(func() { ready.Run(ctx) })
	s.running.Go(func() { s.relay.Run(ctx) })
	s.running.Go(func() {
		if err := server.Serve(ctx, listener, handler, r.log); err != nil {
			r.log.Error().Err(err).Msg("the server stopped")
		}
	})
	return nil
}

func (f *serveFlags) sinks(agent string, cluster kubernetes.Interface) (sinks []notify.Sink, _ error) {
	if f.events && cluster != nil {
		sinks = append(sinks, notify.Events(agent, cluster, state.Namespace))
	}
	if f.slackURL != "" {
		sink, err := notify.Slack(agent, f.slackURL)
		if err != nil {
			return nil, fmt.Errorf("--notify-slack-url-file: %w", err)
		}
		sinks = append(sinks, sink)
	}
	if f.webhookURL != "" {
		sink, err := notify.Webhook(agent, f.webhookURL)
		if err != nil {
			return nil, fmt.Errorf("--notify-webhook-url-file: %w", err)
		}
		sinks = append(sinks, sink)
	}
	return sinks, nil
}

// OnEvent counts an event and passes it on. It does not block.
func (s *services) OnEvent(e api.Event) {
	s.Metrics.OnEvent(e)
	s.notifier.Notify(e)
}

// Lead marks this replica as the one that acts, until stop is called.
func (s *services) Lead(ctx context.Context, poke func()) (stop func()) {
	s.SetLeader(true)
	stopRelay := s.relay.Lead(ctx, poke)
	return func() {
		stopRelay()
		s.SetLeader(false)
	}
}

// Close sends the last notifications and stops the server.
func (s *services) Close() {
	s.notifier.Close(notifyGrace)
	s.stop()
	s.running.Wait()
}

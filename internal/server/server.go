// Package server is what an agent answers over HTTP: probes, metrics, profiles
// and push webhooks. Nothing that it receives changes what the agent applies.
package server

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
)

// Options say what to serve.
type Options struct {
	// Ready answers /readyz. It must not block.
	Ready   func() error
	Metrics *Metrics
	// WebhookSecretFile holds the secrets that /webhook accepts, one to a line.
	// Without it there is no webhook.
	WebhookSecretFile string
	// Poll is called for each verified webhook. It must not block.
	Poll func()
	// Profiles serves /debug/pprof/ to clients on loopback.
	Profiles bool
	Log      zerolog.Logger
}

// Handler returns the routes. It fails if the webhook's secret is unusable, so
// that a wrong file name is noticed at the start and not at the first push.
func Handler(o Options) (http.Handler, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if o.Ready() != nil {
			answer(w, http.StatusServiceUnavailable, "the state is not readable; the agent's log says why")
			return
		}
		answer(w, http.StatusOK, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(o.Metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))

	if o.WebhookSecretFile == "" {
		mux.HandleFunc("/webhook", func(w http.ResponseWriter, _ *http.Request) {
			answer(w, http.StatusNotFound, "webhooks are off: start the agent with --webhook-secret-file")
		})
	} else {
		if _, err := readSecrets(o.WebhookSecretFile); err != nil {
			return nil, err
		}
		mux.Handle("POST /webhook", newWebhook(o))
	}

	if o.Profiles {
		// Left out: /debug/pprof/cmdline, since a URL there may hold a password.
		mux.Handle("GET /debug/pprof/", loopbackOnly(pprof.Index))
		mux.Handle("GET /debug/pprof/profile", loopbackOnly(pprof.Profile))
		mux.Handle("GET /debug/pprof/trace", loopbackOnly(pprof.Trace))
	}
	return mux, nil
}

// loopbackOnly admits `kubectl port-forward`, and not the Service or an Ingress.
func loopbackOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			answer(w, http.StatusForbidden, "profiles are served on loopback only: use kubectl port-forward")
			return
		}
		next(w, r)
	}
}

// answer writes a line of plain text, which http.Error does for any code.
func answer(w http.ResponseWriter, code int, text string) { http.Error(w, text, code) }

// Serve answers on listener until ctx ends, and gives open requests a moment to finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, logger zerolog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		// The profile handlers extend this by the time that they are asked to record.
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
		ErrorLog:       log.New(logger, "", 0),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

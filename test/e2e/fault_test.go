package e2e

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// A hardship sets a fault up, and counts each time that it strikes.
type hardship func(s *scene, strike func())

// someRequests strikes at the first request that matches, and at a share of the rest.
func someRequests(share float64, match sandbox.Match, fault sandbox.Fault) hardship {
	return func(s *scene, strike func()) {
		for _, some := range []sandbox.Match{sandbox.First(1, match), sandbox.Rate(1, share, match)} {
			s.proxy.Inject(some, sandbox.Before(strike), fault)
		}
	}
}

func watchesEnd(end func(*sandbox.Proxy) int) hardship {
	return func(s *scene, strike func()) {
		s.proxy.Inject(sandbox.Request.IsWrite, sandbox.Before(func() {
			if end(s.proxy) > 0 {
				strike()
			}
		}))
	}
}

// apiServerRestarts strikes once in an update, and once in an undo.
func apiServerRestarts(s *scene, strike func()) {
	for _, match := range []sandbox.Match{
		sandbox.Nth(2, func(r sandbox.Request) bool { return r.IsWrite() && r.Resource == "deployments" }),
		sandbox.Nth(1, func(r sandbox.Request) bool { return r.IsWrite() && r.Verb == "delete" && r.Name == "doomed" }),
	} {
		s.proxy.Inject(match, sandbox.DropReply(), sandbox.After(func() {
			if err := s.cluster.RestartAPIServer(s.Context()); err != nil {
				s.Error(err)
			}
			strike()
		}))
	}
}

// gitGoesDown strikes at every write to an object. The test ends the outage.
func gitGoesDown(s *scene, strike func()) {
	s.proxy.Inject(isObjectWrite, sandbox.Before(func() { s.git.SetDown(true); strike() }))
}

// startToStay starts an agent that must not exit by itself.
func (s *scene) startToStay() {
	agent := s.start()
	var watcher sync.WaitGroup
	s.Cleanup(watcher.Wait)
	watcher.Go(func() {
		select {
		case <-agent.Done():
			s.Errorf("the agent exited: %v", agent.Wait())
		case <-s.Context().Done():
		}
	})
}

func TestFaultsChangeNoOutcome(t *testing.T) {
	t.Parallel()
	want, _ := uninterrupted(t)
	for _, c := range []struct {
		name       string
		begin      hardship
		ownCluster bool
	}{
		{name: "too many requests", begin: someRequests(0.25, sandbox.Any, sandbox.TooManyRequests(0))},
		{name: "server errors", begin: someRequests(0.25, sandbox.Any, sandbox.ServerError())},
		{name: "dropped requests", begin: someRequests(0.25, sandbox.Any, sandbox.DropRequest())},
		{name: "dropped replies", begin: someRequests(0.4, sandbox.Request.IsWrite, sandbox.DropReply())},
		{name: "closed watches", begin: watchesEnd((*sandbox.Proxy).CloseWatches)},
		{name: "expired watches", begin: watchesEnd((*sandbox.Proxy).ExpireWatches)},
		{name: "git outage", begin: gitGoesDown},
		{name: "API server restart", begin: apiServerRestarts, ownCluster: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			cluster := shared.Cluster(t)
			if c.ownCluster {
				cluster = sandbox.New(t, sandbox.Options{})
			}
			s := newStory(newSceneOn(t, cluster))
			var strikes atomic.Int64
			for i, chapter := range chapters() {
				chapter.do(s)
				if i == 0 {
					c.begin(s.scene, func() { strikes.Add(1) })
					s.startToStay()
				}
				s.git.SetDown(false)
				s.settled(s.commits[len(s.commits)-1])
				s.endsLike(chapter, want[i])
			}
			if strikes.Load() < 2 {
				t.Errorf("the fault struck %d times", strikes.Load())
			}

			s.kubectl("delete", "configmap/settings")
			s.drifted("app/local/web", "ConfigMap $NS/settings", "", api.Healed)
		})
	}
}

func TestAnOutageLongerThanTheTimeoutRollsNothingBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("apps.yaml", app("web"))
	s.write("web/all.yaml", deployment("web", "web:1"))
	s.launch("--lease-duration", "6s")
	// The agent hears of its own write, and then nothing.
	var down atomic.Bool
	s.proxy.Inject(func(sandbox.Request) bool { return down.Load() }, sandbox.DropRequest())
	s.proxy.Inject(sandbox.Nth(1, isObjectWrite), func(req *http.Request, next sandbox.Send) (*http.Response, error) {
		down.Store(true)
		s.proxy.CloseWatches()
		return next(req)
	})
	s.write("apps.yaml", app("web", "timeout: 2s"))
	s.write("web/all.yaml", deployment("web", "web:2"))
	commit := s.push("Update")

	// A lease of six seconds is given up after four, which is twice the timeout.
	sandbox.Eventually(t, func(context.Context) error {
		refused := s.proxy.Matching(func(r sandbox.Request) bool { return r.Dropped && r.Resource == "leases" && r.Verb == "get" })
		if len(refused) < 8 {
			return errors.New("the outage has not outlasted the lease")
		}
		return nil
	})
	s.kubectl("rollout", "status", "deployment/web")
	down.Store(false)

	web := s.settled(commit).Units["app/local/web"]
	if image := s.field("deployment/web", imagePath); web.State != api.Healthy || image != "web:2" {
		t.Errorf("web is %s (%s) with the image %s; want Healthy with web:2", web.State, web.Message, image)
	}
}

func TestAnIdleAgentAsksNothingAboutObjects(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("all.yaml", configMap("settings", "1")+service("web")+deployment("web", "web:1"))
	s.launch()
	s.sync("Let the watches catch up")
	s.proxy.Reset()
	var polls atomic.Int64
	s.git.SetHook(func(r *http.Request) {
		if strings.HasSuffix(r.URL.String(), "git-upload-pack") {
			polls.Add(1)
		}
	})
	sandbox.Eventually(t, func(context.Context) error {
		if polls.Load() < 10 {
			return errors.New("the agent has not polled ten times")
		}
		return nil
	})
	if asked := slices.DeleteFunc(s.proxy.Requests(), func(r sandbox.Request) bool { return r.Namespace != s.ns }); len(asked) > 0 {
		t.Errorf("the idle agent sent %v", asked)
	}
}

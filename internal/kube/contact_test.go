package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox"
)

// remote returns a target that leads to the second cluster, and the proxy on the way.
func (r *rig) remote() (resource.Target, *sandbox.Proxy) {
	r.Helper()
	front, err := bare.Cluster(r.T).Proxy()
	r.ok(err)
	r.Cleanup(front.Close)
	return r.storeKubeconfig("eu1", r.kubeconfig(front.Config())), front
}

func (r *rig) connect(target resource.Target) *kube.Cluster {
	r.Helper()
	c, err := r.fleet.Connect(r.Context(), target)
	r.ok(err)
	return c
}

func wholeOf(c *kube.Cluster) *resource.Resource {
	return &resource.Resource{ID: resource.ID{Provider: resource.Kubernetes, Scope: c.Scope()}}
}

func silence(p *sandbox.Proxy) (end func()) { return p.Inject(sandbox.Any, sandbox.Delay(time.Hour)) }

func TestAnIdleClusterThatStopsAnsweringIsAnnounced(t *testing.T) {
	t.Parallel()
	for cause, cut := range map[string]func(*rig) (mend func()){
		"connection refused": func(r *rig) func() { r.proxy.Refuse(); return func() { r.ok(r.proxy.Resume()) } },
		"no answer in time":  func(r *rig) func() { return silence(r.proxy) },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t)
			noticed := r.notices()
			r.sync(r.res(configMap("c", "a: b")), api.Create)
			r.ok(r.fleet.Contact(r.cluster.Scope()))

			began, mend := time.Now(), cut(r)
			var err error
			for err == nil {
				noticed(wholeOf(r.cluster))
				err = r.fleet.Contact(r.cluster.Scope())
			}
			if took := time.Since(began); took > 25*time.Second || !resource.IsTransient(err) || !strings.Contains(err.Error(), cause) {
				t.Errorf("after %s: %v; want a transient error that names the cause, within 25s", took, err)
			}
			mend()
			for r.fleet.Contact(r.cluster.Scope()) != nil {
				noticed(wholeOf(r.cluster))
			}
		})
	}
}

func TestASilentClusterDelaysNobody(t *testing.T) {
	r := newRig(t)
	noticed := r.notices()
	target, front := r.remote()
	end := silence(front)
	_, err := r.fleet.TryConnect(target)
	r.is(err, kube.ErrConnecting)
	r.sync(r.res(configMap("c", "a: one")), api.Create)
	end()
	var far *kube.Cluster
	r.eventually(func() error { far, err = r.fleet.TryConnect(target); return err })
	noticed(wholeOf(far))

	// A read that hangs must hold up neither connecting nor the other cluster.
	silence(front)
	front.Reset()
	there := r.res(configMap("c", ""))
	there.ID.Scope = far.Scope()
	hanging := make(chan resource.Observed, 1)
	go func() { hanging <- r.observe(there) }()
	r.eventually(func() error {
		if len(front.Requests()) == 0 {
			return errors.New("no request hangs yet")
		}
		return nil
	})
	r.equal("the same cluster", r.connect(target) == far, true)
	r.sync(r.res(configMap("c", "a: two")), api.Update)
	r.equal("reads that had ended", len(hanging), 0)
	r.equal("the read fails for now", resource.IsTransient((<-hanging).Err), true)
}

func TestAClusterThatIsNotRetainedIsLetGo(t *testing.T) {
	r := newRig(t)
	target, front := r.remote()
	far := r.connect(target)
	there := r.res(configMap("c", ""))
	there.ID.Scope = far.Scope()
	r.ok(r.observe(there).Err)

	r.fleet.Retain([]resource.Target{target})
	r.ok(r.fleet.Contact(far.Scope()))
	r.fleet.Retain(nil)
	r.equal("contact", r.fleet.Contact(far.Scope()) == nil, false)
	r.ok(r.fleet.Contact(r.cluster.Scope()))
	r.eventually(func() error {
		if watches, _ := far.Remembered(); watches+front.CloseWatches() > 0 {
			return fmt.Errorf("%d watches still run", watches)
		}
		return nil
	})
	front.Reset()
	_, err := far.Lookup(t.Context(), "", "v1", "ConfigMap", r.ns, "c")
	r.equal("a read through the old cluster is transient", resource.IsTransient(err), true)
	r.equal("requests", front.Requests(), []sandbox.Request{})

	r.equal("the same cluster", r.connect(target) == far, false)
	r.ok(r.observe(there).Err)
}

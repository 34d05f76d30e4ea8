package kube

// This file decides whether a cluster is reachable, and whether it is still the
// same cluster.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
)

// probeInterval is how long a cluster may go without answering a request before
// it is probed. A silent one is therefore down after this plus connectTimeout.
const probeInterval = 10 * time.Second

var (
	errDown         = errors.New("the cluster is down")
	errOtherCluster = errors.New("now leads to another cluster")
)

// contact is what is known about reaching a cluster.
type contact struct {
	conn *connection
	// verified is the connection's count of failures when its identity was checked.
	verified int64
	// down is why the last check failed.
	down error
	// checked is closed when the next check ends.
	checked chan struct{}
}

// settled reports whether a request can go ahead, or fail, without a check.
func (c contact) settled() bool { return c.down != nil || c.conn.failures.Load() == c.verified }

// Contact returns nil if the cluster with that scope is believed to be reachable,
// and otherwise the cause. It makes no request and does not block.
func (f *Fleet) Contact(scope string) error {
	c, err := f.cluster(scope)
	if err != nil {
		return err
	}
	return c.contact().down
}

func (c *Cluster) contact() contact {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastContact
}

// reach returns the connection to use. After a failure it first waits for a check.
func (c *Cluster) reach(ctx context.Context) (*connection, error) {
	state := c.contact()
	if !state.settled() {
		c.requestCheck()
		select {
		case <-state.checked:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		state = c.contact()
	}
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	return state.conn, state.down
}

func (c *Cluster) requestCheck() {
	select {
	case c.checkNow <- struct{}{}:
	default:
	}
}

// monitor checks the cluster after each failure, when it has been quiet, and for
// as long as it is down. It returns when the cluster is disconnected.
func (c *Cluster) monitor() {
	defer func() { c.contact().conn.close() }()
	for retries := 0; c.ctx.Err() == nil; {
		state := c.contact()
		pause := probeInterval - time.Since(*state.conn.answered.Load())
		switch {
		case state.down != nil:
			c.pause(resource.Backoff(retries, maxPause))
			retries++
		case state.settled() && pause > 0:
			c.pause(pause)
			continue
		default:
			retries = 0
		}
		if next := c.check(state); c.ctx.Err() == nil {
			c.publish(state, next)
		} else if next.conn != state.conn {
			next.conn.close()
		}
	}
}

func (c *Cluster) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.checkNow:
	case <-c.ctx.Done():
	}
}

// check tries the present connection, and then each target's credentials afresh.
func (c *Cluster) check(last contact) contact {
	ctx := c.ctx
	if last.down == nil {
		// Requests are waiting for this outcome.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, connectTimeout)
		defer cancel()
	}
	failures := last.conn.failures.Load()
	scope, err := last.conn.identify(ctx)
	cause := c.mismatch(last.conn.name, scope, err)
	if cause == nil {
		return contact{conn: last.conn, verified: failures}
	}
	c.mu.Lock()
	targets := slices.Clone(c.targets)
	c.mu.Unlock()
	for i, target := range targets {
		conn, scope, err := c.fleet.dial(ctx, target)
		if err = c.mismatch(target.Name, scope, err); err == nil {
			return contact{conn: conn}
		}
		if conn != nil {
			conn.close()
		}
		if i == 0 && ctx.Err() == nil || errors.Is(err, errOtherCluster) {
			cause = err
		}
	}
	return contact{conn: last.conn, down: resource.Transient(worded{cause.Error(), []error{errDown, cause}})}
}

// mismatch returns nil if an attempt to identify a server found this cluster.
func (c *Cluster) mismatch(name, scope string, err error) error {
	switch {
	case err != nil:
		// A missing kubeconfig must not read as a missing object, so the type is dropped.
		return errors.New(err.Error())
	case scope != c.scope:
		return fmt.Errorf("cluster %s %w (kube-system UID %s, not %s), so nothing is read or written", name, errOtherCluster, scope, c.scope)
	}
	return nil
}

// publish records the outcome of a check, and tells the listeners if it is news.
func (c *Cluster) publish(last, next contact) {
	next.checked = make(chan struct{})
	c.mu.Lock()
	c.lastContact = next
	c.mu.Unlock()
	close(last.checked)
	if next.down != nil || next.conn != last.conn {
		last.conn.close()
	}
	if fmt.Sprint(next.down) == fmt.Sprint(last.down) {
		return
	}
	if log := c.fleet.options.Log; next.down == nil {
		log.Info().Str("cluster", next.conn.name).Msg("contact with the cluster is back")
		// Otherwise the listeners would read each object while the watches back off.
		for _, w := range c.allWatches() {
			w.relist()
		}
	} else if last.down == nil {
		log.Warn().Str("cluster", next.conn.name).Err(next.down).Msg("lost contact with the cluster")
	}
	c.fleet.notify(c.id())
}

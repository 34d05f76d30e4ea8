package kube

// This file catches what watches cannot show, and keeps them from only growing.

import (
	"context"
	"maps"
	"sync"
	"time"
)

// sweepInterval paces the sweeps that run whether or not there are full checks.
const sweepInterval = 15 * time.Minute

// Recheck implements resource.Watcher.
func (f *Fleet) Recheck(ctx context.Context) {
	var watches sync.WaitGroup
	for _, c := range f.all() {
		c.discovery.invalidate()
		for _, w := range c.allWatches() {
			watches.Go(func() {
				w.await(ctx)
				w.relist()
				w.await(ctx)
				w.sweep()
			})
		}
	}
	watches.Wait()
}

func (c *Cluster) sweep() {
	for _, w := range c.allWatches() {
		w.sweep()
	}
}

// sweep names the tracked objects that the cache cannot vouch for. A listener that
// still cares observes them again; the next sweep drops the others. A watch that
// has nothing left to do is stopped.
func (w *watch) sweep() {
	if w.cluster.contact().down != nil {
		return
	}
	var unsure []key
	w.mu.Lock()
	for k, sub := range w.tracked {
		s := w.objects[k]
		missing := s == nil || !w.synced
		if missing && sub.expiring {
			delete(w.tracked, k)
			continue
		}
		sub.expiring = missing
		w.tracked[k] = sub
		// No watch shows whether Flux or Argo CD has been suspended or resumed.
		if missing || s.reconciler != (reconciler{}) {
			unsure = append(unsure, k)
		}
	}
	maps.DeleteFunc(w.written, func(k key, _ *snapshot) bool {
		_, tracked := w.tracked[k]
		return !tracked && w.objects[k] == nil
	})
	w.signalAll()
	if !w.used && len(w.tracked)+len(w.objects) == 0 {
		w.stop()
	}
	w.used = false
	w.mu.Unlock()
	w.notify(unsure...)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
)

// startProfile profiles one measurement, if -profile is on. The function that
// it returns waits for the last slice and saves the heap.
//
// The CPU profile comes in slices, because its length has to be given in
// advance. `go tool pprof NAME.cpu.*` adds them up.
func (a *arena) startProfile(ctx context.Context, measure string) (end func()) {
	if !a.profile || a.contestant != windlass || measure == plan {
		return func() {}
	}
	base := filepath.Join(a.out, "profiles", a.fileName(measure))
	err := os.MkdirAll(filepath.Dir(base), 0o755)
	stale, _ := filepath.Glob(base + ".cpu.*")
	for _, file := range stale {
		os.Remove(file)
	}
	var ended atomic.Bool
	var slices sync.WaitGroup
	a.profileAgent = func(url string) {
		slices.Go(func() {
			for n := 0; err == nil && !ended.Load(); n++ {
				err = download(ctx, url+"/debug/pprof/profile?seconds=5", fmt.Sprintf("%s.cpu.%03d", base, n))
				if errors.Is(err, syscall.ECONNREFUSED) { // It is still starting.
					err, n = resource.Sleep(ctx, 5*time.Millisecond), n-1
				}
			}
		})
	}
	if a.agent != nil {
		a.profileAgent(a.agent.url)
	}
	return func() {
		ended.Store(true)
		slices.Wait()
		if err == nil && a.agent != nil {
			err = download(ctx, a.agent.url+"/debug/pprof/heap?gc=1", base+".heap")
		}
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(a.progress, "A profile is incomplete:", err)
		}
	}
}

func download(ctx context.Context, url, file string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, reply.Status)
	}
	return os.WriteFile(file, data, 0o644)
}

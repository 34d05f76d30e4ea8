package main

import (
	"runtime/debug"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
)

// restAfter is long enough for the last status to have been pushed.
const restAfter = 20 * time.Second

// restWhenQuiet returns a listener that gives memory back once the status has not
// changed for a while. An idle agent makes so little garbage that the runtime
// would keep what the last large commit took for many minutes.
func (r *running) restWhenQuiet() (onStatus func(*api.Status), stop func() bool) {
	timer := time.AfterFunc(restAfter, func() {
		r.git.Repo.Forget()
		debug.FreeOSMemory()
		debug.FreeOSMemory() // what the first one took out of pools
	})
	return func(*api.Status) { timer.Reset(restAfter) }, timer.Stop
}

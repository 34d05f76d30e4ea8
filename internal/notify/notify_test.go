package notify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
)

func became(unit string, was, state api.State) api.Event {
	return api.Event{Kind: api.StateChanged, Unit: api.UnitID(unit), Was: was, Status: api.UnitStatus{State: state}}
}

// tally is Options.Count.
type tally struct {
	sync.Mutex
	counts map[string]int
}

func (c *tally) count(sink, outcome string, n int) {
	c.Lock()
	defer c.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	if n > 0 {
		c.counts[sink+" "+outcome] += n
	}
}

func TestOnlyOutcomesAreNews(t *testing.T) {
	for _, c := range []struct {
		event api.Event
		want  bool
	}{
		{became("u", api.Progressing, api.Healthy), true},
		{became("u", api.Healthy, api.Degraded), true},
		{became("u", "", api.Invalid), true},
		{api.Event{Kind: api.Removed}, true},
		{became("u", "", api.Healthy), false},
		{became("u", api.Healthy, api.Progressing), false},
		{api.Event{Kind: api.Applied, Status: api.UnitStatus{State: api.Failed}}, false},
	} {
		if got := news(c.event); got != c.want {
			t.Errorf("%s from %q to %q: %t", c.event.Kind, c.event.Was, c.event.Status.State, got)
		}
	}
}

func TestRetriesAreBounded(t *testing.T) {
	down := retryable{error: errors.New("down")}
	for name, c := range map[string]struct {
		answer  func(try int) error
		tries   int
		outcome string
	}{
		"recovers":   {func(try int) error { return map[bool]error{true: down}[try < 3] }, 3, Sent},
		"stays down": {func(int) error { return down }, maxTries, Failed},
		"refuses":    {func(int) error { return errors.New("no such channel") }, 1, Failed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var counts tally
				tries := 0
				n := Start(Options{Count: counts.count, Sinks: []Sink{{name: "s", batch: 1, wants: news, send: func(context.Context, []api.Event) error {
					tries++
					return c.answer(tries)
				}}}})
				n.Notify(became("u", "", api.Failed))
				n.Close(time.Hour)
				if diff := cmp.Diff(map[string]int{"s " + c.outcome: 1}, counts.counts); diff != "" || tries != c.tries {
					t.Errorf("%d tries, want %d\n%s", tries, c.tries, diff)
				}
			})
		})
	}
}

func TestAStuckSinkLosesItsOldestEventsAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts tally
		var late []string
		release := make(chan struct{})
		n := Start(Options{Count: counts.count, Sinks: []Sink{
			{name: "stuck", batch: 10, wants: news, send: func(_ context.Context, events []api.Event) error {
				<-release
				late = append(late, string(events[len(events)-1].Unit))
				return nil
			}},
			{name: "quick", batch: 1, wants: news, send: func(context.Context, []api.Event) error { return nil }},
		}})
		const total = 1 + queueLength + 50
		for i := range total {
			n.Notify(became(fmt.Sprint(i), "", api.Failed))
			synctest.Wait()
		}
		if diff := cmp.Diff(map[string]int{"quick sent": total, "stuck dropped": 50}, counts.counts); diff != "" {
			t.Error(diff)
		}
		close(release)
		n.Close(time.Hour)
		if len(late) != 1+queueLength/10 || late[len(late)-1] != fmt.Sprint(total-1) {
			t.Errorf("%d batches, ending with event %s", len(late), late[len(late)-1])
		}
	})
}

func TestClosingGivesUpOnASinkThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts tally
		n := Start(Options{Count: counts.count, Sinks: []Sink{{name: "s", batch: 1, wants: news, send: func(ctx context.Context, _ []api.Event) error {
			<-ctx.Done()
			return retryable{error: ctx.Err()}
		}}}})
		for range 5 {
			n.Notify(became("u", "", api.Failed))
		}
		start := time.Now()
		n.Close(time.Second)
		n.Notify(became("u", "", api.Failed))
		if took := time.Since(start); took != time.Second || counts.counts["s failed"] != 5 {
			t.Errorf("closing took %s of simulated time, with %v", took, counts.counts)
		}
	})
}

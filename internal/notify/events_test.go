package notify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/api"
)

// eventLog is the Events sink, with a list in place of the API server.
type eventLog struct {
	*Notifier
	tally   tally
	written []*corev1.Event
	// writes is the length of written, for reading while the sink runs.
	writes atomic.Int64
}

func startEventLog(answer error) *eventLog {
	l := &eventLog{}
	sink := Events("eu", nil, "system")
	sink.send = func(_ context.Context, events []api.Event) error {
		l.written = append(l.written, kubernetesEvent("eu", sum(events), "system"))
		l.writes.Add(1)
		return answer
	}
	l.Notifier = Start(Options{Sinks: []Sink{sink}, Count: l.tally.count})
	return l
}

// roll reports the change of some units within one instant, at a pace that the sink can follow.
func (l *eventLog) roll(units int, end api.State) {
	for i := range units {
		unit := fmt.Sprint("app/prod/a", i)
		l.Notify(api.Event{Kind: api.Applying, Unit: api.UnitID(unit)})
		synctest.Wait()
		l.Notify(became(unit, api.Progressing, end))
	}
	synctest.Wait()
}

func (l *eventLog) reasons() map[string]int {
	reasons := map[string]int{}
	for _, e := range l.written {
		reasons[e.Type+" "+e.Reason]++
	}
	return reasons
}

func TestABurstOfRoutineEventsIsSummedAndEachFailureIsNot(t *testing.T) {
	// The first event of a burst is written at once, and so alone.
	for name, c := range map[string]struct {
		failed, healthy int
		want            map[string]int
	}{
		"ten":       {0, 10, map[string]int{"Normal Applying": 10, "Normal Healthy": 10}},
		"eleven":    {0, 11, map[string]int{"Normal Applying": 11, "Normal Healthy": 1}},
		"hundreds":  {30, 300, map[string]int{"Normal Applying": 2, "Normal Healthy": 1, "Warning Failed": 30}},
		"thousands": {30, 2500, map[string]int{"Normal Applying": 2, "Normal Healthy": 1, "Warning Failed": 30}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := startEventLog(nil)
				l.roll(c.failed, api.Failed)
				l.roll(c.healthy, api.Healthy)
				l.Close(time.Hour)
				if diff := cmp.Diff(c.want, l.reasons()); diff != "" {
					t.Error(diff)
				}
				if diff := cmp.Diff(map[string]int{"events sent": 2 * (c.failed + c.healthy)}, l.tally.counts); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestUnitsThatAreBlockedForAnotherReasonAreNotSummedWithTheRest(t *testing.T) {
	var events []api.Event
	for i := range 21 {
		e := became(fmt.Sprint(i), api.Healthy, api.Blocked)
		e.Status.Reason = map[bool]api.Reason{true: "Unavailable", false: "DependencyNotReady"}[i == 20]
		events = append(events, e)
	}
	if groups := groupRoutine(events); len(groups) != 2 || len(groups[1]) != 1 {
		t.Errorf("got %d Events, want one for each reason", len(groups))
	}
}

func TestASumNamesItsUnitsAndFailsForAllOfThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startEventLog(errors.New("forbidden"))
		l.roll(300, api.Healthy)
		l.Close(time.Hour)
		const want = "app/prod/a0: is Healthy; the same goes for 299 more: app/prod/a1, app/prod/a2, "
		if got := l.written[1].Message; !strings.HasPrefix(got, want) || len(got) > maxEventMessage {
			t.Errorf("got %q", got)
		}
		if diff := cmp.Diff(map[string]int{"events failed": 600}, l.tally.counts); diff != "" {
			t.Error(diff)
		}
	})
}

func TestEventsAreWrittenOnceASecondAndAtOnceOnClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startEventLog(nil)
		var written []int64
		l.roll(2, api.Healthy)
		written = append(written, l.writes.Load())
		time.Sleep(groupEvery)
		synctest.Wait()
		l.roll(1, api.Healthy)
		written = append(written, l.writes.Load())
		start := time.Now()
		l.Close(time.Hour)
		written = append(written, l.writes.Load())
		if diff := cmp.Diff([]int64{1, 4, 6}, written); diff != "" || time.Since(start) > 0 {
			t.Errorf("closing took %s of simulated time\n%s", time.Since(start), diff)
		}
	})
}

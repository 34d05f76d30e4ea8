package agent

import (
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/planner"
	"github.com/windlass-cd/windlass/internal/resource"
)

func TestBoardTellsOnlyNews(t *testing.T) {
	const id = "app/local/web"
	state := journal.Empty()
	commit := planner.NewCommit("c1", &resource.Desired{Units: []*resource.Unit{{ID: id}}}, state.Snapshot())
	var told []api.State
	var b *board
	b = newBoard(zerolog.Nop(), func(e api.Event) { told = append(told, b.status(e.Unit).State) }) // a listener may read the board
	b.setCommit(planner.World{Commit: commit, State: state.Snapshot()})
	b.recall(&api.Status{Units: map[api.UnitID]api.UnitStatus{id: {State: api.Healthy}}})
	if s := b.document(state.Snapshot); s != nil {
		t.Errorf("before anything has happened the status is %+v", s)
	}

	for _, step := range []struct {
		state   api.State
		reason  api.Reason
		event   bool
		settled bool
	}{
		{api.Healthy, "", false, true}, // as before the restart
		{api.Progressing, api.ReasonNotReady, false, false},
		{api.Healthy, "", false, true},
		{api.Degraded, api.ReasonNotReady, true, true},
		{api.Healthy, "", true, true},
		{api.Progressing, api.ReasonApplying, true, false},
	} {
		told = nil
		b.settle()
		b.report(id, api.UnitStatus{State: step.state, Reason: step.reason})
		s := b.document(state.Snapshot)
		if s.State != step.state || s.Settled != step.settled || slices.Equal(told, []api.State{step.state}) != step.event {
			t.Errorf("after %+v the status is %s, settled is %v, and the events were %v", step, s.State, s.Settled, told)
		}
	}
}

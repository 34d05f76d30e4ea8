package report

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/api"
)

func TestProgressPrintsOneLinePerChange(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out, Style{}, nil)
	first := manyUnits(2, api.Progressing)
	p.Update(first)
	p.Update(first)
	p.Update(manyUnits(1, api.Healthy))
	p.Close()
	want := "revision b82f60d1\napp/prod/a0: Progressing\napp/prod/a1: Progressing\nenv/prod: Healthy\napp/prod/a0: Healthy\napp/prod/a1: removed\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestProgressCountsManyRoutineChangesAndNamesTheRest(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out, Style{}, nil)
	p.Update(manyUnits(2500, api.Progressing))
	s := manyUnits(2500, api.Healthy)
	s.Units["app/prod/a1"] = api.UnitStatus{State: api.Failed, Message: "no image"}
	s.Units["app/prod/a2"] = api.UnitStatus{State: api.Blocked}
	s.Units["app/prod/a3"] = api.UnitStatus{State: api.Progressing}
	p.Update(s)
	want := "revision b82f60d1\n2501 units changed: 2500 Progressing, 1 Healthy\n" +
		"2497 units changed: 2497 Healthy\napp/prod/a1: Failed: no image\napp/prod/a2: Blocked\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}

	for changed, want := range map[int]int{20: 20, 21: 1} {
		p := NewProgress(&out, Style{}, nil)
		p.Update(manyUnits(changed, api.Progressing))
		out.Reset()
		p.Update(manyUnits(changed, api.Healthy))
		if got := strings.Count(out.String(), "\n"); got != want {
			t.Errorf("%d changes take %d lines, want %d", changed, got, want)
		}
	}
}

// screen is what a terminal shows after out.
func screen(out string) (rows []string) {
	erase := regexp.MustCompile(`^\r\x1b\[(\d+)A\x1b\[J`)
	for out != "" {
		if m := erase.FindStringSubmatch(out); m != nil {
			n, _ := strconv.Atoi(m[1])
			rows, out = rows[:len(rows)-n], out[len(m[0]):]
			continue
		}
		var row string
		row, out, _ = strings.Cut(out, "\n")
		rows = append(rows, regexp.MustCompile(`\x1b\[[\d;]*m`).ReplaceAllString(row, ""))
	}
	return rows
}

func TestProgressRedrawsInPlaceAndFitsTheTerminal(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out, Style{Color: true}, func() (int, int) { return 40, 6 })
	p.Update(manyUnits(1, api.Progressing))
	fmt.Fprintln(p, "a log line")
	s := manyUnits(30, api.Healthy)
	s.State, s.Units["app/prod/z"] = api.Failed, api.UnitStatus{State: api.Failed, Message: strings.Repeat("失敗", 30)}
	p.Update(s)
	want := []string{
		"a log line",
		"Failed at b82f60d1: 1 Failed, 31 Healt…",
		"app/prod/z   Failed     失敗失敗失敗失…",
		"app/prod/a0  Healthy",
		"app/prod/a1  Healthy",
		"and 29 more",
	}
	if diff := cmp.Diff(want, screen(out.String())); diff != "" {
		t.Error(diff)
	}
	p.Close()
	fmt.Fprintln(p, "another")
	if diff := cmp.Diff([]string{"a log line", "another"}, screen(out.String())); diff != "" {
		t.Error(diff)
	}
}

func TestProgressCallsACommitBlockedOnlyOnceItHasSettled(t *testing.T) {
	for settled, want := range map[bool]string{false: "Working on b82f60d1:", true: "Blocked at b82f60d1:"} {
		var out strings.Builder
		s := manyUnits(1, api.Blocked)
		s.State, s.Settled = api.Blocked, settled
		NewProgress(&out, Style{}, func() (int, int) { return 80, 24 }).Update(s)
		if !strings.HasPrefix(out.String(), want) {
			t.Errorf("settled %t: want %q, got\n%s", settled, want, &out)
		}
	}
}

func TestStatusTableCutsOnlyMessagesToFitTheTerminal(t *testing.T) {
	s := manyUnits(1, api.Healthy)
	s.Units["app/prod/z"] = api.UnitStatus{State: api.Healthy, Message: strings.Repeat("x", 50)}
	for width, want := range map[int]int{0: 88, 20: 88, 60: 60, 200: 88} {
		widest := 0
		for line := range strings.SplitSeq(StatusText(s, Style{Width: width}), "\n") {
			widest = max(widest, columns(line))
		}
		if widest != want {
			t.Errorf("on %d columns the table takes %d, want %d", width, widest, want)
		}
	}
}

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/test/workload"
)

// allowedGrowth is what still counts as none. Two readings of a Go process's
// memory differ by a few percent.
const allowedGrowth = 1.05

// A row is one target and how it fared.
type row struct {
	measure, target, result string
	checks                  []check
	// failed is set if a run of Windlass that the row needs did not finish.
	failed bool
}

// A check compares a figure with its limit. Either is NaN if it was not measured.
type check struct {
	figure, limit float64
	// strict is for "under", as opposed to "at most".
	strict bool
}

func atMost(figure, limit float64) check { return check{figure, limit, false} }
func under(figure, limit float64) check  { return check{figure, limit, true} }

// The verdicts.
const (
	met         = "met"
	missed      = "missed"
	incomplete  = "met as far as measured"
	notMeasured = "not measured"
)

func (r row) verdict() string {
	unknown := 0
	for _, c := range r.checks {
		switch {
		case math.IsNaN(c.figure) || math.IsNaN(c.limit):
			unknown++
		case c.figure > c.limit || c.strict && c.figure == c.limit:
			return missed
		}
	}
	switch {
	case r.failed:
		return missed
	case unknown == len(r.checks):
		return notMeasured
	case unknown > 0:
		return incomplete
	}
	return met
}

// read returns Windlass's samples for the row, and notes any failure.
func (r *row) read(results Results, measure, load string) []Sample {
	good, failed := results.of(Series{measure, load, windlass})
	r.failed = r.failed || failed > 0
	if len(good) == 0 {
		// A measurement is never reached if the sync before it fails.
		_, unsynced := results.of(Series{firstSync, load, windlass})
		_, unset := results.of(Series{setUp, load, windlass})
		r.failed = r.failed || unsynced+unset > 0
	}
	return good
}

func seconds(s Sample) float64 { return s.Seconds }
func peakRSS(s Sample) float64 { return s.Peak.RSS }

func latencies(samples []Sample) spread {
	var all spread
	for _, s := range samples {
		all = append(all, s.Latencies...)
	}
	return all
}

// targets judges the results. Times are compared by their medians.
func (r Results) targets() []row {
	rows := []row{
		r.race(firstSync, "First sync of %s"), r.race(changeAll, "One field changed in all of %s"),
		r.requests(), r.idle(), r.restart(),
		r.push(push, "Push to applied, one of "+appsName(r.Sizes.Main)+", by webhook"), r.push(restedPush, "The same when the agent has been idle"),
		r.chain(firstSync, "first sync"), r.chain(changeAll, "change"),
		r.drift(), r.plan(false), r.plan(true), r.memory(),
		r.growth(commits, thousands(r.Sizes.Commits)+" commits"),
		r.growth(foreign, thousands(r.Sizes.Foreign)+" objects that are not ours"),
	}
	for i := 1; i < len(r.Sizes.Ladder); i++ {
		rows = append(rows, r.scaling(r.Sizes.Ladder[i-1], r.Sizes.Ladder[i]))
	}
	return rows
}

func (r Results) race(measure, title string) row {
	apps := appsName(r.Sizes.Main)
	row := row{measure: fmt.Sprintf(title, apps), target: "at most 1.3 times the floor, and faster than both peers"}
	own := spreadOf(row.read(r, measure, apps), seconds)
	median := func(contestant string) float64 {
		samples, _ := r.of(Series{measure, apps, contestant})
		return spreadOf(samples, seconds).median()
	}
	ratio := own.median() / median(floor)
	row.checks = []check{atMost(ratio, 1.3), under(own.median(), median(flux)), under(own.median(), median(kubectl))}
	row.result = fmt.Sprintf("%s: %s times the floor's %s s; Flux %s s, kubectl %s s",
		own.counted("s", "run"), number(ratio), number(median(floor)), number(median(flux)), number(median(kubectl)))
	return row
}

func (r Results) requests() row {
	row := row{measure: "API requests, first sync of " + appsName(r.Sizes.Main), target: "at most 1.2 per object, state included"}
	each := spreadOf(row.read(r, firstSync, appsName(r.Sizes.Main)), Sample.perObject)
	row.checks, row.result = []check{atMost(each.median(), 1.2)}, each.counted("per object", "run")
	return row
}

func objectRequests(s Sample) float64 { return float64(s.Requests.about(aboutObjects)) }
func allRequests(s Sample) float64    { return float64(s.Requests.total()) }

func (r Results) idle() row {
	row := row{measure: fmt.Sprintf("Idle for %d s with %s", r.Sizes.IdleSeconds, appsName(r.Sizes.Main)), target: "no request per object; CPU under 1% of a core"}
	samples := row.read(r, idle, appsName(r.Sizes.Main))
	cpu := spreadOf(samples, func(s Sample) float64 { return 100 * s.CPU / s.Seconds })
	objects := spreadOf(samples, objectRequests).percentile(100)
	row.checks = []check{atMost(objects, 0), under(cpu.median(), 1)}
	row.result = fmt.Sprintf("%.0f of %.0f requests name an object; CPU %s", objects, spreadOf(samples, allRequests).percentile(100), cpu.counted("%", "run"))
	return row
}

func (r Results) restart() row {
	row := row{measure: "Restart with nothing changed, " + appsName(r.Sizes.Main), target: "no request per object"}
	samples := row.read(r, restart, appsName(r.Sizes.Main))
	objects := spreadOf(samples, objectRequests).percentile(100)
	row.checks = []check{atMost(objects, 0)}
	row.result = fmt.Sprintf("%.0f of %.0f requests name an object; Healthy after %s", objects, spreadOf(samples, allRequests).percentile(100), spreadOf(samples, seconds).counted("s", "run"))
	return row
}

func (r Results) push(measure, title string) row {
	few := appsName(r.Sizes.Few)
	row := row{measure: title, target: "under 1 s, and at most twice what it takes with " + few}
	large, small := latencies(row.read(r, measure, appsName(r.Sizes.Main))), latencies(row.read(r, measure, few))
	ratio := large.median() / small.median()
	row.checks = []check{under(large.median(), 1), atMost(ratio, 2)}
	row.result = fmt.Sprintf("%s: %s times the %s with %s", large.counted("s", "run"), number(ratio), small.counted("s", "run"), few)
	return row
}

func (r Results) chain(measure, title string) row {
	row := row{measure: fmt.Sprintf("A chain of %d dependent Apps, %s", r.Sizes.Chain, title), target: "under 100 ms added per link"}
	linked := spreadOf(row.read(r, measure, chainLoad(r.Sizes.Chain, true).name), seconds)
	apart := spreadOf(row.read(r, measure, chainLoad(r.Sizes.Chain, false).name), seconds)
	perLink := 1000 * (linked.median() - apart.median()) / float64(r.Sizes.Chain-1)
	row.checks = []check{under(perLink, 100)}
	row.result = fmt.Sprintf("%s ms: %s for the chain, %s for one App", number(perLink), linked.counted("s", "run"), apart.counted("s", "run"))
	return row
}

func (r Results) residentObjects() string {
	return thousands(workload.ObjectsPerApp*r.Sizes.Resident) + " objects"
}

func (r Results) drift() row {
	row := row{measure: "Drift healed, 99th percentile, at " + r.residentObjects(), target: "under 1 s"}
	times := latencies(row.read(r, drift, appsName(r.Sizes.Resident)))
	row.checks = []check{under(times.percentile(99), 1)}
	row.result = fmt.Sprintf("%s s; median %s", number(times.percentile(99)), times.counted("s", "edit"))
	return row
}

// plan judges the first run, whose cache is empty, or else the later ones.
func (r Results) plan(first bool) row {
	row := row{measure: "`plan` of a change to one of " + appsName(r.Sizes.Main) + ", run before on this machine", target: "under 2 s"}
	times := latencies(row.read(r, plan, appsName(r.Sizes.Main)))
	if cold := min(1, len(times)); first {
		row.measure, times = "The same with an empty cache", times[:cold]
	} else {
		times = times[cold:]
	}
	row.checks, row.result = []check{under(times.median(), 2)}, times.counted("s", "run")
	return row
}

func settledRSS(s Sample) float64 { return s.Settled.RSS }

func settledText(samples []Sample) string {
	own := spreadOf(samples, func(s Sample) float64 { return s.Settled.Anonymous })
	return fmt.Sprintf("%s, of which %s MiB is heap and stacks", spreadOf(samples, settledRSS).counted("MiB", "run"), number(own.median()))
}

func (r Results) memory() row {
	row := row{measure: "Resident memory at " + r.residentObjects() + ", settled", target: "at most 150 MiB"}
	samples := row.read(r, memory, appsName(r.Sizes.Resident))
	row.checks, row.result = []check{atMost(spreadOf(samples, settledRSS).median(), 150)}, settledText(samples)
	return row
}

func (r Results) growth(measure, after string) row {
	row := row{measure: "The same after " + after, target: fmt.Sprintf("no growth (within %.0f%%)", 100*(allowedGrowth-1))}
	before, samples := row.read(r, memory, appsName(r.Sizes.Resident)), row.read(r, measure, appsName(r.Sizes.Resident))
	// The foreign objects come after the commits, and are not blamed for those.
	if afterCommits, _ := r.of(Series{commits, appsName(r.Sizes.Resident), windlass}); measure == foreign && len(afterCommits) > 0 {
		before = afterCommits
	}
	ratio := spreadOf(samples, settledRSS).median() / spreadOf(before, settledRSS).median()
	row.checks = []check{atMost(ratio, allowedGrowth)}
	row.result = fmt.Sprintf("%+.1f%%: %s", 100*(ratio-1), settledText(samples))
	return row
}

func (r Results) scaling(from, to int) row {
	limit := 11 * float64(to) / float64(10*from)
	row := row{measure: fmt.Sprintf("First sync, from %s to %s", thousands(from), appsName(to)), target: fmt.Sprintf("at most %.3g times the time and memory", limit)}
	small, large := row.read(r, firstSync, appsName(from)), row.read(r, firstSync, appsName(to))
	ratio := func(read func(Sample) float64) float64 {
		return spreadOf(large, read).median() / spreadOf(small, read).median()
	}
	row.checks = []check{atMost(ratio(seconds), limit), atMost(ratio(peakRSS), limit)}
	row.result = fmt.Sprintf("%s times the time, %s times the peak memory (%d and %s)", number(ratio(seconds)), number(ratio(peakRSS)), len(small), plural(len(large), "run"))
	return row
}

// number has three significant digits, or all of its whole ones.
func number(v float64) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return "?"
	case size >= 100 || size == 0:
		return fmt.Sprintf("%.0f", v)
	case size >= 10:
		return fmt.Sprintf("%.1f", v)
	case size >= 1:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.3f", v)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return thousands(n) + " " + noun
}

// bounds is the range, or empty if there is none to speak of.
func (s spread) bounds() string {
	if len(s) == 0 || number(slices.Min(s)) == number(slices.Max(s)) {
		return ""
	}
	return number(slices.Min(s)) + "–" + number(slices.Max(s))
}

// ranged is the median with its range.
func (s spread) ranged() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%s)", number(s.median()), s.bounds()), " ()")
}

// counted is the median with its unit, its range and the number of readings.
func (s spread) counted(unit, reading string) string {
	if unit != "%" {
		unit = " " + unit
	}
	return fmt.Sprintf("%s%s (%s)", number(s.median()), unit, strings.TrimPrefix(s.bounds()+", "+plural(len(s), reading), ", "))
}

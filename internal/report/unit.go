package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/api"
)

// This file decides what is said about a unit. Text and Markdown both draw it,
// and escape it as they do.

// headline is a status in one safe line.
func headline(s *api.Status) string {
	head := cmp.Or(Line(s.State), "Starting")
	if s.Revision != "" {
		head += " at " + Short(s.Revision)
	}
	return head + ": " + census(s.Units)
}

// census reads "1 Failed, 4 Healthy".
func census(units map[api.UnitID]api.UnitStatus) string {
	counts := map[api.State]int{}
	for _, u := range units {
		counts[u.State]++
	}
	var parts []string
	for _, state := range api.States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no units")
}

// WorstFirst returns the ids of the units, by state and then by name.
func WorstFirst(s *api.Status) []api.UnitID {
	states := api.States()
	return slices.SortedFunc(maps.Keys(s.Units), func(a, b api.UnitID) int {
		return cmp.Or(cmp.Compare(slices.Index(states, s.Units[a].State), slices.Index(states, s.Units[b].State)), cmp.Compare(a, b))
	})
}

func why(u api.UnitStatus) string {
	if strings.Contains(u.Message, string(u.Reason)) {
		return u.Message
	}
	return join(": ", string(u.Reason), u.Message)
}

func ready(c api.Count) string {
	if c.Total == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", c.Ready, c.Total)
}

// troubled reports whether a unit will not become healthy just by waiting.
func troubled(u api.UnitStatus) bool {
	return u.State != api.Healthy && u.State != api.Progressing
}

// fact is a labelled list of what is true of a unit.
type fact struct {
	label string
	items []string
}

func one(label, item string) fact {
	if item == "" {
		return fact{}
	}
	return fact{label, []string{item}}
}

func stated(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return len(f.items) == 0 })
}

// findings are what someone who is called about a unit must know.
func findings(u api.UnitStatus) []fact {
	var evidence, events, waiting []string
	for _, e := range u.Evidence {
		evidence = append(evidence, e.String())
		events = append(events, e.Events...)
	}
	for _, c := range u.Components {
		if !c.Ready {
			waiting = append(waiting, join(": ", c.Object, c.Message))
		}
	}
	drift := each(u.Drift, driftLine)
	var pause string
	if p := u.Pause; p != nil {
		pause = join(": ", strings.TrimSpace(byWhom(p.By, p.Since)), p.Reason)
		if p.UntilChange {
			pause = join(" ", pause, "(until its content changes)")
		}
	}
	return stated(
		fact{"Evidence", evidence}, fact{"Events", events}, fact{"Not ready", waiting},
		one("Held commit", Short(u.HeldRevision)), fact{"Left in place", u.Left}, one("Paused", pause),
		fact{"Pending deletes", u.Pending}, fact{"Kept", u.Kept}, fact{"Drift", drift}, fact{"Warnings", u.Info.Warnings},
	)
}

func driftLine(d api.Drift) string {
	what := d.Object + ": " + d.Field + " changed"
	var hint string
	if d.Field == "" {
		what = d.Object + ": deleted"
		if d.Manager == "" {
			hint = "the audit log says by whom"
		}
	}
	outcome := string(d.Outcome)
	switch d.Outcome {
	case api.Reported:
		outcome = "not healed"
	case api.Fight:
		outcome = "keeps being taken back, so it is left alone"
	}
	return join("; ", what+byWhom(d.Manager, d.Time), outcome, hint)
}

// background is what is true of a unit on a good day too.
func background(u api.UnitStatus) []fact {
	needs, good := each(u.Needs, needLine), each(u.Good, Short)
	var sources []string
	for _, s := range u.Info.Sources {
		sources = append(sources, s.Source+" at "+s.Revision)
	}
	return stated(
		one("Description", u.Info.Description), one("Version", u.Info.Version), one("Cluster", u.Cluster),
		one("Namespace", u.Info.Namespace), one("Applied commit", Short(u.AppliedRevision)), one("Healthy since", when(u.HealthySince)),
		one("Good commits", strings.Join(good, ", ")), fact{"Needs", needs}, fact{"Sources", sources},
		one("Workloads ready", ready(u.Workloads)), one("Topics ready", ready(u.Topics)),
		one("Prometheus", u.Info.Prometheus), fact{"Workloads", endpoints(u.Info)},
	)
}

func endpoints(info api.Info) (out []string) {
	for _, app := range info.Apps {
		for _, w := range app.Workloads {
			out = append(out, join(" at ", app.Name+"/"+w.Name, address(w)))
		}
	}
	return out
}

func address(e api.Endpoint) string {
	if e.Hostname == "" || e.Port == 0 {
		return e.Hostname
	}
	return fmt.Sprintf("%s:%d", e.Hostname, e.Port)
}

// advice is one thing to do next. Both fields are safe.
type advice struct {
	purpose, command string
}

// nextSteps says what to do about a unit. flags end each command that goes to the agent.
func nextSteps(id api.UnitID, u api.UnitStatus, flags string) (out []advice) {
	add := func(purpose, verb, options string) {
		out = append(out, advice{purpose, join(" ", "windlass", verb, ShellWord(string(id)), options, flags)})
	}
	const pause = "--reason 'working by hand'"
	switch u.State {
	case api.Failed, api.RolledBack:
		add("Push a fix, or try the same content again", "retry", "")
		if u.State == api.Failed && len(u.Good) > 0 {
			add("Go back to a good content", "rollback", "")
		}
	case api.Invalid:
		out = append(out, advice{"Find the error in a checkout, and push a fix", "windlass validate"})
	case api.Degraded:
		if len(u.Good) > 1 {
			add("If the last change is the cause, go back", "rollback", "")
		}
		add("To work by hand, stop healing first", "pause", pause)
	case api.AwaitingApproval:
		if u.Plan != nil {
			add("Approve exactly this plan", "approve", "--digest "+ShellWord(u.Plan.Digest))
		} else {
			add("Review the plan and approve it", "approve", "")
		}
	case api.Blocked:
		if other := awaited(u); other != "" {
			out = append(out, advice{"See what it waits for", join(" ", "windlass status", ShellWord(string(other)), flags)})
			add("Let this content go ahead without waiting", "promote", "")
		}
	case api.Paused:
		// A unit that git disables has no Pause, and only a commit resumes it.
		if u.Pause != nil {
			add("See what would be overwritten, and resume", "resume", "")
		}
	}
	if len(u.Drift) > 0 && (u.State == api.Drifted || u.State == api.Healthy) {
		add("To keep a change made by hand, commit it, or pause first", "pause", pause)
	}
	return out
}

// awaited is the dependency that a unit's message names, if promoting skips it.
func awaited(u api.UnitStatus) api.UnitID {
	words := strings.FieldsFunc(u.Message, func(r rune) bool { return strings.ContainsRune(" ,:;()\"", r) })
	for _, d := range u.Needs {
		if d.Wait != api.Foundation && slices.Contains(words, string(d.Unit)) {
			return d.Unit
		}
	}
	return ""
}

// shownPlan returns the plan that a unit's status carries, and what it is.
func shownPlan(u api.UnitStatus) (title string, plan *api.Plan) {
	if u.Plan == nil || len(u.Plan.Steps) == 0 {
		return "", nil
	}
	plan = &api.Plan{Units: []api.UnitPlan{*u.Plan}}
	switch u.State {
	case api.AwaitingApproval:
		return "This plan awaits approval", plan
	case api.Paused:
		return "Resuming would apply this plan", plan
	}
	return "This plan is not applied", plan
}

package report

import (
	"bytes"
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	markup "github.com/yuin/goldmark/renderer/html"
	"sigs.k8s.io/yaml"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

func awkward() []string {
	return []string{
		"plain words", "`a`", "a``b`", "```\n# out", "~~~", "<img src=x>", "</details><h1>", "a | b", `a\|b`, `a\`, "@someone", "see #12",
		"/close", "x\n/close", "x\r/close", "[a](ftp://x.example)", "![a](https://x.example/i.png)", "www.x.example", "https://x.example",
		"\x1b[2J", "\u009b2J", "a\u202eb", "a\u2028b", "**b** _i_", "&lt;", "1. one", "- item", "+", "> quote", "===", "    indented", `"]; click u0`, "\xff", "$x$",
	}
}

// asHTML is what a forge with GitHub's dialect makes of Markdown, before it sanitises.
func asHTML(t *testing.T, markdown string) string {
	var out bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(markup.WithUnsafe())).Convert([]byte(markdown), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

var (
	codeElement = regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)
	tag         = regexp.MustCompile(`<[^>]*>`)
)

// structure lists a page's tags, apart from code spans.
func structure(page string) []string {
	return tag.FindAllString(codeElement.ReplaceAllString(page, ""), -1)
}

func FuzzMarkdownReadsBackAsTheSameText(f *testing.F) {
	for _, s := range awkward() {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want := strings.Join(strings.Fields(Line(s)), " ")
		page := strings.TrimSpace(asHTML(t, Markdown(s)))
		if got := html.UnescapeString(tag.ReplaceAllString(page, "")); got != want {
			t.Errorf("%q reads %q, want %q", Markdown(s), got, want)
		}
		if tags := strings.Join(structure(page), ""); want != "" && tags != "<p></p>" {
			t.Errorf("%q makes %s", Markdown(s), tags)
		}
	})
}

// filled puts s wherever a repository or a cluster has a say.
func filled(s string) (*api.Plan, *api.Status, *resource.Desired) {
	changed := step(api.Update, s, s, api.Change{Path: s, From: quoted(s), To: quoted(s + "\n" + s), Manager: s})
	changed.Destructive, changed.Consequences, changed.Warnings = true, []string{s}, []string{s}
	unit := api.UnitPlan{ID: api.UnitID(s), Digest: s, NeedsApproval: true, Errors: []string{s}, Notes: []string{s}, Steps: []api.Step{changed}}
	needs := []api.Dependency{{Unit: api.UnitID("env/" + s), Wait: api.After}}
	u := api.UnitStatus{State: api.AwaitingApproval, Reason: api.Reason(s), Message: s, AppliedRevision: s, HeldRevision: s, Cluster: s, Plan: &unit, Needs: needs,
		Evidence: []api.Evidence{{Object: s, Container: s, Reason: s, Message: s, Events: []string{s, s}}}, Components: []api.Component{{Object: s, Message: s}},
		Left: []string{s}, Pending: []string{s}, Kept: []string{s}, Drift: []api.Drift{{Object: s, Field: s, Manager: s}}, Pause: &api.Pause{By: s, Reason: s},
		Info: api.Info{Version: s, Description: s, Owners: []string{s}, Notes: s, Namespace: s, Warnings: []string{s}, Prometheus: s,
			Links: []api.Link{{Title: s, URL: "https://wiki.example.com/"}, {Title: s, URL: "javascript:" + s}},
			Apps:  []api.AppInfo{{Name: s, Workloads: []api.Endpoint{{Name: s, Hostname: s}}}}}}
	return &api.Plan{Errors: []string{s}, Units: []api.UnitPlan{unit}},
		&api.Status{Revision: s, State: u.State, Errors: []string{s}, Kept: []string{s}, Units: map[api.UnitID]api.UnitStatus{api.UnitID(s): u, api.EnvID(s): u}},
		&resource.Desired{Units: []*resource.Unit{{ID: api.UnitID(s), Needs: needs}, {ID: api.UnitID("env/" + s)}}}
}

func TestForeignTextStaysText(t *testing.T) {
	markdown := func(s string) string {
		plan, status, _ := filled(s)
		return PlanMarkdown(plan, MarkdownOptions{}) + "\n" + StatusMarkdown(status, "default")
	}
	want := structure(asHTML(t, markdown("x")))
	mermaidLine := regexp.MustCompile(`^(flowchart LR|  u\d\["[\pL\d ./#;-]*"\]|  u\d ==>\|"after"\| u\d)\n$`)
	for _, s := range awkward() {
		text := markdown(s)
		page := asHTML(t, text)
		if diff := cmp.Diff(want, structure(page)); diff != "" {
			t.Errorf("%q changes the page (-want +got):\n%s", s, diff)
		}
		if strings.ContainsAny(codeElement.ReplaceAllString(page, ""), "@#") || strings.Contains(text, "\n/") {
			t.Errorf("%q makes a mention, a reference or a command", s)
		}
		plan, status, graph := filled(s)
		var progress strings.Builder
		NewProgress(&progress, Style{}, nil).Update(status)
		NewProgress(&progress, Style{}, func() (int, int) { return 200, 50 }).Update(status)
		for i, out := range []string{text, PlanText(plan, Style{}), StatusText(status, Style{}), UnitText(api.UnitID(s), status.Units[api.UnitID(s)], Style{}), progress.String(),
			GraphText(graph), GraphDOT(graph), GraphMermaid(graph), must(PlanJSON(plan)), must(StatusJSON(status))} {
			if strings.ContainsAny(out, "\x1b\r\u009b\u202e\u2028") || !utf8.ValidString(out) {
				t.Errorf("%q reaches the terminal through view %d", s, i)
			}
		}
		for line := range strings.Lines(GraphMermaid(graph)) {
			if !mermaidLine.MatchString(line) {
				t.Errorf("%q makes the Mermaid line %q", s, line)
			}
		}
	}
}

func TestOnlyWebAddressesBecomeLinks(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:secret@x.example/a_(b)?q=<c> d": "[t](https://x.example/a_%28b%29?q=%3Cc%3E%20d)",
		"HTTP://x.example":                            "[t](http://x.example)",
		"javascript:alert(1)":                         "t `javascript:alert(1)`",
		"//x.example":                                 "t //x.example",
	} {
		if got := Link("t", address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestSuggestedCommandsQuoteTheirArguments(t *testing.T) {
	for word, want := range map[string]string{"app/prod/a": "app/prod/a", "a; b": "'a; b'", "a$(b)c": "'a$(b)c'", "it's": `'it'\''s'`, "": "''"} {
		if got := ShellWord(word); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzYAMLReadsBackAsKubectlWould(f *testing.F) {
	for _, s := range append(awkward(), "yes", "Off", "N", "1:30", "010", "0o7", "1e3", "1_000", "~", "null", "", "2026-01-02", " a\nb", "\n", "a \nb\n\n", "\ta\n", "\u200b", "😀", "\ufeff", "\x7f") {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		value := []byte(`{"big":9007199254740993,"empty":{},"list":[` + string(quoted(s)) + `,[],null,true,1.5],"map":{` + string(quoted(s)) + `:` + string(quoted(s)) + `}}`)
		text := must(YAML(value))
		back, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%v in:\n%s", err, text)
		}
		if inline(json.RawMessage(back)) != inline(value) || strings.ContainsFunc(text, hiddenRune) {
			t.Errorf("%s became %s by way of:\n%s", value, back, text)
		}
	})
}

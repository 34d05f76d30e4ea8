package planner

import (
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// implied is a provider that only has edges.
type implied struct {
	resource.Provider
	edges []resource.Edge
}

func (p implied) Edges([]*resource.Resource) []resource.Edge { return p.edges }

func named(name string) resource.ID { return resource.ID{Kind: "Thing", Name: name} }

func task(name string, traits resource.Traits) Task {
	r := &resource.Resource{ID: named(name), Traits: traits, Origin: name + ".yaml:1"}
	return Task{Source: r, Step: resource.Step{Action: api.Update, ID: r.ID, Reversible: !traits.Irreversible}}
}

func TestOrderInsideAUnit(t *testing.T) {
	type traits = resource.Traits
	on := func(name string) []resource.ID { return []resource.ID{named(name)} }
	for name, c := range map[string]struct {
		tasks []Task
		// Edges and expectations read "a<b": b waits for a.
		edges, before, free []string
	}{
		"hooks go between configuration and workloads, and after": {
			tasks: []Task{
				task("post", traits{Hook: resource.PostHook}), task("web", traits{}),
				task("pre", traits{Hook: resource.PreHook}), task("config", traits{Early: true}),
			},
			before: []string{"config<pre", "pre<web", "web<post"},
		},
		"without hooks, configuration holds back only what names it": {
			tasks: []Task{task("web", traits{}), task("other", traits{}), task("config", traits{Early: true})},
			edges: []string{"config<web"}, before: []string{"config<web"}, free: []string{"config<other", "web<other"},
		},
		"waves beat an implied edge": {
			tasks: []Task{task("a", traits{Wave: 1}), task("b", traits{Wave: -1})},
			edges: []string{"a<b"}, before: []string{"b<a"}, free: []string{"a<b"},
		},
		"a declared dependency beats waves and an implied edge": {
			tasks: []Task{task("a", traits{Wave: 1}), task("b", traits{DependsOn: on("a")})},
			edges: []string{"b<a"}, before: []string{"a<b"}, free: []string{"b<a"},
		},
		"a reference waits for its value": {
			tasks:  []Task{task("subnet", traits{Refs: []resource.Ref{{ID: named("vpc"), Output: "id"}}}), task("vpc", traits{})},
			before: []string{"vpc<subnet"},
		},
		"what cannot be undone goes as late as it can": {
			tasks:  []Task{task("upgrade", traits{Irreversible: true}), task("nodes", traits{DependsOn: on("upgrade")}), task("tags", traits{})},
			before: []string{"tags<upgrade", "upgrade<nodes"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var p implied
			for _, e := range c.edges {
				from, to, _ := strings.Cut(e, "<")
				p.edges = append(p.edges, resource.Edge{From: named(from), To: named(to)})
			}
			g := newGraph(sources(c.tasks))
			tasks, err := order(c.tasks, resource.Providers{"": p})
			if err != nil {
				t.Fatal(err)
			}
			g.after = nil
			for _, t := range tasks {
				g.after = append(g.after, t.After)
			}
			waits := func(pair string) bool {
				first, then, _ := strings.Cut(pair, "<")
				return g.needs(g.place[named(then)], map[int]bool{})[g.place[named(first)]]
			}
			for _, pair := range c.before {
				if !waits(pair) {
					t.Errorf("want %s", pair)
				}
			}
			for _, pair := range c.free {
				if waits(pair) {
					t.Errorf("do not want %s", pair)
				}
			}
		})
	}
}

func TestDeclaredCycleIsPrinted(t *testing.T) {
	_, err := order([]Task{
		task("a", resource.Traits{DependsOn: []resource.ID{named("b")}}), task("b", resource.Traits{DependsOn: []resource.ID{named("a")}}),
	}, resource.Providers{"": implied{}})
	if want := "b.yaml:1: Thing b depends on itself: Thing b → Thing a → Thing b"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestValuesFromSecretsAreMasked(t *testing.T) {
	const secret = "spec.containers[name=web].env[name=TOKEN].value"
	for path, want := range map[string]bool{
		secret:                                                true,
		"spec.containers[name=web].env":                       true,
		"spec.containers[0].env[1].value":                     true,
		"spec.containers[name=web].image":                     false,
		"spec.containers[name=proxy].env":                     false,
		"spec.containers[name=web].envFrom":                   false,
		"spec.containers[name=web].env[name=TOKEN_URL].value": false,
	} {
		// It counts whether the new content has the secret or only the old one did.
		for _, in := range []resource.Intent{
			{Want: &resource.Resource{Traits: resource.Traits{Sensitive: []string{secret}}}},
			{Want: &resource.Resource{}, Applied: &resource.Resource{Traits: resource.Traits{Sensitive: []string{secret}}}},
		} {
			step := Public(resource.Step{Intent: in, Changes: []api.Change{{Path: path, From: []byte(`"a"`), To: []byte(`"b"`)}}}, "local")
			if c := step.Changes[0]; c.Sensitive != want || (c.From == nil && c.To == nil) != want {
				t.Errorf("%s: got %+v, want masked: %v", path, c, want)
			}
		}
	}
}

func (implied) Class(resource.ID) resource.Class { return resource.Class{} }

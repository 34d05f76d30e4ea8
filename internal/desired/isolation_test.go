package desired_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/resource"
)

// marked is how the names of what an App of the tenant team has outside its namespaces start.
func marked(app string) string { return app + "-" + resource.Sum("tenant", "team")[:8] }

// teams declares prod with the tenants team and rival, and adds to their entries.
func teams(spec, team, rival string) string {
	return env("prod", "tenants: [{path: team, namespaces: [team], serviceAccount: d, "+team+"}, "+
		"{path: rival, namespaces: [rival], serviceAccount: d, "+rival+"}], "+spec)
}

func worker(name, spec string) string {
	return app(name, "environments: prod, workloads: [{name: w, image: i}], "+spec)
}

func says(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("got %q, want %q", text, want)
	}
}

func TestTenantNeedsTheOwnersWordForWhatIsShared(t *testing.T) {
	const existing = ": {mode: existing, secret: s}"
	for _, c := range []struct{ provider, need, before, want, grant string }{
		{"database" + existing, "database: true", "", "one login for all Apps, so a tenant gets it only with allow: {database: true}", "allow: {database: true}"},
		{"database" + existing, "database: books", "allow: {database: true},", `the database "books" is not the tenant's; add it to databases`, "databases: books"},
		{"database: shared", "database: books", "", `the database "books" is not the tenant's`, "databases: ['b*']"},
		{"cache" + existing, "cache: true", "", "allow: {cache: true}", "allow: {cache: true}"},
		{"objectStore: local", "buckets: [abc]", "buckets: abc,", "one pair of keys for all buckets", "allow: {objectStore: true}"},
		{"objectStore" + existing, "buckets: [abc]", "buckets: abc,", "allow: {objectStore: true}", "allow: {objectStore: true}"},
		{"objectStore: local", "buckets: [abc]", "allow: {objectStore: true},", `the bucket "abc" is not the tenant's; add it to buckets`, "buckets: abc"},
		{"kafka: strimzi", "topics: [orders]", "", `the topic "orders" is not the tenant's; add it to topics`, "topics: orders"},
		{"kafka: {mode: strimzi, authentication: none}", "topics: [orders]", "topics: orders,", "allow: {kafka: true}", "allow: {kafka: true}"},
		{"kafka" + existing, "topics: [orders]", "topics: orders,", "allow: {kafka: true}", "allow: {kafka: true}"},
		{"featureFlags: local", "featureFlags: true", "", "allow: {featureFlags: true}", "allow: {featureFlags: true}"},
	} {
		r, providers := newRig(t, desired.Options{}), "providers: {"+c.provider+"}"
		f := files{"env.yaml": teams(providers, c.before+c.grant, ""), "team/m.yaml": worker("a", "needs: {"+c.need+"}")}
		r.load(f).content("app/prod/a")
		f["env.yaml"] = teams(providers, c.before, "")
		d := r.load(f)
		says(t, d.states()["app/prod/a"], "team/m.yaml:1: App a: needs.")
		says(t, d.states()["app/prod/a"], c.want)
		if slices.Contains(d.list("env/prod"), "KafkaTopic prod/orders") {
			t.Errorf("with %s the refused topic is made", c.provider)
		}
	}
}

func TestTenantGetsNoRefusedNeedBySharingIt(t *testing.T) {
	d := offline(t, files{
		"env.yaml":    teams("providers: {cache: {mode: existing, secret: s}}", "", ""),
		"team/m.yaml": worker("a", "needs: {cache: true}") + worker("b", "needs: {cache: {app: a}}"),
	})
	says(t, d.states()["app/prod/b"], "allow: {cache: true}")
}

func TestTenantChoosesNoAWSSettings(t *testing.T) {
	place := doc("Cluster", "eu", "aws: {region: eu-west-1, account: '123456789012', version: '1.34', nodePools: [{name: p, instanceType: m7i.large, min: 1, max: 1}]}")
	const providers = "cluster: eu, providers: {database: aws, cache: aws}"
	for _, need := range []string{"database", "cache"} {
		f := files{"env.yaml": place + teams(providers, "", ""), "team/m.yaml": worker("a", "needs: {"+need+": {aws: {multiAZ: true}}}")}
		says(t, offline(t, f).states()["app/prod/a"], "may have aws settings only with allow: {aws: true}")
		f["env.yaml"] = place + teams(providers, "allow: {aws: true}", "")
		says(t, strings.Join(offline(t, f).list("app/prod/a"), "\n"), "prod-"+marked("a"))
	}
}

func TestTenantRunsWithoutThePlatformsPullSecretsAndLogKeys(t *testing.T) {
	const providers = "providers: {pullSecrets: [pull], logging: {mode: existing, secret: s}}"
	for grants, given := range map[string]bool{"": false, "allow: {pullSecrets: true, logging: true}": true} {
		d := offline(t, files{"env.yaml": teams(providers, grants, ""), "team/m.yaml": worker("a", "")})
		config, warnings := string(d.find("app/prod/a", "Secret team/a-app-config").Body), strings.Join(d.unit("app/prod/a").Info.Warnings, "\n")
		equal(t, []bool{given, given, given, given}, []bool{
			slices.Contains(d.list("app/prod/a"), "Secret team/a-pull"), strings.Contains(decodedConfig(t, config), `"type":"cloudwatch"`),
			!strings.Contains(warnings, "only with allow: {pullSecrets: true}"), !strings.Contains(warnings, "only with allow: {logging: true}"),
		})
	}
}

func decodedConfig(t *testing.T, body string) string {
	t.Helper()
	var secret struct {
		Data       map[string][]byte
		StringData map[string]string
	}
	equal(t, nil, json.Unmarshal([]byte(body), &secret))
	return string(secret.Data["cdappconfig.json"]) + secret.StringData["cdappconfig.json"]
}

func TestTenantSharesNoNameOrRuleWithTheAgentsObjects(t *testing.T) {
	const needs = "needs: {database: true, topics: [team.a]}"
	f := files{"env.yaml": teams("providers: {database: shared, kafka: strimzi}", "topics: ['team.*']", "topics: ['team.*']"), "rival/m.yaml": worker("a", needs)}
	former := offline(t, f)
	delete(f, "rival/m.yaml")
	f["team/m.yaml"] = worker("a", needs+`, health: [{kind: Secret, healthy: "false"}]`)
	d := offline(t, f)
	for _, r := range d.content("app/prod/a").Resources {
		if r.As == "" && r.Inventoried() && (r.HealthRule != nil || former.content("app/prod/a").Find(r.ID) != nil) {
			t.Errorf("%s has the rule %v, or was the other team's", r.ID, r.HealthRule)
		}
	}
	equal(t, true, d.find("app/prod/a", "Secret team/a-app-config").HealthRule != nil)
	d.holds("app/prod/a", "KafkaUser prod/prod-"+marked("a")+"-kafka", `{"name":"team.","patternType":"prefix","type":"group"}`)
}

func TestTenantCannotAskForTheDatabaseThatAnotherLists(t *testing.T) {
	states := offline(t, files{
		"env.yaml":    teams("providers: {database: shared}", "databases: books", ""),
		"team/m.yaml": worker("a", "needs: {database: books}"), "rival/m.yaml": worker("books", "needs: {database: true}"),
	}).states()
	equal(t, "ok", states["app/prod/a"])
	says(t, states["app/prod/books"], `the database "books" is not the tenant's`)
}

func TestAnAppsNameStaysWithItsTeam(t *testing.T) {
	both := func(team, rival string) files {
		return files{"env.yaml": teams("", team, rival), "team/m.yaml": worker("a", ""), "rival/m.yaml": worker("a", "")}
	}
	stays := func(d loaded, want string) {
		t.Helper()
		d.find("app/prod/a", "Deployment team/a-w")
		says(t, strings.Join(d.Errors, "\n"), "rival/m.yaml:1: App a: "+want)
	}
	stays(offline(t, both("apps: ['a*']", "")), "the name is reserved for the tenant team")
	stays(offline(t, both("", "apps: b")), "the name is not one of the tenant's (b)")

	r := newRig(t, desired.Options{})
	for range 2 {
		says(t, r.load(both("", "")).states()["app/prod/a"], "reserve the name with apps")
	}
	f := both("", "")
	delete(f, "rival/m.yaml")
	r.load(f)
	stays(r.load(both("", "")), "the name belongs to another team's App, at team/m.yaml:1")
	f = both("", "")
	f["team/m.yaml"] = worker("a", "[")
	for range 2 {
		equal(t, map[string]string{"env/prod": "ok"}, r.load(f).states())
	}
	f = both("", "apps: a")
	delete(f, "team/m.yaml")
	r.load(f).find("app/prod/a", "Deployment rival/a-w")
}

func TestNoAppWaitsForATenantsNamesake(t *testing.T) {
	d := offline(t, files{
		"env.yaml": teams("", "", "") + env("last", "after: prod") + app("addon", "source: src") +
			app("core", "environments: prod, source: src, dependsOn: addon") + app("late", "environments: last, source: src"),
		"team/m.yaml": worker("addon", "dependsOn: core") + worker("late", ""),
	})
	var needs []string
	for _, need := range slices.Concat(d.unit("app/prod/core").Needs, d.unit("app/last/late").Needs) {
		needs = append(needs, string(need.Unit))
	}
	equal(t, []string{"app/local/addon", "env/prod", "env/last"}, needs)
}

func TestTenantGrantsItselfNothingWhenTheAgentStarts(t *testing.T) {
	const own = "{path: sub, namespaces: [kube-system], serviceAccount: admin}"
	f := files{
		"zone/env.yaml": env("prod", "tenants: [{path: ../team, namespaces: [team], serviceAccount: d}]"),
		"team/env.yaml": env("prod", "tenants: ["+own+"]"), "team/sub/m.yaml": worker("a", ""),
	}
	d := offline(t, f)
	equal(t, "system:serviceaccount:team:d", d.find("app/prod/a", "Deployment team/a-w").As)
	says(t, strings.Join(d.Errors, "\n"), "may only hold Apps")

	// Here the file that claims the folder is claimed in turn, and prod is in a third.
	f["zone/env.yaml"] = strings.Replace(f["zone/env.yaml"], "prod", "test", 1)
	f["team/env.yaml"] = env("prod", "tenants: ["+own+", {path: ../zone, namespaces: [a], serviceAccount: a}]")
	f["prod.yaml"] = env("prod", "")
	says(t, offline(t, f).states()["app/prod/a"], "is in the tenant's folder team")
}

package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/kube/state"
	"github.com/windlass-cd/windlass/test/sandbox"
	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

// encrypt writes a file that the real sops has encrypted for a key.
func (s *scene) encrypt(name, content string, key *age.X25519Identity, flags ...string) {
	s.Helper()
	s.write(name, content)
	args := append([]string{"encrypt", "--in-place", "--age", key.Recipient().String()}, flags...)
	cmd := exec.Command(programs.Require(s.T, programs.Sops, "sops"), append(args, name)...)
	cmd.Dir, cmd.Env = s.repo.Dir, []string{"HOME=" + s.home}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("sops: %v\n%s", err, out)
	}
}

const onlyData = "--encrypted-regex=^(data|stringData)$"

// ageKeys makes these the keys in the file that every command reads.
func (s *scene) ageKeys(keys ...*age.X25519Identity) {
	s.Helper()
	file, text := filepath.Join(s.home, "keys.txt"), "# the agent's keys\n"
	for _, key := range keys {
		text += key.String() + "\n"
	}
	s.saveFile(file, text)
	s.env = append(s.env, "WINDLASS_AGE_KEY_FILE="+file)
}

func TestEncryptedFileNeedsItsKeyAndKeysRotateWithoutAWrite(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	old, current := must(age.GenerateX25519Identity())(t), must(age.GenerateX25519Identity())(t)
	commit := func(key *age.X25519Identity) {
		s.encrypt("web/secret.yaml", secret("token", "from-manifest"), key, onlyData)
		s.encrypt("web/db.env", "password=from-generator\n", key)
		s.encrypt("values.yaml", "password: from-values\n", key)
	}
	s.write("apps.yaml", declare("App", "web", "sources: [{path: ./web}, {chart: ./chart, valuesFiles: [values.yaml]}]"))
	s.write("web/kustomization.yaml", "resources: [secret.yaml]\nsecretGenerator: [{name: db, envs: [db.env]}]\n")
	s.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}\n")
	s.write("chart/templates/all.yaml", secret("chart", "{{ .Values.password }}"))
	commit(old)
	s.push("First")
	s.exits(1, "run", "--once")
	s.mentions("the message", s.reaches("app/local/web", api.Invalid).Message, "--age-key-file")

	s.ageKeys(current)
	s.start()
	s.write("README.md", "with the wrong key")
	s.mentions("the message", s.endsAs("Change nothing", "app/local/web", api.Invalid).Message, old.Recipient().String())
	if got := s.secretValues(); len(got) > 0 {
		t.Fatalf("with no key, the agent applied %v", got)
	}

	s.ageKeys(current, old)
	s.reaches("app/local/web", api.Healthy)
	s.mentions("the Secrets", fmt.Sprint(s.secretValues()), "token/key:from-manifest", "/password:from-generator", "chart/key:from-values")

	s.proxy.Reset()
	commit(old)
	s.sync("Encrypt again")
	commit(current)
	s.sync("Encrypt for the new key")
	s.ageKeys(current)
	s.write("README.md", "without the old key")
	s.sync("Change nothing")
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("encrypting again wrote %v", writes)
	}
}

// spellings lists a text as it is, and as it appears in base64 at each alignment.
func spellings(text string) []string {
	all := []string{text}
	for skip := range 3 {
		rest := text[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	return all
}

func TestSecretValueReachesTheClusterAndNoOutput(t *testing.T) {
	t.Parallel()
	const canary = "canary-7Qz-sings"
	s, key := newScene(t), must(age.GenerateX25519Identity())(t)
	s.ageKeys(key)
	s.env = append(s.env, "WINDLASS_LOG_LEVEL=debug")
	outputs := map[string]string{}
	look := func(stage string, commands ...string) {
		for _, command := range commands {
			outputs[stage+": "+command] = s.try(strings.Fields(command)...).String()
		}
	}
	before := func(stage string) { look(stage, "plan", "plan -o json", "plan -o markdown", "render", "validate") }
	after := func(stage string) {
		look(stage, "status", "status -o json", "status app/local/web")
		outputs[stage+": status records"] = s.kubectl("-n", state.Namespace, "get", "configmaps", "-l", "windlass.dev/state-of="+s.name, "-o", "yaml")
	}
	withEnv := func(name, image, value string) string {
		return strings.Replace(deployment(name, image), "{name: main,", "{name: main, env: [{name: PASSWORD, value: "+value+"}],", 1)
	}
	commit := func(round, image string, spec ...string) {
		s.write("apps.yaml", declare("App", "web", append(spec, "varsFrom: [settings]", "sources: [{path: ./web, vars: true}, {chart: ./chart, valuesFiles: [values.yaml]}]")...))
		s.write("web/all.yaml", secret("plain", canary+round)+withEnv("filled", "web:1", `"db://app:${TOKEN}@`+round+`"`))
		s.encrypt("web/sealed.yaml", secret("sealed", canary+round), key, onlyData)
		s.encrypt("values.yaml", "password: "+canary+round+"\n", key)
		s.write("chart/templates/all.yaml", withEnv("charted", image, "{{ .Values.password | quote }} ")+configMap("encoded", "{{ print `user:` .Values.password | b64enc }}"))
	}
	s.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}\n")
	s.kubectl("create", "secret", "generic", "settings", "--from-literal=TOKEN="+canary)
	const password = ".spec.template.spec.containers[0].env[0].value"

	commit("1", "web:1")
	before("create")
	agent := s.syncFirst()
	after("create")
	s.has("deployment/charted", password, canary+"1")
	s.has("deployment/filled", password, "db://app:"+canary+"@1")
	s.mentions("the Secrets", fmt.Sprint(s.secretValues()), "plain/key:"+canary+"1", "sealed/key:"+canary+"1")

	s.kubectl("set", "env", "deployment/charted", "PASSWORD="+canary+"-by-hand")
	sandbox.Eventually(t, func(context.Context) error {
		if s.field("deployment/charted", password) != canary+"1" {
			return errors.New("the drift is not healed")
		}
		return nil
	})
	after("drift")

	commit("2", "Not/An/Image")
	before("update")
	s.mentions("the plan", outputs["update: plan"], "PASSWORD")
	s.endsAs("Change every value, and fail", "app/local/web", api.RolledBack)
	after("rollback")

	// The old values are still secret when their fields leave, or stop being secret.
	commit("3", "web:1", "approval: always")
	s.write("web/all.yaml", withEnv("filled", "web:1", "public"))
	s.write("chart/templates/all.yaml", deployment("charted", "web:1"))
	before("removal")
	s.endsAs("Take the values out", "app/local/web", api.AwaitingApproval)
	after("approval")
	look("approval", "approve app/local/web --yes")
	s.reaches("app/local/web", api.Healthy)

	// The server quotes what it refuses.
	commit("4", "web:1")
	var apps string
	invalid := map[string]string{
		"not-base64": `data: {key: "` + canary + `"}`,
		"not-text":   `stringData: {key: {nested: ` + canary + `}}`,
		"not-a-map":  `stringData: ` + canary,
		"not-json":   `type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: ` + canary + `}`,
		"misspelled": `stringdata: {key: ` + canary + `}`,
		"not-yaml":   `stringData: {key: *` + canary + `}`,
	}
	for name, body := range invalid {
		apps += declare("App", name, "source: ./"+name)
		s.write(name+"/secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: "+name+"}, "+body+"}\n")
	}
	invalid["not-a-label"] = ""
	apps += declare("App", "not-a-label", "varsFrom: [settings]", "source: {path: ./not-a-label, vars: true}")
	s.write("not-a-label/all.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {key: "${TOKEN}!"}}}`)
	s.write("invalid.yaml", apps)
	before("invalid")
	status := s.settled(s.push("Add what the server refuses"))
	for name := range invalid {
		if got := status.Units[api.AppID("local", name)].State; got != api.Invalid && got != api.Failed {
			t.Errorf("%s is %s, so its error was never shown", name, got)
		}
	}
	after("invalid")

	sandbox.Eventually(t, func(context.Context) error {
		if published, _ := s.repo.Show("windlass/status", s.name+"/status.json"); !strings.Contains(published, status.Revision) {
			return errors.New("the status branch is behind")
		}
		return nil
	})
	agent.Stop()
	outputs["log"] = agent.Log()
	outputs["status commits"] = s.repo.MustGit(t, "--git-dir", s.repo.Bare, "log", "-p", "windlass/status")
	outputs["events"] = s.kubectl("-n", state.Namespace, "get", "events", "-o", "yaml") + s.kubectl("get", "events", "-o", "yaml")
	for _, place := range []string{"log", "status commits", "events"} {
		s.mentions(place, outputs[place], "app/local/web")
	}
	for place, text := range outputs {
		for line := range strings.Lines(text) {
			for _, spelling := range spellings(canary) {
				if strings.Contains(line, spelling) {
					t.Errorf("%s shows the secret: %.600s", place, line)
				}
			}
		}
	}
}

package cli

import (
	"os"
	"testing"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/windlass-cd/windlass/test/sandbox/programs"
)

func TestPlanAgainstARevisionAndForgeFlags(t *testing.T) {
	sops := programs.Require(t, programs.Sops, "sops")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/review",
		Setup: func(env *testscript.Env) error {
			key, err := age.GenerateX25519Identity()
			if err != nil {
				return err
			}
			for name, value := range map[string]string{
				"HOME": env.WorkDir + "/.home", "SOPS": sops, "SOPS_DISABLE_VERSION_CHECK": "1",
				"SOPS_AGE_KEY_FILE": env.WorkDir + "/age.key", "SOPS_AGE_RECIPIENTS": key.Recipient().String(),
				"GIT_CONFIG_NOSYSTEM": "1", "GIT_AUTHOR_NAME": "dev", "GIT_AUTHOR_EMAIL": "dev@example.com",
				"GIT_COMMITTER_NAME": "dev", "GIT_COMMITTER_EMAIL": "dev@example.com",
			} {
				env.Setenv(name, value)
			}
			return os.WriteFile(env.WorkDir+"/age.key", []byte(key.String()), 0o600)
		},
	})
}

package cli

import (
	"strings"
	"testing"
)

func TestConsoleLogLeadsWithTheUnitAndStaysOneLine(t *testing.T) {
	var out strings.Builder
	c := &cli{stderr: &out, logLevel: "info", logFormat: "console", color: "never"}
	if err := c.startLogging(); err != nil {
		t.Fatal(err)
	}
	c.log.Info().Str("unit", "app/prod/web").Str("reason", "Soaking").Str("detail", "waits\n\x1b[2J").
		Str("revision", strings.Repeat("ab", 20)).Msg("Blocked")
	got := out.String()
	if !strings.Contains(got, "INF app/prod/web: Blocked: Soaking: waits") || !strings.HasSuffix(got, " revision=abababab\n") ||
		strings.Count(got, "\n") != 1 || strings.Contains(got, "\x1b") {
		t.Errorf("logged %q", got)
	}
}

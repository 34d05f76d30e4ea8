//go:build !unix

package render

import (
	"os"
	"os/exec"
)

// detach has no process groups to use here; the child ignores Ctrl-C itself.
func detach(*exec.Cmd) {}

func input() *os.File { return os.Stdin }

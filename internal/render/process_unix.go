//go:build unix

package render

import (
	"os"
	"os/exec"
	"syscall"
)

// detach keeps Ctrl-C from reaching a child, even while it is starting.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// input is standard input, read so that waiting for it holds no thread.
func input() *os.File {
	_ = syscall.SetNonblock(syscall.Stdin, true) // it only gets slower without
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

// generateHistory makes a packed, bare repository of about 7 KB for each commit.
func generateHistory(ctx context.Context, dir string, commits int) error {
	script, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(writeHistory(w, commits))
	}()
	defer func() { script.Close(); <-written }()
	for _, args := range [][]string{
		{"init", "--quiet", "--bare", "--template=", "--initial-branch=main"},
		{"-c", "core.compression=1", "fast-import", "--quiet"},
		// A forge keeps a bitmap, with which it sends a pack as it is.
		{"repack", "--quiet", "-a", "-d", "--window=0", "--write-bitmap-index"},
	} {
		cmd := exec.CommandContext(ctx, "git", append([]string{"--git-dir", dir}, args...)...)
		if args[0] == "-c" {
			cmd.Stdin = script
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, out)
		}
	}
	return nil
}

// writeHistory writes git fast-import's input. Each commit edits one of 1,000
// text files, and every tenth replaces one of 100 files that do not compress.
func writeHistory(to io.Writer, commits int) error {
	w := bufio.NewWriter(to)
	random, asset := rand.NewChaCha8([32]byte{}), make([]byte, 64<<10)
	for i := range commits {
		fmt.Fprintf(w, "commit refs/heads/main\ncommitter Bench <bench@example.com> %d +0000\ndata <<END\nChange %d\nEND\n", 1_700_000_000+i, i)
		fmt.Fprintf(w, "M 644 inline notes/%d/%d.txt\ndata <<END\n%s%d\nEND\n", i%40, i%1000, strings.Repeat("a line of text\n", 40), i)
		if i%10 == 0 {
			_, _ = random.Read(asset) // It never fails.
			fmt.Fprintf(w, "M 644 inline assets/%d.bin\ndata %d\n%s\n", i/10%100, len(asset), asset)
		}
	}
	return w.Flush()
}

// startFrom gives an empty repository and its work tree a generated history.
func startFrom(repo *gitserver.Repo, history string) error {
	packs, err := filepath.Glob(filepath.Join(history, "objects", "pack", "*"))
	for _, pack := range packs {
		for _, gitDir := range []string{repo.Bare, filepath.Join(repo.Dir, ".git")} {
			err = errors.Join(err, os.Link(pack, filepath.Join(gitDir, "objects", "pack", filepath.Base(pack))))
		}
	}
	if err != nil {
		return err
	}
	tip, err := repo.Git("--git-dir", history, "rev-parse", "main")
	if err == nil {
		_, err = repo.Git("--git-dir", repo.Bare, "update-ref", "refs/heads/main", tip)
	}
	if err == nil {
		_, err = repo.Git("reset", "--quiet", "--hard", tip)
	}
	return err
}

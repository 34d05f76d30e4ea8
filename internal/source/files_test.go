package source

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/windlass-cd/windlass/internal/source/store"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func TestCommitAndWorkTreeReadAlike(t *testing.T) {
	_, work := serve(t, gitserver.Options{})
	work.WriteAll(map[string]string{
		"base/deep/f": "deep", "base/g": "g", "base.yaml": "", "odd/ü \\x": "odd",
		"odd/big":     strings.Repeat("x", tree.MaxFileSize+1),
		"odd/pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 5\n",
		"odd/sub/f":   "inside",
	})
	work.MustGit(t, "-C", "odd/sub", "init", "-q")
	work.MustGit(t, "-C", "odd/sub", "commit", "-q", "--allow-empty", "-m", "Sub")
	for name, target := range map[string]string{
		"odd/folder": "../base/deep", "odd/file": "folder/f", "odd/loop": "loop",
		"odd/out": "../../x", "odd/absolute": work.Dir + "/base/g", "odd/dangling": "none",
	} {
		work.Symlink(name, target)
	}
	commit := work.MustPush(t, "Odd things")
	_, fetched := pull(t, follow(t, Options{URL: work.URL}))
	_, local := pull(t, follow(t, Options{URL: work.Dir}))
	for kind, files := range map[string]tree.Tree{"fetched": fetched, "local": local, "work tree": tree.Dir(work.Dir)} {
		t.Run(kind, func(t *testing.T) {
			for name, want := range map[string]string{"odd/file": "deep", "odd/folder/../g": "g", "./base//g": "g", "base.yaml": "", "odd/ü \\x": "odd"} {
				got, err := files.ReadFile(name)
				check(t, err)
				equal(t, string(got), want)
				clear(got) // The next read must not see this.
			}
			for name, want := range map[string]error{
				"none": fs.ErrNotExist, "base/g/x": fs.ErrNotExist, ".git/HEAD": fs.ErrNotExist, "odd/dangling": fs.ErrNotExist,
				"../x": tree.ErrOutside, "/base/g": tree.ErrOutside, "odd/out": tree.ErrOutside, "odd/absolute": tree.ErrOutside,
				"odd/loop": tree.ErrLoop, "odd/big": tree.ErrTooLarge, "odd/pointer": tree.ErrLFS,
				"odd/sub": tree.ErrSubmodule, "odd/sub/f": tree.ErrSubmodule, "base": tree.ErrIsDir,
			} {
				_, err := files.ReadFile(name)
				fails(t, err, want, name)
			}
			_, err := files.ReadDir("odd/sub")
			fails(t, err, tree.ErrSubmodule)
			resolved, err := files.Resolve("odd/file")
			check(t, err)
			equal(t, resolved, "base/deep/f")
			entries, err := files.ReadDir("odd")
			check(t, err)
			for i := range entries {
				entries[i].Hash = ""
			}
			equal(t, entries, []tree.Entry{
				{Name: "absolute", Link: true}, {Name: "big", Size: tree.MaxFileSize + 1}, {Name: "dangling", Link: true},
				{Name: "file", Link: true, Size: 4}, {Name: "folder", Link: true, Dir: true}, {Name: "loop", Link: true},
				{Name: "out", Link: true}, {Name: "pointer", Size: 126}, {Name: "sub", Dir: true, Submodule: true},
				{Name: "ü \\x", Size: 3},
			})
		})
	}
	e, err := fetched.Stat("base")
	check(t, err)
	equal(t, e.Hash, work.MustGit(t, "rev-parse", commit+":base"))
}

func FuzzDecodeEntries(f *testing.F) {
	seed, err := store.Content(encodeEntries(map[string]entry{"a": {0o40000, plumbing.Hash{1}}, "a.b": {0o100644, plumbing.Hash{2}}}))
	check(f, err)
	f.Add(seed)
	f.Add([]byte("40000 ..\x00aaaaaaaaaaaaaaaaaaaa"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, ok := decodeEntries(store.NewObject(plumbing.TreeObject, data))
		if _, up := entries[".."]; up {
			t.Error(`".." was accepted`)
		}
		if again, _ := decodeEntries(encodeEntries(entries)); ok {
			equal(t, encodeEntries(again).Hash(), encodeEntries(entries).Hash())
		}
	})
}

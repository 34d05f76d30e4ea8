// Package ignore reads .windlassignore files, which have the syntax of
// .gitignore and apply to their folder and everything below it.
package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/windlass-cd/windlass/internal/yamldoc"
)

// File is the name of an ignore file.
const File = ".windlassignore"

// Reader is the part of a tree that rules are read from.
type Reader interface {
	ReadFile(name string) ([]byte, error)
}

// Rules are the patterns in force in one folder. The zero value ignores nothing.
type Rules struct {
	patterns []gitignore.Pattern
	text     string
}

// Equal reports whether both were read from the same files.
func (r Rules) Equal(o Rules) bool { return r.text == o.text }

// Load reads the ignore files from the root of the repository down to dir.
func Load(t Reader, dir string) (Rules, error) {
	rules, err := Rules{}.Enter(t, ".")
	elements := split(dir)
	for i := 0; err == nil && i < len(elements); i++ {
		rules, err = rules.Enter(t, path.Join(elements[:i+1]...))
	}
	return rules, err
}

// Enter adds the ignore file of dir, which is named from the root.
func (r Rules) Enter(t Reader, dir string) (Rules, error) {
	name := path.Join(dir, File)
	data, err := t.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	if data, err = yamldoc.Text(name, data); err != nil {
		return r, err
	}
	r.patterns, r.text = slices.Clip(r.patterns), fmt.Sprintf("%s%q%q", r.text, dir, data)
	for line := range strings.SplitSeq(string(data), "\n") {
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		// Git matches nothing with "./name", which nobody who types it means.
		if strings.HasPrefix(line, "./") {
			line = line[1:]
		}
		r.patterns = append(r.patterns, gitignore.ParsePattern(line, split(dir)))
	}
	return r, nil
}

// Match reports whether a file or folder, named from the root, is left out.
func (r Rules) Match(name string, isDir bool) bool {
	return len(r.patterns) > 0 && gitignore.NewMatcher(r.patterns).Match(split(name), isDir)
}

func split(name string) []string {
	if name = path.Clean(name); name == "." {
		return nil
	}
	return strings.Split(name, "/")
}

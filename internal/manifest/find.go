package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/windlass-cd/windlass/internal/render/ignore"
	"github.com/windlass-cd/windlass/internal/source/tree"
	"github.com/windlass-cd/windlass/internal/yamldoc"
)

// Set holds the manifests of one revision.
type Set struct {
	// Files lists the files that declare something, by name.
	Files []*File
	// Errors names what could not be searched.
	Errors []string
	// Via maps a file that was only reached through a symbolic link to that link.
	Via map[string]string
}

// Finder finds manifests, and parses a file again only when it has changed.
// Its zero value is ready for use. It is not safe for concurrent use.
type Finder struct {
	files   map[string]*parsed
	folders map[string]*searched
}

// NewFinder returns a Finder which knows that these files held a manifest before, so
// that damage to one of them is an error and not a removal.
func NewFinder(held []string) Finder {
	f := Finder{files: map[string]*parsed{}}
	for _, name := range held {
		f.files[name] = &parsed{name: name, file: &File{}}
	}
	return f
}

type parsed struct {
	name, hash string
	// file is nil unless it declares something.
	file *File
}

// searched is a folder whose search met no link and no error, so that it has the
// same outcome for as long as its hash and the rules around it stay the same.
type searched struct {
	name, hash string
	rules      ignore.Rules
	files      []*parsed
	folders    []*searched
}

// Find reads the manifests in or under dir. Its only error is a damaged tree.
func (f *Finder) Find(t tree.Tree, dir string) (*Set, error) {
	s := &search{
		tree:    t,
		before:  *f,
		after:   Finder{make(map[string]*parsed, len(f.files)), make(map[string]*searched, len(f.folders))},
		visited: make(map[string]bool, len(f.folders)),
		set:     &Set{Via: map[string]string{}},
	}
	// Links come last, so that a file is known by its own name where it can be.
	s.links = []string{dir}
	for i := 0; i < len(s.links) && s.broken == nil; i++ {
		s.follow(s.links[i], i == 0)
	}
	if s.broken != nil {
		return nil, s.broken
	}
	for _, p := range s.missed {
		s.after.files[p.name] = cmp.Or(s.after.files[p.name], p)
	}
	*f = s.after
	slices.SortFunc(s.set.Files, func(a, b *File) int { return strings.Compare(a.Name, b.Name) })
	return s.set, nil
}

type search struct {
	tree          tree.Tree
	before, after Finder
	// missed held a manifest, and lie where the search could not go. A link may
	// still lead to one.
	missed []*parsed
	// irregular counts the links and errors that were met.
	irregular int
	visited   map[string]bool
	links     []string
	via       string
	set       *Set
	broken    error
}

func (s *search) follow(link string, top bool) {
	name, err := s.tree.Resolve(link)
	var entry tree.Entry
	if err == nil {
		entry, err = s.tree.Stat(name)
	}
	if !top {
		s.via = link
	}
	if err != nil {
		s.unreadable(link, err, top)
		return
	}
	if !entry.Dir {
		if yamldoc.HasExtension(link) {
			s.file(name, entry)
		}
		return
	}
	rules, err := ignore.Load(s.tree, name)
	if err != nil {
		s.unreadable(name, err, true)
		return
	}
	s.folder(&searched{name: name}, rules, top)
}

// folder searches a folder, and notes in it what it holds.
func (s *search) folder(found *searched, rules ignore.Rules, top bool) {
	dir := found.name
	if s.visited[dir] || s.broken != nil {
		return
	}
	s.visited[dir] = true
	entries, err := s.tree.ReadDir(dir)
	if err != nil {
		s.unreadable(dir, err, top)
		return
	}
	chart := slices.ContainsFunc(entries, func(e tree.Entry) bool { return e.Name == "Chart.yaml" })
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if e.Link {
			s.irregular++
		}
		switch {
		case rules.Match(name, e.Dir), e.Dir && strings.HasPrefix(e.Name, "."):
		case e.Dir && chart && (e.Name == "templates" || e.Name == "charts"):
		case e.Link:
			s.links = append(s.links, name)
		case e.Submodule:
			s.unreadable(name, tree.ErrSubmodule, false)
		case e.Dir:
			found.folders = append(found.folders, s.subfolder(name, e.Hash, rules))
		case yamldoc.HasExtension(e.Name):
			found.files = append(found.files, s.file(name, e))
		}
	}
}

func (s *search) subfolder(name, hash string, rules ignore.Rules) *searched {
	// What a link leads to may have been searched in part.
	whole := s.via == "" && hash != ""
	if old := s.before.folders[name]; whole && old != nil && old.hash == hash && old.rules.Equal(rules) {
		s.again(old)
		return old
	}
	found, irregular := &searched{name: name, hash: hash, rules: rules}, s.irregular
	if inner, err := rules.Enter(s.tree, name); err != nil {
		s.unreadable(name, err, true)
	} else {
		s.folder(found, inner, false)
	}
	if whole && s.irregular == irregular {
		s.after.folders[name] = found
	}
	return found
}

// again repeats the outcome of an earlier search.
func (s *search) again(old *searched) {
	s.visited[old.name], s.after.folders[old.name] = true, old
	for _, p := range old.files {
		s.take(p)
	}
	for _, folder := range old.folders {
		s.again(folder)
	}
}

func (s *search) file(name string, entry tree.Entry) *parsed {
	if s.visited[name] || s.after.files[name] != nil {
		return nil
	}
	p := s.before.files[name]
	if p == nil || p.hash != entry.Hash || entry.Hash == "" {
		data, err := s.tree.ReadFile(name)
		if err != nil {
			s.visited[name] = true
			s.unreadable(name, err, false)
			return nil
		}
		held := p != nil && p.file != nil
		p = &parsed{name: name, hash: entry.Hash}
		if file := parse(name, data, held); file.Declares() {
			p.file = file
		}
	}
	s.take(p)
	return p
}

func (s *search) take(p *parsed) {
	s.after.files[p.name] = p
	if p.file == nil {
		return
	}
	s.set.Files = append(s.set.Files, p.file)
	if s.via != "" {
		s.set.Via[p.name] = s.via
	}
}

// unreadable reports a file or folder if it matters or held a manifest before.
// Otherwise it is the business of whichever source reads it.
func (s *search) unreadable(name string, err error, matters bool) {
	s.irregular++
	if errors.Is(err, tree.ErrBroken) {
		s.broken = err
		return
	}
	for held, p := range s.before.files {
		if p.file != nil && Within(held, name) {
			s.missed, matters = append(s.missed, p), true
		}
	}
	if !matters {
		return
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		name, err = e.Path, e.Err
	}
	s.set.Errors = append(s.set.Errors, fmt.Sprintf("%s: cannot look for manifests: %v", name, err))
}

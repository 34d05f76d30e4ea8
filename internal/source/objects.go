package source

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/windlass-cd/windlass/internal/source/gitdb"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// Objects reads the commits that a Repo has fetched or a Local holds. Commits
// are named by their whole id. A read that finds the cache damaged rebuilds it,
// and fails with tree.ErrBroken if that is not possible now.
type Objects struct {
	db       *gitdb.DB
	shallow  map[plumbing.Hash]bool
	repair   func(epoch int, commits []plumbing.Hash, damage error, read func() error) error
	listings *gitdb.Recent[string, []tree.Node]
	sizes    *gitdb.Recent[string, int64]
	nodes    *gitdb.Recent[plumbing.Hash, node]
}

func newObjects(db *gitdb.DB) *Objects {
	return &Objects{
		db:       db,
		listings: gitdb.NewRecent[string, []tree.Node](12 << 20),
		sizes:    gitdb.NewRecent[string, int64](4 << 20),
		nodes:    gitdb.NewRecent[plumbing.Hash, node](2 << 20),
	}
}

// Forget drops what was kept in memory for speed.
func (o *Objects) Forget() {
	o.db.Forget()
	o.listings.Clear()
	o.sizes.Clear()
	o.nodes.Clear()
}

func parseID(commit string) (plumbing.Hash, error) {
	if !plumbing.IsHash(commit) || plumbing.NewHash(commit).IsZero() {
		return plumbing.ZeroHash, fmt.Errorf("%w: %q is not a whole commit id", ErrNoRevision, commit)
	}
	return plumbing.NewHash(commit), nil
}

func (o *Objects) shallowHint() string {
	if len(o.shallow) == 0 {
		return ""
	}
	return "; this clone is shallow, so fetch more of it"
}

// expand completes a shortened commit id.
func (o *Objects) expand(prefix string) (found plumbing.Hash, err error) {
	for _, id := range o.db.WithPrefix(strings.ToLower(prefix)) {
		commit, err := o.peel(id)
		switch {
		case errors.Is(err, ErrNoRevision):
		case err != nil:
			return found, err
		case !found.IsZero() && found != commit:
			return found, fmt.Errorf("%w: several commits start with %s", ErrNoRevision, prefix)
		default:
			found = commit
		}
	}
	if found.IsZero() {
		return found, fmt.Errorf("%w %q%s", ErrNoRevision, prefix, o.shallowHint())
	}
	return found, nil
}

// peel follows tags to a commit.
func (o *Objects) peel(start plumbing.Hash) (plumbing.Hash, error) {
	v := o.view(start)
	for id := start; ; {
		object, err := v.small(id)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		if object.Type == plumbing.CommitObject {
			return id, nil
		}
		line, _, _ := bytes.Cut(object.Data, []byte("\n"))
		if id, err = parseID(strings.TrimPrefix(string(line), "object ")); err != nil || object.Type != plumbing.TagObject {
			return plumbing.ZeroHash, fmt.Errorf("%w: %s is not a commit", ErrNoRevision, start)
		}
	}
}

// view reads on behalf of some commits, which a repair must bring back.
type view struct {
	*Objects
	commits []plumbing.Hash
	// made has the objects of a merge or a push that are not stored.
	made map[plumbing.Hash]gitdb.Object
}

func (o *Objects) view(commits ...plumbing.Hash) view {
	return view{o, commits, map[plumbing.Hash]gitdb.Object{}}
}

// open returns a view of commits that must have been fetched.
func (o *Objects) open(commits ...string) (view, error) {
	v := o.view()
	for _, commit := range commits {
		id, err := parseID(commit)
		if err != nil {
			return v, err
		}
		// After a rebuild, a commit that was fetched may have to be fetched again.
		if !o.db.Has(id) && o.db.Epoch() == 0 {
			return v, fmt.Errorf("%w: the commit %s has not been fetched", ErrNoRevision, id)
		}
		v.commits = append(v.commits, id)
	}
	return v, nil
}

func (v view) make(kind plumbing.ObjectType, data []byte) plumbing.Hash {
	object := gitdb.Object{Type: kind, Data: data}
	id := object.ID()
	v.made[id] = object
	return id
}

// repairing gives its causes as text only: nothing in them may pass for an
// absent file or revision.
func (v view) repairing(read func() error) error {
	epoch := v.db.Epoch()
	damage := read()
	if damage == nil {
		return nil
	}
	if v.repair == nil || len(v.commits) == 0 {
		return brokenError(damage.Error() + "; the repository is damaged or a partial clone")
	}
	if err := v.repair(epoch, v.commits, damage, read); err != nil {
		return brokenError(fmt.Sprintf("%v (%v) and cannot be rebuilt now: %v", tree.ErrBroken, damage, err))
	}
	return nil
}

type brokenError string

func (e brokenError) Error() string { return string(e) }
func (e brokenError) Unwrap() error { return tree.ErrBroken }

func (v view) get(id plumbing.Hash) (gitdb.Object, error) {
	object, ok := v.made[id]
	if ok {
		return object, nil
	}
	err := v.repairing(func() (err error) { object, err = v.db.Get(id); return err })
	return object, err
}

func (v view) size(id plumbing.Hash) (size int64, err error) {
	if object, ok := v.made[id]; ok {
		return int64(len(object.Data)), nil
	}
	err = v.repairing(func() (err error) { size, err = v.db.Size(id); return err })
	return size, err
}

// small reads an object unless it is past the limit on files.
func (v view) small(id plumbing.Hash) (gitdb.Object, error) {
	size, err := v.size(id)
	if err != nil {
		return gitdb.Object{}, err
	}
	if size > tree.MaxFileSize {
		return gitdb.Object{}, fmt.Errorf("object %s %w", id, tree.ErrTooLarge)
	}
	return v.get(id)
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/desired"
	"github.com/windlass-cd/windlass/internal/render"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/review"
	"github.com/windlass-cd/windlass/internal/source"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

// planAgainst plans a work tree against a revision or, if none is named, against live state.
func (c *cli) planAgainst(ctx context.Context, f *liveFlags, revision string, args []string) (*api.Plan, error) {
	if revision == "" {
		return c.livePlan(ctx, f, args)
	}
	return c.basePlan(ctx, f, revision, args)
}

// basePlan compares a work tree with a revision of its repository, offline.
func (c *cli) basePlan(ctx context.Context, f *liveFlags, revision string, args []string) (*api.Plan, error) {
	root, files, path, err := f.layout.workTree(args)
	if err != nil {
		return nil, err
	}
	repo, err := source.OpenLocal(root)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}
	defer repo.Close()
	commit, err := repo.Revision(revision)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}
	baseFiles, err := repo.Tree(commit)
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}

	options := f.rendering.options()
	options.Log = c.log
	pool := render.NewPool(options)
	defer pool.Close()
	var renderer desired.Renderer = pool
	if options.AgeKeyFile == "" {
		renderer = sealed{pool}
	}
	loader, err := desired.New(desired.Options{
		Path: path, Namespace: f.layout.namespace, Timeout: f.layout.timeout, Select: f.selector,
		Renderer: review.WithStandIns(renderer),
	})
	if err != nil {
		return nil, err
	}
	// One key for both, so that generated credentials do not differ.
	facts := resource.Facts{Key: []byte(rand.Text())}
	base := &resource.Desired{}
	if _, err := baseFiles.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		if base, err = loader.Load(ctx, baseFiles, facts); err != nil {
			return nil, fmt.Errorf("--base: %w", err)
		}
	}
	facts.Declared = base.Declared
	head, err := loader.Load(ctx, files, facts)
	if err != nil {
		return nil, err
	}
	return review.Compare(ctx, base, head)
}

// sealed renders without keys. An encrypted value then changes when its ciphertext does.
type sealed struct{ *render.Pool }

func (s sealed) Render(ctx context.Context, t tree.Tree, req render.Request) (render.Result, error) {
	req.KeepSealed = true
	return s.Pool.Render(ctx, t, req)
}

package status

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	json "github.com/go-json-experiment/json/v1"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/source"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

const (
	maxStatusBytes = 16 << 20
	// maxPeerBytes bounds all that one call of Peers reads.
	maxPeerBytes = 128 << 20
)

// Peers returns the status of every other agent on the branch, by name. A file
// that is too large or is no status is left out, so its units count as unseen.
func (p *Publisher) Peers(ctx context.Context) (map[string]*api.Status, error) {
	peers := map[string]*api.Status{}
	branch, _, err := p.options.Repo.ReadBranch(ctx, p.options.Branch)
	if errors.Is(err, source.ErrNoBranch) {
		return peers, nil
	} else if err != nil {
		return nil, err
	}
	folders, err := branch.ReadDir(".")
	if err != nil {
		return nil, err
	}
	var total int64
	for _, folder := range folders {
		if !folder.Dir || folder.Link || folder.Name == p.options.Agent {
			continue
		}
		if entry, err := branch.Stat(folder.Name + "/status.json"); err == nil && entry.Size <= maxStatusBytes {
			total += entry.Size
			if total > maxPeerBytes {
				return nil, fmt.Errorf("the other agents' status on %s exceeds the limit of %d MiB", p.options.Branch, maxPeerBytes>>20)
			}
		}
		switch s, err := read(branch, folder.Name); {
		case err == nil:
			peers[folder.Name] = s
		case errors.Is(err, tree.ErrBroken):
			return nil, err
		case !errors.Is(err, fs.ErrNotExist):
			p.options.Log.Debug().Err(err).Str("agent", folder.Name).Msg("skipped another agent's status")
		}
	}
	return peers, nil
}

func read(branch tree.Tree, agent string) (*api.Status, error) {
	name := agent + "/status.json"
	entry, err := branch.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case entry.Link:
		return nil, fmt.Errorf("%s is a link", name)
	case entry.Size > maxStatusBytes:
		return nil, fmt.Errorf("%s exceeds the limit of %d MiB", name, maxStatusBytes>>20)
	}
	data, err := branch.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var s api.Status
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if s.Version != 1 {
		return nil, fmt.Errorf("%s has version %d, not 1", name, s.Version)
	}
	return &s, nil
}

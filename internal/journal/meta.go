package journal

import (
	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Meta is what is recorded of the agent as a whole. A transaction replaces its
// slices and maps, and never edits them.
type Meta struct {
	// Key keys every digest that leaves the state.
	Key []byte `json:"key"`
	// Head is the last commit whose trailers were read, and Earlier some before it.
	Head    string   `json:"head,omitempty"`
	Earlier []string `json:"earlier,omitempty"`
	// Declared is true once a commit had a Windlass manifest.
	Declared bool `json:"declared,omitempty"`
	// Clusters remembers which cluster each name reached.
	Clusters map[string]Pin `json:"clusters,omitempty"`
	// Kept lists the objects that were handed back and still exist.
	Kept []Kept `json:"kept,omitempty"`
	// Requests names the requests that were carried out and may not be deleted yet.
	Requests []string `json:"requests,omitempty"`
	// PauseAll is the pause of every unit that has no record yet.
	PauseAll *api.Pause `json:"pauseAll,omitempty"`
}

// Pin is how a cluster was reached, and its identity.
type Pin struct {
	Target resource.Target `json:"target"`
	Scope  string          `json:"scope"`
}

// Kept is an object that a unit handed back.
type Kept struct {
	ID   resource.ID `json:"id"`
	Unit api.UnitID  `json:"unit"`
}

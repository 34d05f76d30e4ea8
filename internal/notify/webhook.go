package notify

import (
	"context"
	"encoding/json"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// notice is the body of a generic webhook. It may gain fields.
type notice struct {
	Version int `json:"version"`
	// ID is the same when a delivery is repeated.
	ID       string         `json:"id"`
	Agent    string         `json:"agent"`
	Kind     api.EventKind  `json:"kind"`
	Time     time.Time      `json:"time"`
	Unit     api.UnitID     `json:"unit"`
	Cluster  string         `json:"cluster,omitempty"`
	Revision string         `json:"revision,omitempty"`
	State    api.State      `json:"state,omitempty"`
	Was      api.State      `json:"was,omitempty"`
	Reason   string         `json:"reason,omitempty"`
	Message  string         `json:"message,omitempty"`
	Evidence []api.Evidence `json:"evidence,omitempty"`
	Drift    []api.Drift    `json:"drift,omitempty"`
	Owners   []string       `json:"owners,omitempty"`
	Links    []api.Link     `json:"links,omitempty"`
}

// Webhook posts each event as JSON to the URL in file.
func Webhook(agent, file string) (Sink, error) {
	to, err := newEndpoint(file)
	return Sink{name: "webhook", batch: 1, wants: news, send: func(ctx context.Context, events []api.Event) error {
		e := events[0]
		u := e.Status
		body, err := json.Marshal(notice{
			Version: 1, ID: idOf(agent, e), Agent: agent, Kind: e.Kind, Time: e.Time.UTC(), Unit: e.Unit, Cluster: u.Cluster,
			Revision: e.Revision, State: u.State, Was: e.Was, Reason: string(u.Reason), Message: u.Message,
			Evidence: u.Evidence, Drift: u.Drift, Owners: u.Info.Owners, Links: u.Info.Links,
		})
		if err != nil {
			return err
		}
		return to.post(ctx, body)
	}}, err
}

func idOf(agent string, e api.Event) string {
	return resource.Sum(agent, string(e.Unit), string(e.Kind), string(e.Status.State), e.Time.UTC().Format(time.RFC3339Nano))
}

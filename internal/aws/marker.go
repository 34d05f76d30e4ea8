package aws

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/windlass-cd/windlass/internal/resource"
)

// A marker is a tag on a cluster that stands for a resource which AWS does not
// know. The resource exists while the tag does, and the tag names its agent.
type marker string

// handedBack is a marker's value once no agent manages its resource.
const handedBack = "-"

func readMarker[S any](ctx context.Context, s *scope, m marker, name string) (*live[S], *types.Cluster, error) {
	cluster, err := runningCluster(ctx, s, name)
	agent, ok := val(cluster).Tags[string(m)]
	if !ok {
		return nil, nil, err
	}
	found := eksLive[S](cluster.Arn, cluster.CreatedAt, map[string]string{IDTag: s.id.Name})
	if agent != handedBack {
		found.Tags[AgentTag] = agent
	}
	return found, cluster, nil
}

func (m marker) create(ctx context.Context, s *scope, name string) error {
	cluster, err := runningCluster(ctx, s, name)
	if cluster == nil {
		return cmp.Or(err, resource.Transient(fmt.Errorf("cluster %s %w", name, resource.ErrNotYet)))
	}
	return m.retag(ctx, s, val(cluster.Arn), map[string]string{AgentTag: s.options.Agent}, nil)
}

func (m marker) retag(ctx context.Context, s *scope, arn string, set map[string]string, _ []string) error {
	return retagEKS(ctx, s, arn, map[string]string{string(m): cmp.Or(set[AgentTag], handedBack)}, nil)
}

package aws

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

func retagEKS(ctx context.Context, s *scope, arn string, set map[string]string, unset []string) error {
	return retagWith(set, unset,
		func() error {
			return done(s.eks().TagResource(ctx, &eks.TagResourceInput{ResourceArn: &arn, Tags: set}))
		},
		func() error {
			return done(s.eks().UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: &arn, TagKeys: unset}))
		})
}

func eksLive[S any](arn *string, created *time.Time, tags map[string]string) *live[S] {
	return &live[S]{UID: val(arn) + "@" + val(created).UTC().Format(time.RFC3339Nano), handle: val(arn), Tags: tags,
		health: ready(), outputs: map[string]string{spec.OutputARN: val(arn)}}
}

// describeCluster returns nil if there is no such cluster.
func describeCluster(ctx context.Context, s *scope, name string) (*types.Cluster, error) {
	out, err := shared(ctx, s, "cluster "+name, func() (*eks.DescribeClusterOutput, error) {
		return s.eks().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	})
	return val(out).Cluster, unlessMissing(err)
}

// runningCluster returns nil unless the cluster can hold anything.
func runningCluster(ctx context.Context, s *scope, name string) (*types.Cluster, error) {
	cluster, err := describeCluster(ctx, s, name)
	if status := val(cluster).Status; status != types.ClusterStatusActive && status != types.ClusterStatusUpdating {
		return nil, err
	}
	return cluster, nil
}

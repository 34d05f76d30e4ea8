package aws

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

func podIdentities() kind {
	return driver[spec.PodIdentity]{
		retag: retagEKS, read: readPodIdentity,
		create: func(ctx context.Context, j *job[spec.PodIdentity]) error {
			return done(j.eks().CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{ClusterName: &j.want.Cluster,
				Namespace: &j.want.Namespace, ServiceAccount: &j.want.ServiceAccount, RoleArn: &j.want.Role, Tags: j.tags, ClientRequestToken: &j.token}))
		},
		update: func(ctx context.Context, j *job[spec.PodIdentity]) error {
			return done(j.eks().UpdatePodIdentityAssociation(ctx, &eks.UpdatePodIdentityAssociationInput{
				ClusterName: &j.want.Cluster, AssociationId: &j.have.UID, RoleArn: &j.want.Role}))
		},
		remove: func(ctx context.Context, j *job[spec.PodIdentity]) error {
			return done(j.eks().DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: &j.want.Cluster, AssociationId: &j.have.UID}))
		},
	}
}

func readPodIdentity(ctx context.Context, s *scope, want spec.PodIdentity) (*live[spec.PodIdentity], error) {
	if cluster, err := runningCluster(ctx, s, want.Cluster); cluster == nil {
		return nil, err
	}
	list, err := listed(ctx, s, "pod identities of "+want.Cluster, s.eks().ListPodIdentityAssociations, &eks.ListPodIdentityAssociationsInput{ClusterName: &want.Cluster},
		func(page *eks.ListPodIdentityAssociationsOutput) []types.PodIdentityAssociationSummary {
			return page.Associations
		})
	for _, summary := range list {
		if val(summary.Namespace) != want.Namespace || val(summary.ServiceAccount) != want.ServiceAccount {
			continue
		}
		out, err := shared(ctx, s, "pod identity "+s.id.Name, func() (*eks.DescribePodIdentityAssociationOutput, error) {
			return s.eks().DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &want.Cluster, AssociationId: summary.AssociationId})
		})
		if err != nil {
			return nil, unlessMissing(err)
		}
		association := val(out.Association)
		found := eksLive[spec.PodIdentity](association.AssociationArn, nil, association.Tags)
		found.UID, found.Spec = val(association.AssociationId), want
		found.Spec.Role = val(association.RoleArn)
		// EKS takes some seconds to act on it, and a pod admitted before then never gets credentials.
		if made, ok := s.creates.get(s.id); ok && time.Since(made.sent) < s.options.Consistency/3 {
			found.health = resource.Health{Message: "is taking effect"}
		}
		return found, nil
	}
	return nil, unlessMissing(err)
}

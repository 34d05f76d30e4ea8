package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

func addresses() kind {
	return driver[spec.Address]{
		byTag: true, retag: retagEC2,
		read: func(ctx context.Context, s *scope, _ spec.Address) (*live[spec.Address], error) {
			_, found, err := findTagged[spec.Address](ctx, s, listAddresses, func(a types.Address) (*string, []types.Tag) { return a.AllocationId, a.Tags })
			return found, err
		},
		create: func(ctx context.Context, j *job[spec.Address]) error {
			return done(j.ec2().AllocateAddress(ctx, &ec2.AllocateAddressInput{Domain: types.DomainTypeVpc,
				TagSpecifications: tagsAtCreation(types.ResourceTypeElasticIp, j.tags)}))
		},
		remove: func(ctx context.Context, j *job[spec.Address]) error {
			return done(j.ec2().ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: &j.have.handle}))
		},
	}
}

func listAddresses(ctx context.Context, s *scope) ([]types.Address, error) {
	out, err := shared(ctx, s, "addresses", func() (*ec2.DescribeAddressesOutput, error) {
		return s.ec2().DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: tagged()})
	})
	return val(out).Addresses, err
}

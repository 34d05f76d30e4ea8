package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

func internetGateways() kind {
	detach := func(ctx context.Context, j *job[spec.InternetGateway]) error {
		if j.have.Spec.VPC == "" {
			return nil
		}
		return done(j.ec2().DetachInternetGateway(ctx, &ec2.DetachInternetGatewayInput{InternetGatewayId: &j.have.handle, VpcId: &j.have.Spec.VPC}))
	}
	return driver[spec.InternetGateway]{
		byTag: true, retag: retagEC2, read: readInternetGateway,
		create: func(ctx context.Context, j *job[spec.InternetGateway]) error {
			return done(j.ec2().CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{TagSpecifications: tagsAtCreation(types.ResourceTypeInternetGateway, j.tags)}))
		},
		update: func(ctx context.Context, j *job[spec.InternetGateway]) error {
			if err := detach(ctx, j); err != nil || j.want.VPC == "" {
				return err
			}
			return done(j.ec2().AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: &j.have.handle, VpcId: &j.want.VPC}))
		},
		remove: func(ctx context.Context, j *job[spec.InternetGateway]) error {
			if err := detach(ctx, j); err != nil {
				return err
			}
			return done(j.ec2().DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: &j.have.handle}))
		},
		users: func(ctx context.Context, j *job[spec.InternetGateway]) []string {
			return interfaces(ctx, j.scope, "vpc-id", j.have.Spec.VPC)
		},
	}
}

func listInternetGateways(ctx context.Context, s *scope) ([]types.InternetGateway, error) {
	return listed(ctx, s, "internet gateways", s.ec2().DescribeInternetGateways, &ec2.DescribeInternetGatewaysInput{Filters: tagged()},
		func(page *ec2.DescribeInternetGatewaysOutput) []types.InternetGateway { return page.InternetGateways })
}

func readInternetGateway(ctx context.Context, s *scope, _ spec.InternetGateway) (*live[spec.InternetGateway], error) {
	gateway, found, err := findTagged[spec.InternetGateway](ctx, s, listInternetGateways, func(g types.InternetGateway) (*string, []types.Tag) { return g.InternetGatewayId, g.Tags })
	if found != nil && len(gateway.Attachments) > 0 {
		found.Spec.VPC = val(gateway.Attachments[0].VpcId)
	}
	return found, err
}

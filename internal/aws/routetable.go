package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

// Only the default route is Windlass's, so routes to peers and endpoints stay.
const defaultRoute = "0.0.0.0/0"

func routeTables() kind {
	return driver[spec.RouteTable]{
		byTag: true, fixed: []string{"vpc"}, retag: retagEC2, read: readRouteTable,
		create: func(ctx context.Context, j *job[spec.RouteTable]) error {
			return done(j.ec2().CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: &j.want.VPC, ClientToken: &j.token,
				TagSpecifications: tagsAtCreation(types.ResourceTypeRouteTable, j.tags)}))
		},
		update: func(ctx context.Context, j *job[spec.RouteTable]) error {
			if err := route(ctx, j); err != nil {
				return err
			}
			return associate(ctx, j, j.want.Subnets)
		},
		remove: func(ctx context.Context, j *job[spec.RouteTable]) error {
			if err := associate(ctx, j, nil); err != nil {
				return err
			}
			return done(j.ec2().DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: &j.have.handle}))
		},
	}
}

func listRouteTables(ctx context.Context, s *scope, what string, filters []types.Filter) ([]types.RouteTable, error) {
	return listed(ctx, s, "route tables "+what, s.ec2().DescribeRouteTables, &ec2.DescribeRouteTablesInput{Filters: filters},
		func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
}

func associated(a types.RouteTableAssociation) bool {
	return a.SubnetId != nil && !strings.HasPrefix(string(val(a.AssociationState).State), "disassociat")
}

func readRouteTable(ctx context.Context, s *scope, _ spec.RouteTable) (*live[spec.RouteTable], error) {
	ours := func(ctx context.Context, s *scope) ([]types.RouteTable, error) {
		return listRouteTables(ctx, s, "", tagged())
	}
	table, found, err := findTagged[spec.RouteTable](ctx, s, ours, func(t types.RouteTable) (*string, []types.Tag) { return t.RouteTableId, t.Tags })
	if found == nil {
		return nil, err
	}
	found.Spec.VPC = val(table.VpcId)
	for _, r := range table.Routes {
		if val(r.DestinationCidrBlock) == defaultRoute {
			found.Spec.Gateway = cmp.Or(val(r.NatGatewayId), val(r.GatewayId), val(r.TransitGatewayId), val(r.NetworkInterfaceId), "another target")
		}
	}
	for _, a := range table.Associations {
		if associated(a) {
			found.Spec.Subnets = append(found.Spec.Subnets, *a.SubnetId)
		}
	}
	return found, nil
}

func route(ctx context.Context, j *job[spec.RouteTable]) error {
	internet, nat := &j.want.Gateway, (*string)(nil)
	if strings.HasPrefix(j.want.Gateway, "nat-") {
		internet, nat = nil, internet
	}
	table, destination := &j.have.handle, new(defaultRoute)
	switch {
	case j.want.Gateway == j.have.Spec.Gateway:
		return nil
	case j.want.Gateway == "":
		return done(j.ec2().DeleteRoute(ctx, &ec2.DeleteRouteInput{RouteTableId: table, DestinationCidrBlock: destination}))
	case j.have.Spec.Gateway == "":
		return done(j.ec2().CreateRoute(ctx, &ec2.CreateRouteInput{RouteTableId: table, DestinationCidrBlock: destination, GatewayId: internet, NatGatewayId: nat}))
	}
	return done(j.ec2().ReplaceRoute(ctx, &ec2.ReplaceRouteInput{RouteTableId: table, DestinationCidrBlock: destination, GatewayId: internet, NatGatewayId: nat}))
}

// associate makes these subnets the table's, taking them from any other table.
func associate(ctx context.Context, j *job[spec.RouteTable], subnets []string) error {
	add, drop := apart(subnets, j.have.Spec.Subnets)
	if len(add)+len(drop) == 0 {
		return nil
	}
	tables, err := listRouteTables(ctx, j.scope, j.have.Spec.VPC, filter("vpc-id", j.have.Spec.VPC))
	if err != nil {
		return err
	}
	for _, table := range tables {
		ours := val(table.RouteTableId) == j.have.handle
		for _, a := range table.Associations {
			switch {
			case !associated(a):
			case ours && slices.Contains(drop, *a.SubnetId):
				err = unlessMissing(done(j.ec2().DisassociateRouteTable(ctx, &ec2.DisassociateRouteTableInput{AssociationId: a.RouteTableAssociationId})))
			case slices.Contains(add, *a.SubnetId):
				add = slices.DeleteFunc(add, func(subnet string) bool { return subnet == *a.SubnetId })
				err = done(j.ec2().ReplaceRouteTableAssociation(ctx, &ec2.ReplaceRouteTableAssociationInput{AssociationId: a.RouteTableAssociationId, RouteTableId: &j.have.handle}))
			}
			if err != nil {
				return err
			}
		}
	}
	return inTurn(add, func(subnet string) error {
		return done(j.ec2().AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{RouteTableId: &j.have.handle, SubnetId: &subnet}))
	})
}

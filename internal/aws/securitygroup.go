package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

func securityGroups() kind {
	return driver[spec.SecurityGroup]{
		fixed: []string{"vpc"}, retag: retagEC2, read: readSecurityGroup, update: updateRules,
		create: func(ctx context.Context, j *job[spec.SecurityGroup]) error {
			return done(j.ec2().CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{GroupName: &j.id.Name, VpcId: &j.want.VPC,
				Description: new(description), TagSpecifications: tagsAtCreation(types.ResourceTypeSecurityGroup, j.tags)}))
		},
		remove: func(ctx context.Context, j *job[spec.SecurityGroup]) error {
			return done(j.ec2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &j.have.handle}))
		},
		users: func(ctx context.Context, j *job[spec.SecurityGroup]) []string {
			return interfaces(ctx, j.scope, "group-id", j.have.handle)
		},
	}
}

// listSecurityGroups includes the groups of others, which may be a rule's source.
func listSecurityGroups(ctx context.Context, s *scope) ([]types.SecurityGroup, error) {
	return listed(ctx, s, "security groups", s.ec2().DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{MaxResults: new(int32(1000))},
		func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
}

func readSecurityGroup(ctx context.Context, s *scope, _ spec.SecurityGroup) (*live[spec.SecurityGroup], error) {
	group, found, err := findTagged[spec.SecurityGroup](ctx, s, listSecurityGroups, func(g types.SecurityGroup) (*string, []types.Tag) { return g.GroupId, g.Tags })
	if found == nil {
		return nil, err
	}
	groups, _ := listSecurityGroups(ctx, s) // the batch's answer, which has just succeeded
	found.Spec = spec.SecurityGroup{VPC: val(group.VpcId), Ingress: ingress(group, groups)}
	return found, nil
}

// ingress returns a group's rules, apart from those of controllers.
func ingress(group types.SecurityGroup, groups []types.SecurityGroup) (rules []spec.Rule) {
	for _, p := range group.IpPermissions {
		add := func(source, description *string) {
			rule := spec.Rule{Protocol: val(p.IpProtocol), Source: val(source)}
			if rule.Protocol != spec.AnyProtocol {
				rule.FromPort, rule.ToPort = val(p.FromPort), val(p.ToPort)
			}
			if rule.Source == val(group.GroupId) {
				rule.Source = spec.Self
			}
			if !controllersRule(rule.Source, val(description), groups) {
				rules = append(rules, rule)
			}
		}
		for _, r := range p.IpRanges {
			add(r.CidrIp, r.Description)
		}
		for _, r := range p.Ipv6Ranges {
			add(r.CidrIpv6, r.Description)
		}
		for _, r := range p.PrefixListIds {
			add(r.PrefixListId, r.Description)
		}
		for _, r := range p.UserIdGroupPairs {
			add(r.GroupId, r.Description)
		}
	}
	return rules
}

// controllersRule recognises the rules of EKS and of load-balancer controllers:
// by the description they write, or by a source group that they made.
func controllersRule(source, description string, groups []types.SecurityGroup) bool {
	if strings.HasPrefix(description, "elbv2.k8s.aws/") || strings.HasPrefix(description, "kubernetes.io/rule/") {
		return true
	}
	group := val(find(groups, func(g types.SecurityGroup) bool { return val(g.GroupId) == source }))
	tags := ec2TagMap(group.Tags)
	return tags["aws:eks:cluster-name"] != "" || tags["elbv2.k8s.aws/cluster"] != "" || strings.HasPrefix(val(group.GroupName), "k8s-elb-")
}

// updateRules adds before it removes, so that a moved rule leaves no gap.
func updateRules(ctx context.Context, j *job[spec.SecurityGroup]) error {
	permission := func(rule spec.Rule) types.IpPermission {
		p := types.IpPermission{IpProtocol: &rule.Protocol}
		if slices.Contains([]string{"tcp", "udp", "icmp", "icmpv6"}, rule.Protocol) {
			p.FromPort, p.ToPort = &rule.FromPort, &rule.ToPort
		}
		switch source := &rule.Source; {
		case *source == spec.Self:
			p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &j.have.handle}}
		case strings.HasPrefix(*source, "sg-"):
			p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: source}}
		case strings.HasPrefix(*source, "pl-"):
			p.PrefixListIds = []types.PrefixListId{{PrefixListId: source}}
		case strings.Contains(*source, ":"):
			p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: source}}
		default:
			p.IpRanges = []types.IpRange{{CidrIp: source}}
		}
		return p
	}
	add, drop := apart(j.want.Ingress, j.have.Spec.Ingress)
	if len(add) > 0 {
		if _, err := j.ec2().AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &j.have.handle, IpPermissions: each(add, permission)}); err != nil {
			return err
		}
	}
	if len(drop) == 0 {
		return nil
	}
	return done(j.ec2().RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &j.have.handle, IpPermissions: each(drop, permission)}))
}

package aws

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

func TestOneSubnetListedTwiceIsNoDuplicate(t *testing.T) {
	const name = "eu1-private-1"
	find := func(ids ...string) (*live[spec.Subnet], error) {
		list := func(context.Context, *scope) ([]string, error) { return ids, nil }
		_, found, err := findTagged[spec.Subnet](t.Context(), &scope{id: resource.ID{Name: name}}, list,
			func(id string) (*string, []types.Tag) { return &id, ec2Tags(map[string]string{IDTag: name}) })
		return found, err
	}
	if found, err := find("subnet-a", "subnet-a"); err != nil || val(found).UID != "subnet-a" {
		t.Errorf("one subnet, twice: got %+v, %v", found, err)
	}
	const want = "both subnet-a and subnet-b have the tag windlass.dev/id=eu1-private-1; remove it from the one that is not in use"
	if found, err := find("subnet-a", "subnet-a", "subnet-b"); found != nil || err == nil || err.Error() != want {
		t.Errorf("two subnets: got %+v, %v", found, err)
	}
}

func TestAListThatFailsHalfwayStartsAgainAtItsFirstPage(t *testing.T) {
	s := &scope{session: &session{}, batch: New(Options{WaitInterval: 1}).batch()}
	failed := false
	describe := func(_ context.Context, in *ec2.DescribeSubnetsInput, _ ...func(*ec2.Options)) (*ec2.DescribeSubnetsOutput, error) {
		switch {
		case in.NextToken == nil:
			return &ec2.DescribeSubnetsOutput{Subnets: []types.Subnet{{SubnetId: new("subnet-a")}}, NextToken: new("2")}, nil
		case !failed:
			failed = true
			return nil, context.DeadlineExceeded
		}
		return &ec2.DescribeSubnetsOutput{Subnets: []types.Subnet{{SubnetId: new("subnet-b")}}}, nil
	}
	got, err := listed(t.Context(), s, "subnets", describe, &ec2.DescribeSubnetsInput{}, func(page *ec2.DescribeSubnetsOutput) []string {
		return each(page.Subnets, func(n types.Subnet) string { return val(n.SubnetId) })
	})
	if diff := cmp.Diff([]string{"subnet-a", "subnet-b"}, got); err != nil || diff != "" {
		t.Errorf("error %v, subnets (-want +got):\n%s", err, diff)
	}
}

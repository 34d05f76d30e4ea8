package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/aws/incluster"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

type poolJob = job[spec.NodePool]

// rebalancing is the process that evens out a group's zones. It is suspended,
// because it terminates nodes without draining them.
const rebalancing = "AZRebalance"

func nodePools() kind {
	return driver[spec.NodePool]{
		// A refresh has deadlines of its own; this is the longest that AWS lets one run.
		slow: true, deadline: 14 * 24 * time.Hour,
		read: readNodePool, resolve: resolveNodePool, judge: judgeNodePool, create: createNodePool, update: updateNodePool,
		remove: removeNodePool, watcher: watchNodePool, abandon: abandonRefresh,
		retag: func(ctx context.Context, s *scope, name string, set map[string]string, unset []string) error {
			return retagWith(set, unset, func() error {
				return done(s.autoscaling().CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: groupTags(name, set)}))
			}, func() error {
				keys := each(unset, func(key string) types.Tag {
					return types.Tag{ResourceId: &name, ResourceType: new("auto-scaling-group"), Key: &key}
				})
				return done(s.autoscaling().DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: keys}))
			})
		},
	}
}

func groupTags(name string, tags map[string]string) []types.Tag {
	return tagList(tags, func(key, value *string) types.Tag {
		// The cloud controller knows its instances by the cluster's tag.
		return types.Tag{ResourceId: &name, ResourceType: new("auto-scaling-group"), Key: key, Value: value,
			PropagateAtLaunch: new(*key != IDTag && *key != AgentTag && !strings.HasPrefix(*key, "k8s.io/cluster-autoscaler/"))}
	})
}

// describeGroup returns nil if there is no such group.
func describeGroup(ctx context.Context, s *scope) (*types.AutoScalingGroup, error) {
	out, err := described(ctx, s, "group "+s.id.Name,
		s.autoscaling().DescribeAutoScalingGroups, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{s.id.Name}})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return nil, err
	}
	return &out.AutoScalingGroups[0], nil
}

func leaving(i types.Instance) bool {
	return strings.HasPrefix(string(i.LifecycleState), "Terminat") || strings.HasPrefix(string(i.LifecycleState), "Detach")
}

func madeFrom(t *types.LaunchTemplateSpecification, template, version string) bool {
	return val(val(t).LaunchTemplateId) == template && val(val(t).Version) == version
}

// outdated counts the instances that stay and were not made from that version.
func outdated(group *types.AutoScalingGroup, template, version string) (n int) {
	for _, instance := range group.Instances {
		if !leaving(instance) && !madeFrom(instance.LaunchTemplate, template, version) {
			n++
		}
	}
	return n
}

func readNodePool(ctx context.Context, s *scope, want spec.NodePool) (*live[spec.NodePool], error) {
	group, err := describeGroup(ctx, s)
	if group == nil {
		return nil, err
	}
	order, err := readOrder(ctx, s)
	if err != nil {
		return nil, err
	}
	template, version := val(val(group.LaunchTemplate).LaunchTemplateId), val(val(group.LaunchTemplate).Version)
	found := &live[spec.NodePool]{
		UID: val(group.AutoScalingGroupARN), handle: s.id.Name, terminating: group.Status != nil, health: ready(),
		outputs: map[string]string{spec.OutputARN: val(group.AutoScalingGroupARN)},
		Tags:    tagMap(group.Tags, func(t types.TagDescription) (key, value *string) { return t.Key, t.Value }),
		Spec: spec.NodePool{
			Cluster: want.Cluster, Min: val(group.MinSize), Max: val(group.MaxSize), Subnets: strings.Split(val(group.VPCZoneIdentifier), ","),
			Template: template, TemplateVersion: version, OutdatedNodes: outdated(group, template, version), Draining: order != nil,
			Rebalances:    !slices.ContainsFunc(group.SuspendedProcesses, func(p types.SuspendedProcess) bool { return val(p.ProcessName) == rebalancing }),
			CordonedNodes: leftCordoned(ctx, s, want.Cluster, group),
		},
	}
	var inService int32
	for _, instance := range group.Instances {
		if !leaving(instance) {
			found.Size++
		}
		if instance.LifecycleState == types.LifecycleStateInService {
			inService++
		}
	}
	if val(order).Version != "" {
		found.health = resource.Health{Message: "is replacing its nodes"}
	} else if inService < found.Spec.Min {
		found.health = resource.Health{Message: fmt.Sprintf("%d of at least %d instances are in service", inService, found.Spec.Min)}
	}
	return found, nil
}

// leftCordoned names the nodes that Windlass cordoned and that are not leaving.
// A cluster that cannot be read has none, as its pools must still be deletable.
func leftCordoned(ctx context.Context, s *scope, cluster string, group *types.AutoScalingGroup) (names []string) {
	_, nodes, _ := s.nodes(ctx, cluster)
	for _, node := range nodes {
		stays := func(i types.Instance) bool { return val(i.InstanceId) == node.Instance && !leaving(i) }
		if node.Drained && slices.ContainsFunc(group.Instances, stays) {
			names = append(names, node.Name)
		}
	}
	return names
}

// resolveNodePool turns the template's spec into the number of its version.
func resolveNodePool(ctx context.Context, j *poolJob) error {
	if j.have != nil {
		j.have.Spec.Refresh = j.want.Refresh // how nodes are replaced is not stored in AWS
	}
	// The pool is wanted, so a later removal gets the whole time to drain it.
	j.troubles.delete(trouble{j.id, draining})
	j.want.Rebalances, j.want.CordonedNodes = false, nil
	launch := j.want.Launch
	j.want.Launch, j.want.OutdatedNodes, j.want.Draining = nil, 0, false
	if launch == nil {
		return nil
	}
	j.want.TemplateVersion = resource.Unknown
	if unknown(j.want.Template) {
		return nil
	}
	version, err := findRevision(ctx, j.scope, j.want.Template, revision(*launch))
	if version != nil {
		j.want.TemplateVersion = versionNumber(*version)
	}
	return err
}

func judgeNodePool(j *poolJob, step *resource.Step) error {
	if over := j.have.Size - int(j.want.Max); over > 0 && j.want.Max < j.have.Spec.Max {
		step.Destructive = !j.undo
		step.Consequences = append(step.Consequences, "terminates "+count(over, "node")+" without draining")
	}
	nodes := j.have.Spec.OutdatedNodes
	if j.want.Template != j.have.Spec.Template || j.want.TemplateVersion != j.have.Spec.TemplateVersion {
		nodes = j.have.Size
	}
	if nodes == 0 {
		return nil
	}
	if step.Action == api.Update {
		step.Action = api.Refresh
	}
	step.Consequences = append(step.Consequences, "replaces "+count(nodes, "node"))
	return nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// wantedTemplate fails while the version that the pool needs is not listed.
func wantedTemplate(j *poolJob) (*types.LaunchTemplateSpecification, error) {
	if !unknown(j.want.TemplateVersion) {
		return &types.LaunchTemplateSpecification{LaunchTemplateId: &j.want.Template, Version: &j.want.TemplateVersion}, nil
	}
	err := errors.New("its launch template has no version with these settings")
	if j.since(j.id, lagging) < j.options.Consistency {
		err = resource.Transient(err)
	}
	return nil, err
}

func createNodePool(ctx context.Context, j *poolJob) error {
	template, err := wantedTemplate(j)
	if err != nil {
		return err
	}
	return done(j.autoscaling().CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &j.id.Name, LaunchTemplate: template, MinSize: &j.want.Min, MaxSize: &j.want.Max,
		VPCZoneIdentifier: new(strings.Join(j.want.Subnets, ",")), Tags: groupTags(j.id.Name, j.tags)}))
}

// updateNodePool changes the group, and orders a refresh for Wait to carry out.
func updateNodePool(ctx context.Context, j *poolJob) error {
	template, err := wantedTemplate(j)
	if err != nil {
		return err
	}
	group, err := describeGroup(ctx, j.scope)
	if err != nil {
		return err
	}
	want, have := j.want, j.have.Spec
	if have.Rebalances {
		if _, err := j.autoscaling().SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{
			AutoScalingGroupName: &j.id.Name, ScalingProcesses: []string{rebalancing}}); err != nil {
			return err
		}
	}
	for _, node := range have.CordonedNodes {
		api, err := j.cluster(ctx, want.Cluster)
		if err != nil {
			return err
		}
		if err := api.Uncordon(ctx, node); err != nil {
			return err
		}
	}
	roll := outdated(group, want.Template, want.TemplateVersion) > 0 || have.Draining
	// With nodes to replace, the refresh sets the template once it has succeeded.
	if roll || madeFrom(group.LaunchTemplate, want.Template, want.TemplateVersion) {
		template = nil
	}
	if template != nil || want.Min != have.Min || want.Max != have.Max || !sameSet(want.Subnets, have.Subnets) {
		if _, err := j.autoscaling().UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &j.id.Name, LaunchTemplate: template, MinSize: &want.Min, MaxSize: &want.Max,
			VPCZoneIdentifier: new(strings.Join(want.Subnets, ","))}); err != nil {
			return err
		}
	}
	if !roll {
		return nil
	}
	return orderRefresh(ctx, j)
}

// removeNodePool first moves the pods to the other pools, if there are any, for
// as long as one node may take to drain.
func removeNodePool(ctx context.Context, j *poolJob) error {
	if j.since(j.id, draining) < j.want.Refresh.DrainTimeout {
		if left, err := drainPool(ctx, j); left {
			return nil
		} else if mayPass(err) || ctx.Err() != nil {
			return err
		} else if err != nil {
			// A cluster that refuses the agent must not keep its machines running.
			j.options.Log.Warn().Err(err).Stringer("pool", j.id).Msg("deleting the pool without draining it")
		}
	}
	_, err := j.autoscaling().DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &j.id.Name, ForceDelete: new(true)})
	if err == nil {
		j.troubles.delete(trouble{j.id, draining})
	}
	return err
}

func drainPool(ctx context.Context, j *poolJob) (left bool, err error) {
	group, err := describeGroup(ctx, j.scope)
	if err != nil {
		return false, err
	}
	api, nodes, err := j.nodes(ctx, j.want.Cluster)
	if err != nil {
		return false, err
	}
	var own []incluster.Node
	var elsewhere bool
	for _, node := range nodes {
		if slices.ContainsFunc(group.Instances, func(i types.Instance) bool { return val(i.InstanceId) == node.Instance }) {
			own = append(own, node)
		} else if node.Ready && !node.Cordoned {
			elsewhere = true
		}
	}
	if !elsewhere {
		return false, nil
	}
	for _, node := range own {
		if node.Cordoned {
			continue // whoever did that is the one to undo it
		}
		if err := api.Cordon(ctx, node.Name); err != nil {
			return false, err
		}
	}
	err = inTurn(own, func(node incluster.Node) error {
		pods, err := api.Evict(ctx, node.Name)
		left = left || len(pods) > 0
		return err
	})
	return left, err
}

package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/windlass-cd/windlass/internal/resource"
)

// drainHook holds a terminating instance until its node is drained. It exists
// only during a refresh, so that scaling in never waits for the agent.
const drainHook = "windlass-drain"

// An order is a refresh that Windlass means to make. It is kept in the hook's
// metadata, so an agent that restarts can tell how its own refresh ended.
type order struct {
	Template string `json:"template"`
	Version  string `json:"version"`
	// After is the id of the last refresh before the order.
	After string `json:"after"`
}

// readOrder returns nil if the group has no drain hook.
func readOrder(ctx context.Context, s *scope) (*order, error) {
	out, err := described(ctx, s, "hooks of "+s.id.Name,
		s.autoscaling().DescribeLifecycleHooks, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &s.id.Name})
	if code(err) == "ValidationError" {
		return nil, nil // the group has just gone
	}
	for _, hook := range val(out).LifecycleHooks {
		if val(hook.LifecycleHookName) == drainHook {
			o := &order{}
			_ = json.Unmarshal([]byte(val(hook.NotificationMetadata)), o) // an edited hook orders nothing
			return o, nil
		}
	}
	return nil, err
}

func writeOrder(ctx context.Context, j *poolJob, o order) error {
	return done(j.autoscaling().PutLifecycleHook(ctx, &autoscaling.PutLifecycleHookInput{
		AutoScalingGroupName: &j.id.Name, LifecycleHookName: new(drainHook), LifecycleTransition: new("autoscaling:EC2_INSTANCE_TERMINATING"),
		HeartbeatTimeout: new(int32(7200)), DefaultResult: new("CONTINUE"), NotificationMetadata: new(asJSON(o))}))
}

// lastRefresh returns the newest refresh, or the zero one.
func lastRefresh(ctx context.Context, s *scope) (types.InstanceRefresh, error) {
	out, err := s.autoscaling().DescribeInstanceRefreshes(ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &s.id.Name, MaxRecords: new(int32(1))})
	if err != nil || len(out.InstanceRefreshes) == 0 {
		return types.InstanceRefresh{}, err
	}
	return out.InstanceRefreshes[0], nil
}

func cancellable(r types.InstanceRefresh) bool {
	return r.Status == types.InstanceRefreshStatusPending || r.Status == types.InstanceRefreshStatusInProgress || r.Status == types.InstanceRefreshStatusBaking
}

func running(r types.InstanceRefresh) bool {
	return cancellable(r) || r.Status == types.InstanceRefreshStatusCancelling || r.Status == types.InstanceRefreshStatusRollbackInProgress
}

func (o order) matches(r types.InstanceRefresh) bool {
	return madeFrom(val(r.DesiredConfiguration).LaunchTemplate, o.Template, o.Version)
}

func cancelRefresh(ctx context.Context, j *poolJob) error {
	return unlessMissing(done(j.autoscaling().CancelInstanceRefresh(ctx,
		&autoscaling.CancelInstanceRefreshInput{AutoScalingGroupName: &j.id.Name, WaitForTransitioningInstances: new(false)})))
}

func orderRefresh(ctx context.Context, j *poolJob) error {
	earlier, err := readOrder(ctx, j.scope)
	if err != nil {
		return err
	}
	o := order{Template: j.want.Template, Version: j.want.TemplateVersion}
	if earlier != nil && earlier.Template == o.Template && earlier.Version == o.Version {
		return nil
	}
	last, err := lastRefresh(ctx, j.scope)
	if err != nil {
		return err
	}
	// One that is already on its way there is joined, and so counts as ours.
	if !cancellable(last) || !o.matches(last) {
		o.After = val(last.InstanceRefreshId)
	}
	if err := writeOrder(ctx, j, o); err != nil {
		return err
	}
	// A Wait that did not see the order would take the pool for finished.
	j.refresh()
	if written, err := readOrder(ctx, j.scope); err != nil || val(written) != o {
		return cmp.Or(err, resource.Transient(errors.New("does not show its lifecycle hook yet")))
	}
	return nil
}

// withdrawOrder ends an order. Deleting the hook would release the instances
// that it holds undrained, so while there are any it is only emptied.
func withdrawOrder(ctx context.Context, j *poolJob) error {
	j.refresh()
	group, err := describeGroup(ctx, j.scope)
	if group == nil {
		return err
	}
	if len(held(group)) > 0 {
		return writeOrder(ctx, j, order{})
	}
	return done(j.autoscaling().DeleteLifecycleHook(ctx, &autoscaling.DeleteLifecycleHookInput{AutoScalingGroupName: &j.id.Name, LifecycleHookName: new(drainHook)}))
}

func abandonRefresh(ctx context.Context, j *poolJob) error {
	j.refresh()
	o, err := readOrder(ctx, j.scope)
	if o == nil {
		return err
	}
	last, err := lastRefresh(ctx, j.scope)
	if err != nil {
		return err
	}
	if cancellable(last) && o.matches(last) {
		if err := cancelRefresh(ctx, j); err != nil {
			return err
		}
		announce(j, val(last.InstanceRefreshId), RefreshCancelled, "the refresh was cancelled, because its change was paused, rolled back or replaced")
	}
	return withdrawOrder(ctx, j)
}

func held(group *types.AutoScalingGroup) (instances []string) {
	for _, instance := range group.Instances {
		if instance.LifecycleState == types.LifecycleStateTerminatingWait {
			instances = append(instances, val(instance.InstanceId))
		}
	}
	return instances
}

// RefreshPhase is what has become of a node refresh.
type RefreshPhase string

// A refresh starts, and then ends in one of three ways.
const (
	RefreshStarted   RefreshPhase = "RefreshStarted"
	RefreshSucceeded RefreshPhase = "RefreshSucceeded"
	RefreshFailed    RefreshPhase = "RefreshFailed"
	RefreshCancelled RefreshPhase = "RefreshCancelled"
)

// A Notice says that one pool's refresh started or ended. An agent that joins a
// refresh after a restart tells of its start again.
type Notice struct {
	Phase   RefreshPhase
	Cluster string
	// Message starts with the pool's identity.
	Message string
}

// told is the last thing that was said of a pool.
type told struct {
	refresh string
	ended   bool
}

// announce tells of each refresh's start once, and of the first end that it is given.
func announce(j *poolJob, refresh string, phase RefreshPhase, message string) {
	now, repeated := told{refresh, phase != RefreshStarted}, false
	j.notices.with(func(all map[resource.ID]told) {
		last, known := all[j.id]
		repeated = known && last.refresh == refresh && (last.ended || !now.ended)
		if !repeated {
			all[j.id] = now
		}
	})
	if !repeated && j.options.OnRefresh != nil {
		j.options.OnRefresh(Notice{Phase: phase, Cluster: j.want.Cluster, Message: j.id.String() + ": " + message})
	}
}

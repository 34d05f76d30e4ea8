package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/windlass-cd/windlass/internal/aws/incluster"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

// A roll is one Wait on a pool.
type roll struct {
	// began holds when each thing with a deadline was first seen.
	began map[string]time.Time
	// replacing is true once a refresh has been seen.
	replacing bool

	// These are read anew for each check.
	*poolJob
	group *types.AutoScalingGroup
	api   *incluster.Client
	nodes []incluster.Node
}

func watchNodePool() check[spec.NodePool] {
	r := &roll{began: map[string]time.Time{}}
	return r.check
}

func (r *roll) lasted(what string) time.Duration {
	r.began[what] = cmp.Or(r.began[what], time.Now())
	return time.Since(r.began[what])
}

// node returns an instance's node, or the zero one.
func (r *roll) node(instance string) incluster.Node {
	return val(find(r.nodes, func(n incluster.Node) bool { return n.Instance == instance }))
}

func (r *roll) check(ctx context.Context, j *poolJob) (awaited string, err error) {
	r.poolJob = j
	if r.group, err = describeGroup(ctx, j.scope); err != nil {
		return "", err
	}
	if r.api, r.nodes, err = j.nodes(ctx, j.want.Cluster); err != nil {
		return "", err
	}
	o, err := readOrder(ctx, j.scope)
	if err != nil {
		return "", err
	}
	if o == nil {
		return r.awaitNodes(ctx)
	}
	r.replacing = true
	// Pods are evicted only while every new node is there to take them.
	awaited, err = r.awaitNodes(ctx)
	if err == nil && !r.joining() {
		if r.awaitsReplacement() {
			awaited = "waiting for a new instance"
		} else {
			awaited, err = r.drain(ctx)
		}
	}
	if failure, ok := errors.AsType[*resource.Unhealthy](err); ok {
		if last, unread := lastRefresh(ctx, j.scope); unread == nil {
			announce(j, val(last.InstanceRefreshId), RefreshFailed, failure.Evidence.Message)
		}
		return "", cmp.Or(abandonRefresh(ctx, j), err)
	}
	if err != nil {
		return "", err
	}
	progress, err := r.advance(ctx, *o)
	return strings.Trim(progress+"; "+awaited, "; "), err
}

// awaitsReplacement reports whether an instance is held before the one that
// takes its place is listed. Going back, the launches may be what is broken.
func (r *roll) awaitsReplacement() bool {
	if r.undo || len(held(r.group)) == 0 || r.have.Size >= int(val(r.group.DesiredCapacity)) {
		delete(r.began, "replacement")
		return false
	}
	return r.lasted("replacement") < r.options.JoinDeadline
}

// joining reports whether a new instance has yet to become a Ready node.
func (r *roll) joining() bool { return len(r.unready()) > 0 }

func (r *roll) unready() (instances []string) {
	for _, instance := range r.group.Instances {
		node := r.node(val(instance.InstanceId))
		if !node.Ready && !leaving(instance) && madeFrom(instance.LaunchTemplate, r.want.Template, r.want.TemplateVersion) {
			instances = append(instances, val(instance.InstanceId))
		}
	}
	return instances
}

// awaitNodes waits for the pool's minimum, and in a refresh for each new node.
func (r *roll) awaitNodes(ctx context.Context) (string, error) {
	if unready := r.unready(); r.replacing && len(unready) > 0 {
		for _, instance := range unready {
			if r.lasted("joining "+instance) > r.options.JoinDeadline {
				return "", unhealthy(r.id, "NodeNotReady", "instance %s is not a Ready node after %s", instance, r.options.JoinDeadline)
			}
		}
		return "waiting for " + count(len(unready), "new node"), nil
	}
	var good int32
	for _, instance := range r.group.Instances {
		if r.node(val(instance.InstanceId)).Ready && !leaving(instance) {
			good++
		}
	}
	if good >= r.want.Min || len(held(r.group)) > 0 {
		delete(r.began, "short")
		return "", nil
	}
	awaited := fmt.Sprintf("%d of at least %d nodes are Ready", good, r.want.Min)
	// A launch that fails, as for a quota, shows only in the group's activities.
	out, err := r.autoscaling().DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &r.id.Name, MaxRecords: new(int32(1))})
	if err != nil {
		return "", err
	}
	if len(out.Activities) > 0 && out.Activities[0].StatusCode == types.ScalingActivityStatusCodeFailed {
		awaited += ": " + val(out.Activities[0].StatusMessage)
	}
	if r.lasted("short") > r.options.JoinDeadline {
		return "", unhealthy(r.id, "NodeNotReady", "after %s, %s", r.options.JoinDeadline, awaited)
	}
	return awaited, nil
}

// drain empties the nodes that the hook holds, and releases those that are empty.
func (r *roll) drain(ctx context.Context) (awaited string, err error) {
	instances := held(r.group)
	// All are cordoned first, or pods would move from one to the next.
	for _, instance := range instances {
		if node := r.node(instance); node.Name != "" && !node.Cordoned {
			if err := r.api.Cordon(ctx, node.Name); err != nil {
				return "", err
			}
		}
	}
	for _, instance := range instances {
		var left []string
		node := r.node(instance)
		if node.Name != "" {
			if left, err = r.api.Evict(ctx, node.Name); err != nil {
				return "", err
			}
		}
		pods := strings.Join(abridge(left), ", ")
		switch {
		case len(left) == 0:
			_, err = r.autoscaling().CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
				AutoScalingGroupName: &r.id.Name, LifecycleHookName: new(drainHook), InstanceId: &instance, LifecycleActionResult: new("CONTINUE")})
		case r.lasted("draining "+instance) > r.want.Refresh.DrainTimeout:
			return "", unhealthy(r.id, "DrainTimeout", "node %s still runs %s after %s", node.Name, pods, r.want.Refresh.DrainTimeout)
		case r.lasted("heartbeat "+instance) > 10*time.Minute:
			delete(r.began, "heartbeat "+instance)
			_, err = r.autoscaling().RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
				AutoScalingGroupName: &r.id.Name, LifecycleHookName: new(drainHook), InstanceId: &instance})
		}
		// An action that has already ended is a ValidationError.
		if err != nil && code(err) != "ValidationError" {
			return "", err
		}
		awaited = strings.TrimSuffix("draining "+cmp.Or(node.Name, instance)+": "+pods, ": ")
	}
	return awaited, nil
}

// advance starts, follows or ends the refresh that was ordered.
func (r *roll) advance(ctx context.Context, o order) (string, error) {
	last, err := lastRefresh(ctx, r.scope)
	if err != nil {
		return "", err
	}
	id := val(last.InstanceRefreshId)
	ours := o.matches(last) && id != o.After
	wanted := o.Template == r.want.Template && o.Version == r.want.TemplateVersion
	switch {
	case o.Version == "" && len(held(r.group)) > 0:
		return "ending an earlier refresh", nil
	case !wanted:
		return "ending an earlier refresh", abandonRefresh(ctx, r.poolJob)
	case cancellable(last) && !o.matches(last) && last.DesiredConfiguration != nil:
		return "cancelling a refresh to another version", cancelRefresh(ctx, r.poolJob)
	case running(last):
		if ours && cancellable(last) {
			announce(r.poolJob, id, RefreshStarted, "joined the refresh that is under way")
		}
		return fmt.Sprintf("refresh %s: %d%% done", last.Status, val(last.PercentageComplete)), nil
	case ours && last.Status != types.InstanceRefreshStatusSuccessful:
		phase := RefreshFailed
		if last.Status == types.InstanceRefreshStatusCancelled {
			phase = RefreshCancelled
		}
		return "", r.fail(ctx, id, phase, strings.TrimSuffix(fmt.Sprintf("the refresh ended as %s: %s", last.Status, val(last.StatusReason)), ": "))
	}

	// The group was read before the refresh, which may have ended in between.
	r.refresh()
	r.group, err = describeGroup(ctx, r.scope)
	if r.group == nil {
		return "is not listed", err
	}
	stale := outdated(r.group, o.Template, o.Version)
	switch {
	case stale > 0 && ours:
		return "", r.fail(ctx, id, RefreshFailed, "the refresh left "+count(stale, "node")+" as they were; is one on standby or protected from scale-in?")
	case stale > 0:
		return r.start(ctx, o, last, stale)
	case len(held(r.group)) > 0 || r.joining():
		return "finishing the refresh", nil
	case !madeFrom(r.group.LaunchTemplate, o.Template, o.Version):
		return "finishing the refresh", done(r.autoscaling().UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &r.id.Name, LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateId: &o.Template, Version: &o.Version}}))
	case ours:
		announce(r.poolJob, id, RefreshSucceeded, "every node now runs template version "+o.Version)
	}
	return "finishing the refresh", withdrawOrder(ctx, r.poolJob)
}

// fail ends the order of a refresh that did not replace every node.
func (r *roll) fail(ctx context.Context, refresh string, phase RefreshPhase, message string) error {
	announce(r.poolJob, refresh, phase, message)
	return cmp.Or(withdrawOrder(ctx, r.poolJob), unhealthy(r.id, string(phase), "%s", message))
}

func (r *roll) start(ctx context.Context, o order, last types.InstanceRefresh, stale int) (string, error) {
	settings := r.want.Refresh
	// A refresh that did not succeed left the group on the version to go back to.
	goingBack := r.undo || last.Status != types.InstanceRefreshStatusSuccessful && madeFrom(r.group.LaunchTemplate, o.Template, o.Version)
	if until := val(last.EndTime).Add(settings.Cooldown); !goingBack && time.Now().Before(until) {
		return "cooling down after the last refresh until " + until.UTC().Format(time.RFC3339), nil
	}
	out, err := r.autoscaling().StartInstanceRefresh(ctx, &autoscaling.StartInstanceRefreshInput{
		AutoScalingGroupName: &r.id.Name,
		DesiredConfiguration: &types.DesiredConfiguration{LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateId: &o.Template, Version: &o.Version}},
		Preferences: &types.RefreshPreferences{
			MinHealthyPercentage: &settings.MinHealthyPercent,
			// Above 100, so that a new node can start before an old one goes.
			MaxHealthyPercentage: new(min(110, 100+settings.MinHealthyPercent)),
			InstanceWarmup:       new(int32(settings.Warmup.Seconds())), SkipMatching: new(true),
		},
	})
	if err != nil {
		return "", err
	}
	direction := "with"
	if goingBack {
		direction = "to go back to"
	}
	announce(r.poolJob, val(out.InstanceRefreshId), RefreshStarted, fmt.Sprintf("replacing %s %s template version %s", count(stale, "node"), direction, o.Version))
	return "refresh started", nil
}

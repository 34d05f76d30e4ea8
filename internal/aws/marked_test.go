package aws_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/elasticache"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/aws"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox/awssim"
)

func (w *world) observe(t *testing.T, r *resource.Resource) resource.Observed {
	return w.provider.Observe(t.Context(), []*resource.Resource{r}, resource.ObserveOptions{})[0]
}

func TestWhatLostItsTagIsUnmarkedAndOutlivesAnEarlierPlan(t *testing.T) {
	w := newWorld(t)
	roles := slices.Clone(w.only(spec.KindRole)[:1])
	role := roles[0]
	t.Cleanup(func() { w.destroy(t) })
	w.converge(t, roles)
	planned := w.observe(t, role)
	expect(t, "marked", true, planned.Marked)

	must(t, second(iam.NewFromConfig(byHand(t)).UntagRole(t.Context(), &iam.UntagRoleInput{RoleName: &role.ID.Name, TagKeys: []string{aws.AgentTag}})))
	_, err := w.provider.Apply(t.Context(), resource.Step{Action: api.Delete, ID: role.ID, Intent: resource.Intent{Want: role, Have: planned}})
	expect(t, "the delete is stale", true, errors.Is(err, resource.ErrStale))
	seen := w.observe(t, role)
	expect(t, "exists and is marked", []bool{true, false}, []bool{seen.Exists, seen.Marked})
}

func TestACacheThatHidesItsTagsIsNotCalledUnmarked(t *testing.T) {
	w := newWorld(t)
	w.needs = true
	cache := w.only(spec.KindCache)[0]
	client := elasticache.NewFromConfig(byHand(t))
	must(t, second(client.CreateCacheSubnetGroup(t.Context(), &elasticache.CreateCacheSubnetGroupInput{
		CacheSubnetGroupName: new("by-hand"), CacheSubnetGroupDescription: new("Made by hand"), SubnetIds: []string{"subnet-1"},
	})))
	must(t, second(client.CreateReplicationGroup(t.Context(), &elasticache.CreateReplicationGroupInput{
		ReplicationGroupId: &cache.ID.Name, ReplicationGroupDescription: new("Made by hand"),
		CacheSubnetGroupName: new("by-hand"), AuthToken: &w.password,
		Engine: new("redis"), CacheNodeType: new("cache.t4g.micro"), NumCacheClusters: new(int32(1)),
	})))
	w.applied = []*resource.Resource{cache}
	w.sim.Intercept(refuse("elasticache:ListTagsForResource", awssim.Fault{Code: "InvalidReplicationGroupState", Status: http.StatusBadRequest}))
	err := w.observe(t, cache).Err
	w.sim.Intercept(nil)
	w.destroy(t)
	must(t, second(client.DeleteCacheSubnetGroup(t.Context(), &elasticache.DeleteCacheSubnetGroupInput{CacheSubnetGroupName: new("by-hand")})))
	expectError(t, err, "does not show its tags")
	expect(t, "transient", true, resource.IsTransient(err))
}

package aws_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/test/sandbox/awssim"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl test"

// everything asks for at least one resource of each kind.
func (w *world) everything() {
	w.needs = true
	w.cluster.SSH = &manifest.AWSSSH{PublicKey: publicKey, From: []string{"10.1.0.0/24"}}
	w.cluster.Access = []manifest.AWSAccess{{PrincipalARN: "arn:aws:iam::" + w.sim.Account() + ":role/oncall", Policy: "view"}}
	w.cluster.Tags = map[string]string{"team": "platform"}
}

// change edits every setting that changes in place and can be undone, and
// returns a function that edits them back.
func (w *world) change() (back func()) {
	before := *w
	w.cluster.Tags = map[string]string{"owner": "payments"}
	w.cluster.SSH = &manifest.AWSSSH{PublicKey: publicKey, From: []string{"10.2.0.0/24"}}
	w.cluster.Access = []manifest.AWSAccess{{PrincipalARN: before.cluster.Access[0].PrincipalARN, Policy: "edit", Groups: []string{"oncall"}}}
	w.cluster.Logs, w.cluster.Endpoint.PublicCIDRs = []string{"audit"}, []string{"192.0.2.0/24"}
	w.cluster.Addons = []manifest.AWSAddon{{Name: "coredns", Configuration: `{"replicaCount":3}`}}
	w.cluster.NodePools = []manifest.AWSNodePool{{Name: "general", InstanceType: "m5.xlarge", Min: 2, Max: 6}}
	w.database = manifest.AWSDatabase{Size: "db.t4g.small", BackupDays: new(int32(14))}
	w.cache = manifest.AWSCache{Size: "cache.t4g.small", MultiAZ: new(true)}
	w.store.Versioning, w.password = true, "second-password-0123456789"
	return func() {
		w.cluster, w.database, w.cache, w.store, w.password = before.cluster, before.database, before.cache, before.store, before.password
	}
}

// live takes everything from an empty account through an update and its undo
// to its removal, beside a VPC that is not ours.
func (w *world) live(t *testing.T) {
	w.everything()
	_, err := ec2.NewFromConfig(byHand(t)).CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.20.0.0/16"),
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeVpc, Tags: []types.Tag{{Key: new("Name"), Value: new("eu1")}}}}})
	must(t, err)
	before := w.sim.Inventory()
	whole := map[string]int{
		"keyPair": 1, "vpc": 1, "internetGateway": 1, "subnet": 4, "allocation": 1, "natGateway": 1, "routeTable": 3, "group": 3, "autoScalingGroup": 1,
		"role": 3, "instanceProfile": 1, "cluster": 1, "accessEntry": 3, "addon": 4, "association": 1, "launchTemplate": 1, "instance": 2,
		"database": 1, "dbSubnetGroup": 1, "cache": 1, "cacheSubnetGroup": 1, "bucket": 1,
	}
	t.Cleanup(func() { w.sim.Intercept(nil); w.destroy(t) })
	w.sim.Intercept(w.faults)

	w.converge(t, w.desired())
	w.expectNothingToDo(t)
	expect(t, "created", whole, w.added(t, before))

	back := w.change()
	w.converge(t, w.desired())
	w.expectNothingToDo(t)
	if !w.crashes {
		back()
		w.undo(t, w.desired())
		w.expectNothingToDo(t)
	}
	expect(t, "after the update", whole, w.added(t, before))

	w.destroy(t)
	expect(t, "left behind", map[string]int{"snapshot": 1}, w.added(t, before))
}

func TestFirstPlanShowsEverythingAndOnlyReads(t *testing.T) {
	w := newWorld(t)
	w.everything()
	reads := allowed(t, "read-only.json")
	w.sim.Intercept(func(call awssim.Call) awssim.Fault {
		if call.Action != "sts:GetCallerIdentity" && !slices.Contains(reads, call.Action) {
			return awssim.Fault{Code: "AccessDenied"}
		}
		return awssim.Fault{}
	})
	steps := w.plan(t, w.desired())
	expect(t, "steps", len(w.desired()), len(steps))
	shown := map[string]api.Change{}
	for _, step := range steps {
		expect(t, step.String(), api.Create, step.Action)
		for _, change := range step.Changes {
			shown[step.Kind+" "+change.Path] = change
		}
	}
	expect(t, "a known value", `"10.20.0.0/16"`, string(shown["VPC spec.cidr"].To))
	expect(t, "an id", api.Change{Path: "spec.vpc", Unknown: true}, shown["Subnet spec.vpc"])
	expect(t, "a password", api.Change{Path: "spec.password", Sensitive: true}, shown["Database spec.password"])
	document, err := json.Marshal(steps)
	must(t, err)
	if strings.Contains(string(document), w.password) || strings.Contains(string(document), "windlass-ref") {
		t.Errorf("the plan shows a password or a placeholder: %s", document)
	}
	_, err = w.provider.RESTConfig(t.Context(), w.site().Target())
	expect(t, "not there yet", true, errors.Is(err, resource.ErrNotYet))
}

func TestEveryWriteFailsOnceAndThenLosesItsReply(t *testing.T) {
	w := newWorld(t)
	permitted := append(allowed(t, "agent.json"), "sts:GetCallerIdentity")
	tries := map[string]int{}
	w.faults = func(call awssim.Call) awssim.Fault {
		switch {
		case !slices.Contains(permitted, call.Action):
			return awssim.Fault{Code: "AccessDenied"}
		case !call.Write:
			return awssim.Fault{}
		}
		// A third try is needed only where no read shows the effect, as for a password.
		tries[call.Request]++
		return []awssim.Fault{{}, {Code: "InternalFailure", Status: http.StatusInternalServerError}, {Drop: true}}[tries[call.Request]%3]
	}
	w.live(t)
}

func TestTheAgentDiesAfterEveryWrite(t *testing.T) {
	w := newWorld(t)
	w.crashes = true
	tries := map[string]int{}
	w.faults = func(call awssim.Call) awssim.Fault {
		tries[call.Request]++
		return awssim.Fault{Drop: call.Write && tries[call.Request]%2 == 1}
	}
	w.live(t)
}

package aws

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/rds"
	"github.com/aws/aws-sdk-go-v2/service/rds/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

type databaseJob = job[spec.Database]

func databases() kind {
	return driver[spec.Database]{
		fixed: []string{"name", "username", "subnetGroup"}, whole: true, slow: true, deadline: 2 * time.Hour, retag: retagRDS,
		read: readDatabase, resolve: resolveDatabase, judge: judgeDatabase, create: createDatabase, update: updateDatabase,
		watcher: func() check[spec.Database] {
			return func(_ context.Context, j *databaseJob) (string, error) { return j.pending(), nil }
		},
		remove: func(ctx context.Context, j *databaseJob) error {
			in := &rds.DeleteDBInstanceInput{DBInstanceIdentifier: &j.id.Name, FinalDBSnapshotIdentifier: new(j.id.Name + "-final-" + resource.Sum(j.have.UID)[:8])}
			// RDS cannot take a snapshot of a failed instance. One that never came up holds nothing.
			if j.have.health.Failed {
				if j.have.outputs[spec.OutputEndpoint] != "" {
					return fmt.Errorf("%s, so RDS can take no final snapshot of it: repair it, or delete it yourself", j.have.health.Message)
				}
				in.FinalDBSnapshotIdentifier, in.SkipFinalSnapshot, in.DeleteAutomatedBackups = nil, new(true), new(false)
			}
			return done(j.rds().DeleteDBInstance(ctx, in))
		},
	}
}

func rdsTags(tags map[string]string) []types.Tag {
	return tagList(tags, func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}

func rdsTagMap(tags []types.Tag) map[string]string {
	return tagMap(tags, func(t types.Tag) (key, value *string) { return t.Key, t.Value })
}

func retagRDS(ctx context.Context, s *scope, arn string, set map[string]string, unset []string) error {
	return retagWith(set, unset, func() error {
		return done(s.rds().AddTagsToResource(ctx, &rds.AddTagsToResourceInput{ResourceName: &arn, Tags: rdsTags(set)}))
	}, func() error {
		return done(s.rds().RemoveTagsFromResource(ctx, &rds.RemoveTagsFromResourceInput{ResourceName: &arn, TagKeys: unset}))
	})
}

// describeDatabase returns nil if there is no such instance.
func describeDatabase(ctx context.Context, s *scope) (*types.DBInstance, error) {
	list, err := listed(ctx, s, "databases", s.rds().DescribeDBInstances, &rds.DescribeDBInstancesInput{},
		func(page *rds.DescribeDBInstancesOutput) []types.DBInstance { return page.DBInstances })
	return find(list, func(db types.DBInstance) bool { return val(db.DBInstanceIdentifier) == s.id.Name }), err
}

func readDatabase(ctx context.Context, s *scope, _ spec.Database) (*live[spec.Database], error) {
	db, err := describeDatabase(ctx, s)
	if db == nil {
		return nil, err
	}
	found := arnLive[spec.Database](db.DBInstanceArn, rdsTagMap(db.TagList))
	found.UID = val(db.DbiResourceId)
	found.Spec = spec.Database{
		Size: val(db.DBInstanceClass), Version: val(db.EngineVersion), Storage: val(db.AllocatedStorage), MultiAZ: val(db.MultiAZ),
		BackupDays: val(db.BackupRetentionPeriod), Public: val(db.PubliclyAccessible), Name: val(db.DBName), Username: val(db.MasterUsername),
		SubnetGroup:    val(val(db.DBSubnetGroup).DBSubnetGroupName),
		SecurityGroups: each(db.VpcSecurityGroups, func(g types.VpcSecurityGroupMembership) string { return val(g.VpcSecurityGroupId) }),
	}
	status, pending := val(db.DBInstanceStatus), val(db.PendingModifiedValues)
	host := val(val(db.Endpoint).Address)
	if host != "" {
		found.outputs[spec.OutputEndpoint] = host
	}
	serving := slices.Contains([]string{"available", "backing-up", "storage-optimization"}, status)
	found.health = healthOf(status, serving && host != "", slices.Contains([]string{"failed", "incompatible-network", "incompatible-restore"}, status))
	if found.health.Ready && pending.MasterUserPassword != nil {
		found.health = resource.Health{Message: "is changing its password"}
	}
	found.terminating = status == "deleting"
	return found, nil
}

// within reports whether a version is the wanted one, or one of its minor versions.
func within(have, want string) bool { return strings.HasPrefix(have+".", want+".") }

func resolveDatabase(_ context.Context, j *databaseJob) error {
	resolvePassword(j, func(d *spec.Database) *string { return &d.Password })
	if j.have == nil {
		return nil
	}
	have := j.have.Spec
	if within(have.Version, j.want.Version) {
		j.want.Version = have.Version
	}
	if j.undo {
		j.keep("version", &j.want.Version, have.Version)
		if j.want.Storage < have.Storage {
			j.keep("storage", new(""), fmt.Sprintf("%d GiB", have.Storage))
			j.want.Storage = have.Storage
		}
	}
	return nil
}

func judgeDatabase(j *databaseJob, step *resource.Step) error {
	have, want := j.have.Spec, j.want
	switch {
	case want.Storage < have.Storage:
		return fmt.Errorf("has %d GiB and cannot shrink to %d: set storage to %[1]d or more", have.Storage, want.Storage)
	case want.Storage > have.Storage && want.Storage*10 < have.Storage*11:
		return fmt.Errorf("has %d GiB, and RDS grows storage by a tenth or more: set storage to at least %d", have.Storage, (have.Storage*11+9)/10)
	case want.Storage > have.Storage:
		irreversible(step, "grows the storage from %d to %d GiB, which cannot be undone", have.Storage, want.Storage)
	}
	if want.Size != have.Size || want.Version != have.Version {
		step.Consequences = append(step.Consequences, "restarts the database")
	}
	return judgeEngine(step, "PostgreSQL", have.Version, want.Version)
}

func createDatabase(ctx context.Context, j *databaseJob) error {
	want := j.want
	return done(j.rds().CreateDBInstance(ctx, &rds.CreateDBInstanceInput{
		DBInstanceIdentifier: &j.id.Name, Engine: new("postgres"), EngineVersion: &want.Version, DBInstanceClass: &want.Size,
		AutoMinorVersionUpgrade: new(!strings.Contains(want.Version, ".")),
		AllocatedStorage:        &want.Storage, StorageType: new("gp3"), StorageEncrypted: new(true),
		MultiAZ: &want.MultiAZ, BackupRetentionPeriod: &want.BackupDays, CopyTagsToSnapshot: new(true),
		DBName: &want.Name, MasterUsername: &want.Username, MasterUserPassword: &want.Password, Port: new(int32(spec.DatabasePort)),
		DBSubnetGroupName: &want.SubnetGroup, VpcSecurityGroupIds: want.SecurityGroups, PubliclyAccessible: &want.Public, Tags: rdsTags(j.tags),
	}))
}

// changed returns the value to ask for, or nil if it is in force or on its way.
// Naming the value in force is how a pending one is withdrawn.
func changed[T comparable](want, have T, pending *T) *T {
	if want == *cmp.Or(pending, &have) {
		return nil
	}
	return &want
}

func updateDatabase(ctx context.Context, j *databaseJob) error {
	db, err := describeDatabase(ctx, j.scope)
	if err != nil {
		return err
	}
	want, have, pending := j.want, j.have.Spec, val(db.PendingModifiedValues)
	in := rds.ModifyDBInstanceInput{
		DBInstanceClass:       changed(want.Size, have.Size, pending.DBInstanceClass),
		AllocatedStorage:      changed(want.Storage, have.Storage, pending.AllocatedStorage),
		MultiAZ:               changed(want.MultiAZ, have.MultiAZ, pending.MultiAZ),
		BackupRetentionPeriod: changed(want.BackupDays, have.BackupDays, pending.BackupRetentionPeriod),
		PubliclyAccessible:    changed(want.Public, have.Public, nil),
		MasterUserPassword:    changed(want.Password, have.Password, nil),
	}
	if !within(*cmp.Or(pending.EngineVersion, &have.Version), want.Version) {
		in.EngineVersion, in.AllowMajorVersionUpgrade = &want.Version, new(true)
		in.AutoMinorVersionUpgrade = new(!strings.Contains(want.Version, "."))
	}
	if !sameSet(want.SecurityGroups, have.SecurityGroups) {
		in.VpcSecurityGroupIds = want.SecurityGroups
	}
	// What is pending may be waiting for the maintenance window, so it is
	// brought forward unless RDS is already at work.
	if reflect.ValueOf(in).IsZero() && val(db.DBInstanceStatus) != "available" {
		return nil
	}
	in.DBInstanceIdentifier, in.ApplyImmediately = &j.id.Name, new(true)
	return done(j.rds().ModifyDBInstance(ctx, &in))
}

func dbSubnetGroups() kind {
	return driver[spec.SubnetGroup]{
		retag: retagRDS,
		read:  sharedRead("database subnets", readDBSubnetGroup),
		create: func(ctx context.Context, j *job[spec.SubnetGroup]) error {
			return done(j.rds().CreateDBSubnetGroup(ctx, &rds.CreateDBSubnetGroupInput{DBSubnetGroupName: &j.id.Name,
				DBSubnetGroupDescription: new(description), SubnetIds: j.want.Subnets, Tags: rdsTags(j.tags)}))
		},
		update: func(ctx context.Context, j *job[spec.SubnetGroup]) error {
			return done(j.rds().ModifyDBSubnetGroup(ctx, &rds.ModifyDBSubnetGroupInput{DBSubnetGroupName: &j.id.Name, SubnetIds: j.want.Subnets}))
		},
		remove: func(ctx context.Context, j *job[spec.SubnetGroup]) error {
			return done(j.rds().DeleteDBSubnetGroup(ctx, &rds.DeleteDBSubnetGroupInput{DBSubnetGroupName: &j.id.Name}))
		},
	}
}

func readDBSubnetGroup(ctx context.Context, s *scope, _ spec.SubnetGroup) (*live[spec.SubnetGroup], error) {
	out, err := s.rds().DescribeDBSubnetGroups(ctx, &rds.DescribeDBSubnetGroupsInput{DBSubnetGroupName: &s.id.Name})
	if err != nil || len(out.DBSubnetGroups) == 0 {
		return nil, err
	}
	group := out.DBSubnetGroups[0]
	tags, err := s.rds().ListTagsForResource(ctx, &rds.ListTagsForResourceInput{ResourceName: group.DBSubnetGroupArn})
	if err != nil {
		return nil, err
	}
	found := arnLive[spec.SubnetGroup](group.DBSubnetGroupArn, rdsTagMap(tags.TagList))
	found.Spec.Subnets = each(group.Subnets, func(s types.Subnet) string { return val(s.SubnetIdentifier) })
	return found, nil
}

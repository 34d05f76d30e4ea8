package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/windlass-cd/windlass/internal/aws/spec"
)

// addonTag reads "<Kubernetes version> <add-on version>": what was chosen for
// an add-on whose version git leaves open, so that it changes only on a commit.
const addonTag = "windlass.dev/chosen-version"

func addons() kind {
	return driver[spec.Addon]{
		whole: true, slow: true, deadline: 20 * time.Minute, retag: retagEKS, read: readAddon, resolve: resolveAddon,
		create: func(ctx context.Context, j *job[spec.Addon]) error {
			return done(j.eks().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &j.want.Cluster, AddonName: &j.want.Name, AddonVersion: &j.want.Version,
				ConfigurationValues: optional(j.want.Configuration), ResolveConflicts: types.ResolveConflictsOverwrite, Tags: j.tags, ClientRequestToken: &j.token}))
		},
		update: func(ctx context.Context, j *job[spec.Addon]) error {
			// Leaving the values out would keep the old ones.
			out, err := j.eks().UpdateAddon(ctx, &eks.UpdateAddonInput{ClusterName: &j.want.Cluster, AddonName: &j.want.Name, AddonVersion: &j.want.Version,
				ConfigurationValues: new(cmp.Or(j.want.Configuration, "{}")), ResolveConflicts: types.ResolveConflictsOverwrite})
			j.noteUpdate(j.want.Cluster, j.want.Name, val(out).Update)
			return err
		},
		remove: func(ctx context.Context, j *job[spec.Addon]) error {
			return done(j.eks().DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &j.want.Cluster, AddonName: &j.want.Name}))
		},
		watcher: func() check[spec.Addon] {
			return func(ctx context.Context, j *job[spec.Addon]) (string, error) {
				awaited, _, err := awaitUpdate(ctx, j, j.want.Cluster, &j.want.Name)
				return awaited, err
			}
		},
	}
}

func readAddon(ctx context.Context, s *scope, want spec.Addon) (*live[spec.Addon], error) {
	if cluster, err := runningCluster(ctx, s, want.Cluster); cluster == nil {
		return nil, err
	}
	out, err := described(ctx, s, "add-on "+s.id.Name,
		s.eks().DescribeAddon, &eks.DescribeAddonInput{ClusterName: &want.Cluster, AddonName: &want.Name})
	if err != nil {
		return nil, unlessMissing(err)
	}
	addon := val(out.Addon)
	found := eksLive[spec.Addon](addon.AddonArn, addon.CreatedAt, addon.Tags)
	found.Spec = spec.Addon{Cluster: want.Cluster, Name: want.Name, Version: val(addon.AddonVersion), Configuration: addonValues(val(addon.ConfigurationValues))}
	found.terminating = addon.Status == types.AddonStatusDeleting
	// After a failed update the add-on runs on as it was; awaitUpdate reports that.
	running := addon.Status == types.AddonStatusActive || addon.Status == types.AddonStatusUpdateFailed
	found.health = healthOf(string(addon.Status), running, addon.Status == types.AddonStatusCreateFailed)
	for _, issue := range val(addon.Health).Issues {
		if !running {
			found.health.Message += ": " + val(issue.Message)
		}
	}
	return found, nil
}

func addonValues(text string) string {
	text = strings.TrimSpace(text)
	if text != "{}" {
		return text
	}
	return ""
}

func resolveAddon(ctx context.Context, j *job[spec.Addon]) error {
	kubernetes := j.want.KubernetesVersion
	j.want.KubernetesVersion, j.want.Configuration = "", addonValues(j.want.Configuration)
	if j.want.Version != "" {
		return nil
	}
	chosenFor, chosen, _ := strings.Cut(val(j.have).Tags[addonTag], " ")
	j.want.Version = chosen
	if chosenFor != kubernetes {
		infos, err := listed(ctx, j.scope, "versions of "+j.want.Name+" "+kubernetes, j.eks().DescribeAddonVersions, &eks.DescribeAddonVersionsInput{AddonName: &j.want.Name, KubernetesVersion: &kubernetes},
			func(page *eks.DescribeAddonVersionsOutput) []types.AddonInfo { return page.Addons })
		if err != nil {
			return err
		}
		j.want.Version = recommended(infos)
		if j.want.Version == "" {
			return fmt.Errorf("EKS has no add-on %q for Kubernetes %s", j.want.Name, kubernetes)
		}
	}
	j.tags[addonTag] = kubernetes + " " + j.want.Version
	return nil
}

// recommended returns the default version, or else the first, which is the newest.
func recommended(infos []types.AddonInfo) (version string) {
	for _, info := range infos {
		for _, v := range info.AddonVersions {
			if version == "" || slices.ContainsFunc(v.Compatibilities, func(c types.Compatibility) bool { return c.DefaultVersion }) {
				version = val(v.AddonVersion)
			}
		}
	}
	return version
}

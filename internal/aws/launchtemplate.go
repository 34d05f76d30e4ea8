package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Versions of a template never change, and each that Windlass makes has its
// revision as its description. So a spec that was applied before finds its old
// version again, image included, and going back needs no record.

// imageTag, on instances, says for which Kubernetes version and refresh token
// their image was chosen.
const imageTag = "windlass.dev/image-for"

func launchTemplates() kind {
	return driver[spec.LaunchTemplate]{
		retag: retagEC2, read: readLaunchTemplate, resolve: resolveLaunchTemplate, update: updateLaunchTemplate,
		create: func(ctx context.Context, j *job[spec.LaunchTemplate]) error {
			return done(j.ec2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
				LaunchTemplateName: &j.id.Name, VersionDescription: &j.want.Revision, LaunchTemplateData: launchData(j),
				ClientToken: &j.token, TagSpecifications: tagsAtCreation(types.ResourceTypeLaunchTemplate, j.tags)}))
		},
		remove: func(ctx context.Context, j *job[spec.LaunchTemplate]) error {
			return done(j.ec2().DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &j.have.handle}))
		},
	}
}

// revision names a spec as git gave it, or is unknown while a part of it is.
func revision(t spec.LaunchTemplate) string {
	lines := flatten(t).lines()
	if slices.ContainsFunc(lines, unknown) {
		return resource.Unknown
	}
	return "windlass " + resource.Sum(lines...)
}

// templateVersions returns a template's versions, oldest first.
func templateVersions(ctx context.Context, s *scope, id string) ([]types.LaunchTemplateVersion, error) {
	return shared(ctx, s, "versions of "+id, func() ([]types.LaunchTemplateVersion, error) {
		list, err := all(ctx, s.ec2().DescribeLaunchTemplateVersions, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &id},
			func(page *ec2.DescribeLaunchTemplateVersionsOutput) []types.LaunchTemplateVersion {
				return page.LaunchTemplateVersions
			})
		slices.SortFunc(list, func(a, b types.LaunchTemplateVersion) int {
			return cmp.Compare(val(a.VersionNumber), val(b.VersionNumber))
		})
		return list, unlessMissing(err)
	})
}

// findRevision returns a template's first version of that revision, or nil.
func findRevision(ctx context.Context, s *scope, id, revision string) (*types.LaunchTemplateVersion, error) {
	versions, err := templateVersions(ctx, s, id)
	return find(versions, func(v types.LaunchTemplateVersion) bool { return val(v.VersionDescription) == revision }), err
}

func readLaunchTemplate(ctx context.Context, s *scope, _ spec.LaunchTemplate) (*live[spec.LaunchTemplate], error) {
	list, err := listed(ctx, s, "launch templates", s.ec2().DescribeLaunchTemplates, &ec2.DescribeLaunchTemplatesInput{},
		func(page *ec2.DescribeLaunchTemplatesOutput) []types.LaunchTemplate { return page.LaunchTemplates })
	template := find(list, func(t types.LaunchTemplate) bool { return val(t.LaunchTemplateName) == s.id.Name })
	if template == nil {
		return nil, err
	}
	found := ec2Live[spec.LaunchTemplate](val(template.LaunchTemplateId), ec2TagMap(template.Tags))
	versions, err := templateVersions(ctx, s, found.handle)
	for _, version := range versions {
		if val(version.VersionNumber) == val(template.DefaultVersionNumber) {
			found.Spec = launchSpec(version)
		}
	}
	return found, err
}

func launchSpec(version types.LaunchTemplateVersion) spec.LaunchTemplate {
	data := val(version.LaunchTemplateData)
	script, _ := base64.StdEncoding.DecodeString(val(data.UserData)) // EC2 accepts nothing else
	t := spec.LaunchTemplate{
		Revision: val(version.VersionDescription), InstanceType: string(data.InstanceType), Image: val(data.ImageId),
		Spot:    val(data.InstanceMarketOptions).MarketType == types.MarketTypeSpot,
		IMDSv2:  val(data.MetadataOptions).HttpTokens == types.LaunchTemplateHttpTokensStateRequired,
		Profile: val(val(data.IamInstanceProfile).Arn), KeyPair: val(data.KeyName), SecurityGroups: data.SecurityGroupIds, UserData: string(script),
	}
	if len(data.BlockDeviceMappings) > 0 {
		disk := val(data.BlockDeviceMappings[0].Ebs)
		t.Disk, t.Encrypted = val(disk.VolumeSize), val(disk.Encrypted)
	}
	for _, tags := range data.TagSpecifications {
		if chosen, ok := ec2TagMap(tags.Tags)[imageTag]; ok {
			t.KubernetesVersion, t.RefreshToken, _ = strings.Cut(chosen, "/")
		}
	}
	return t
}

func launchData(j *job[spec.LaunchTemplate]) *types.RequestLaunchTemplateData {
	t := j.want
	// Without IDTag and AgentTag, as an instance is not itself a managed resource.
	tags := maps.Clone(j.tags)
	delete(tags, IDTag)
	delete(tags, AgentTag)
	tags[imageTag] = t.KubernetesVersion + "/" + t.RefreshToken
	data := &types.RequestLaunchTemplateData{
		InstanceType: types.InstanceType(t.InstanceType), ImageId: &t.Image, KeyName: optional(t.KeyPair), SecurityGroupIds: t.SecurityGroups,
		IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Arn: &t.Profile},
		UserData:           new(base64.StdEncoding.EncodeToString([]byte(t.UserData))),
		BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{DeviceName: new("/dev/xvda"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{
			VolumeSize: &t.Disk, VolumeType: types.VolumeTypeGp3, Encrypted: &t.Encrypted, DeleteOnTermination: new(true)}}},
		TagSpecifications: []types.LaunchTemplateTagSpecificationRequest{
			{ResourceType: types.ResourceTypeInstance, Tags: ec2Tags(tags)}, {ResourceType: types.ResourceTypeVolume, Tags: ec2Tags(tags)}},
	}
	if t.IMDSv2 {
		// One hop keeps pods from borrowing the node's role.
		data.MetadataOptions = &types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpTokens: types.LaunchTemplateHttpTokensStateRequired, HttpPutResponseHopLimit: new(int32(1))}
	}
	if t.Spot {
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot}
	}
	return data
}

// resolveLaunchTemplate sets the revision, and a literal image.
func resolveLaunchTemplate(ctx context.Context, j *job[spec.LaunchTemplate]) (err error) {
	want := &j.want
	if want.Revision == "" {
		want.Revision = revision(*want)
	}
	if want.Image != "" {
		return nil
	}
	if j.have != nil {
		earlier, err := findRevision(ctx, j.scope, j.have.UID, want.Revision)
		if earlier != nil || err != nil {
			want.Image = launchSpec(val(earlier)).Image
			return err
		}
	}
	variant, err := imageVariant(ctx, j.scope, want.InstanceType)
	if err != nil {
		return err
	}
	if have := val(j.have).Spec; have.KubernetesVersion == want.KubernetesVersion && have.RefreshToken == want.RefreshToken {
		// A type that EC2 has withdrawn says nothing of the image, so one is chosen anew.
		if before, err := imageVariant(ctx, j.scope, have.InstanceType); before == variant || mayPass(err) {
			want.Image = have.Image
			return err
		}
	}
	name := fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/%s/recommended/image_id", want.KubernetesVersion, variant)
	out, err := described(ctx, j.scope, name,
		j.ssm().GetParameter, &ssm.GetParameterInput{Name: &name})
	if missing(err) {
		return fmt.Errorf("EKS has no %s image for Kubernetes %s in %s", variant, want.KubernetesVersion, j.region)
	}
	want.Image = val(val(val(out).Parameter).Value)
	return err
}

// imageVariant returns which of the EKS images suits an instance type.
func imageVariant(ctx context.Context, s *scope, instanceType string) (string, error) {
	out, err := described(ctx, s, "instance type "+instanceType,
		s.ec2().DescribeInstanceTypes, &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(instanceType)}})
	if err != nil {
		return "", err
	}
	if len(out.InstanceTypes) == 0 {
		return "", fmt.Errorf("%s has no instance type %s", s.region, instanceType)
	}
	info := out.InstanceTypes[0]
	architecture, flavour := "x86_64", "standard"
	if slices.Contains(val(info.ProcessorInfo).SupportedArchitectures, types.ArchitectureTypeArm64) {
		architecture = "arm64"
	}
	if slices.ContainsFunc(val(info.GpuInfo).Gpus, func(gpu types.GpuDeviceInfo) bool { return val(gpu.Manufacturer) == "NVIDIA" }) {
		flavour = "nvidia"
	}
	return architecture + "/" + flavour, nil
}

func updateLaunchTemplate(ctx context.Context, j *job[spec.LaunchTemplate]) error {
	versions, err := templateVersions(ctx, j.scope, j.have.handle)
	if err != nil {
		return err
	}
	want := flatten(j.want)
	version := find(versions, func(v types.LaunchTemplateVersion) bool { return maps.Equal(flatten(launchSpec(v)), want) })
	if version == nil {
		// The count keeps the token from naming a version that was since deleted.
		token := resource.Sum(append(want.lines(), j.have.handle, strconv.Itoa(len(versions)))...)
		out, err := j.ec2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateId: &j.have.handle, VersionDescription: optional(j.want.Revision), LaunchTemplateData: launchData(j), ClientToken: &token})
		if err != nil {
			return err
		}
		version = out.LaunchTemplateVersion
	}
	return done(j.ec2().ModifyLaunchTemplate(ctx, &ec2.ModifyLaunchTemplateInput{LaunchTemplateId: &j.have.handle, DefaultVersion: new(versionNumber(val(version)))}))
}

func versionNumber(v types.LaunchTemplateVersion) string {
	return strconv.FormatInt(val(v.VersionNumber), 10)
}

func keyPairs() kind {
	return driver[spec.KeyPair]{
		retag: retagEC2,
		read: func(ctx context.Context, s *scope, _ spec.KeyPair) (*live[spec.KeyPair], error) {
			out, err := described(ctx, s, "key pair "+s.id.Name,
				s.ec2().DescribeKeyPairs, &ec2.DescribeKeyPairsInput{KeyNames: []string{s.id.Name}})
			if err != nil || len(out.KeyPairs) == 0 {
				return nil, unlessMissing(err)
			}
			return ec2Live[spec.KeyPair](val(out.KeyPairs[0].KeyPairId), ec2TagMap(out.KeyPairs[0].Tags)), nil
		},
		resolve: func(_ context.Context, j *job[spec.KeyPair]) error {
			if j.have != nil {
				j.have.Spec = j.want // another key would have another name
			}
			return nil
		},
		create: func(ctx context.Context, j *job[spec.KeyPair]) error {
			return done(j.ec2().ImportKeyPair(ctx, &ec2.ImportKeyPairInput{KeyName: &j.id.Name, PublicKeyMaterial: []byte(j.want.PublicKey),
				TagSpecifications: tagsAtCreation(types.ResourceTypeKeyPair, j.tags)}))
		},
		remove: func(ctx context.Context, j *job[spec.KeyPair]) error {
			return done(j.ec2().DeleteKeyPair(ctx, &ec2.DeleteKeyPairInput{KeyName: &j.id.Name}))
		},
	}
}

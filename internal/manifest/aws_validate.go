package manifest

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	awsRegion    = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)
	awsAccount   = regexp.MustCompile(`^\d{12}$`)
	awsPrincipal = regexp.MustCompile(`^arn:aws[a-z-]*:iam::(\d{12}):(role|user)/[\w+=,.@/-]+$`)
	awsPolicy    = regexp.MustCompile(`^arn:aws[a-z-]*:iam::(aws|\d{12}):policy/[\w+=,.@/-]+$`)
	awsTagText   = regexp.MustCompile(`^[\pL\pN _.:/=+@-]*$`)
	awsMinor     = regexp.MustCompile(`^1\.[1-9]\d$`)
	awsEngine    = regexp.MustCompile(`^\d+(\.\d+)?$`)
	awsInstance  = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)
	awsName      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	awsObject    = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?$`)
	awsAddonName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`)
	awsLabelKey  = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	awsLabelText = regexp.MustCompile(`^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$`)
	awsID        = regexp.MustCompile(`^([a-z]+)-[0-9a-f]{8,17}$`)
)

// awsMatch reports a value that is not of the form that example describes.
func awsMatch(c checker, field, value string, form *regexp.Regexp, example string) {
	if !form.MatchString(value) {
		c.errorf(field, "%q is not %s", value, example)
	}
}

func awsIsID(c checker, field, value, prefix string) {
	if m := awsID.FindStringSubmatch(value); m == nil || m[1] != prefix {
		c.errorf(field, "%q is not an id such as %s-0123456789abcdef0", value, prefix)
	}
}

func awsBetween(c checker, field string, value *int32, least, most int32) {
	if value != nil && (*value < least || *value > most) {
		c.errorf(field, "must be from %d to %d, not %d", least, most, *value)
	}
}

func awsDistinct[T any](c checker, list, field string, items []T, key func(T) string) {
	seen := map[string]bool{}
	for i, item := range items {
		if seen[key(item)] {
			c.errorf(fmt.Sprintf("%s[%d].%s", list, i, field), "%q is listed twice", key(item))
		}
		seen[key(item)] = true
	}
}

func (a *AWSCluster) validate(c checker) {
	awsMatch(c, "region", a.Region, awsRegion, "a region such as eu-west-1")
	awsMatch(c, "account", a.Account, awsAccount, "an account id of 12 digits")
	awsMatch(c, "version", a.Version, awsMinor, `a minor version such as "1.34"`)
	if a.RoleARN != "" {
		if m := awsPrincipal.FindStringSubmatch(a.RoleARN); m == nil || m[2] != "role" {
			c.errorf("roleARN", "%q is not the ARN of a role", a.RoleARN)
		} else if m[1] != a.Account {
			c.errorf("roleARN", "is in account %s, not in %s", m[1], a.Account)
		}
	}
	logs := []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}
	for i, log := range a.Logs {
		if !slices.Contains(logs, log) {
			c.errorf(fmt.Sprintf("logs[%d]", i), "%q is not one of %s", log, strings.Join(logs, ", "))
		}
	}
	if len(a.NodePools) == 0 {
		c.errorf("nodePools", "needs at least one pool")
	} else if !slices.ContainsFunc(a.NodePools, func(p AWSNodePool) bool { return p.Min > 0 }) {
		c.errorf("nodePools", "needs a pool whose min is 1 or more, on which the add-ons can start")
	}
	awsDistinct(c, "nodePools", "name", a.NodePools, func(p AWSNodePool) string { return p.Name })
	awsDistinct(c, "addons", "name", a.Addons, func(a AWSAddon) string { return a.Name })
	awsDistinct(c, "access", "principalARN", a.Access, func(a AWSAccess) string { return a.PrincipalARN })
	awsDistinct(c, "podIdentities", "name", a.PodIdentities, func(p AWSPodIdentity) string { return p.Name })
	awsDistinct(c, "podIdentities", "serviceAccount", a.PodIdentities, func(p AWSPodIdentity) string { return p.Namespace + "/" + p.ServiceAccount })
	for i, addon := range a.Addons {
		if addon.ServiceAccount != "" && slices.ContainsFunc(a.PodIdentities, func(p AWSPodIdentity) bool {
			return p.Namespace == "kube-system" && p.ServiceAccount == addon.ServiceAccount
		}) {
			c.errorf(fmt.Sprintf("addons[%d].serviceAccount", i), "%q already has a role in podIdentities", addon.ServiceAccount)
		}
	}
	for _, key := range sortedKeys(a.Tags) {
		switch value := a.Tags[key]; {
		case strings.HasPrefix(key, "aws:") || strings.HasPrefix(key, "windlass.dev/"):
			c.errorf("tags", "the key %q is reserved", key)
		case key == "" || len(key) > 128 || len(value) > 256 || !awsTagText.MatchString(key+value):
			c.errorf("tags", "%q: a tag has a key of up to 128 and a value of up to 256 letters, digits, spaces and _.:/=+-@", key)
		}
	}
}

// awsRange parses an IPv4 range whose prefix length is within bounds.
func awsRange(c checker, field, text string, shortest, longest int) (netip.Prefix, bool) {
	p, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !p.Addr().Is4():
		c.errorf(field, "%q is not an IPv4 range such as 10.20.0.0/16", text)
	case p != p.Masked():
		c.errorf(field, "%s does not start at its first address (did you mean %s?)", p, p.Masked())
	case p.Bits() > longest:
		c.errorf(field, "%s is too small: it must be a /%d or larger", p, longest)
	case p.Bits() < shortest:
		c.errorf(field, "%s is too large: it must be a /%d or smaller", p, shortest)
	default:
		return p, true
	}
	return p, false
}

func (n *AWSNetwork) validate(c checker) {
	services, ok := awsRange(c, "serviceCIDR", n.ServiceRange(), 12, 24)
	if ok && !services.Addr().IsPrivate() {
		c.errorf("serviceCIDR", "%s is not inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16", services)
	}
	if n.VPC != "" || len(n.Subnets) > 0 {
		n.validateExisting(c)
		return
	}
	if zones := n.ZoneCount(); zones < 2 || zones > 6 {
		c.errorf("zones", "must be from 2 to 6, not %d", zones)
	}
	explicit := len(n.PrivateSubnets)+len(n.PublicSubnets) > 0
	longest := 21 // leaves each public subnet the /27 that a load balancer needs
	if explicit {
		longest = 25
	}
	vpc, valid := awsRange(c, "cidr", n.Range(), 16, longest)
	if !valid {
		return
	}
	if ok && vpc.Overlaps(services) {
		c.errorf("serviceCIDR", "%s overlaps the VPC's %s", services, vpc)
	}
	if !explicit {
		return
	}
	var taken []netip.Prefix
	check := func(list string, ranges []string) {
		if len(ranges) != n.ZoneCount() {
			c.errorf(list, "needs one range for each of the %d zones, not %d", n.ZoneCount(), len(ranges))
		}
		for i, text := range ranges {
			field := fmt.Sprintf("%s[%d]", list, i)
			subnet, ok := awsRange(c, field, text, 16, 27)
			if !ok {
				continue
			}
			if !vpc.Contains(subnet.Addr()) || subnet.Bits() < vpc.Bits() {
				c.errorf(field, "%s is not inside the VPC's %s", subnet, vpc)
			} else if other := slices.IndexFunc(taken, subnet.Overlaps); other >= 0 {
				c.errorf(field, "%s overlaps %s", subnet, taken[other])
			}
			taken = append(taken, subnet)
		}
	}
	check("privateSubnets", n.PrivateSubnets)
	check("publicSubnets", n.PublicSubnets)
}

func (n *AWSNetwork) validateExisting(c checker) {
	awsIsID(c, "vpc", n.VPC, "vpc")
	if len(n.Subnets) < 2 {
		c.errorf("subnets", "needs subnets in at least two zones")
	}
	for i, subnet := range n.Subnets {
		awsIsID(c, fmt.Sprintf("subnets[%d]", i), subnet, "subnet")
	}
	if n.CIDR != "" || n.Zones != 0 || n.NAT != "" || len(n.PrivateSubnets)+len(n.PublicSubnets) > 0 {
		c.errorf("vpc", "names an existing VPC, so cidr, zones, nat, privateSubnets and publicSubnets must be left out")
	}
}

func (e *AWSEndpoint) validate(c checker) {
	if e.Private && len(e.PublicCIDRs) > 0 {
		c.errorf("publicCIDRs", "has no effect on a private endpoint")
	}
	for i, text := range e.PublicCIDRs {
		awsRange(c, fmt.Sprintf("publicCIDRs[%d]", i), text, 0, 32)
	}
}

func (a *AWSAccess) validate(c checker) {
	awsMatch(c, "principalARN", a.PrincipalARN, awsPrincipal, "the ARN of a role or user")
	if a.Policy == "" && len(a.Groups) == 0 {
		c.errorf("policy", "is required unless groups are given")
	}
}

func awsPolicies(c checker, arns []string) {
	for i, arn := range arns {
		awsMatch(c, fmt.Sprintf("policyARNs[%d]", i), arn, awsPolicy, "the ARN of a policy")
	}
}

func (a *AWSAddon) validate(c checker) {
	awsMatch(c, "name", a.Name, awsAddonName, "the name of an add-on")
	awsPolicies(c, a.PolicyARNs)
	if (a.ServiceAccount == "") != (len(a.PolicyARNs) == 0) {
		c.errorf("serviceAccount", "and policyARNs go together")
	} else if a.ServiceAccount != "" {
		awsMatch(c, "serviceAccount", a.ServiceAccount, awsObject, "the name of a ServiceAccount")
	}
}

func (p *AWSPodIdentity) validate(c checker) {
	awsMatch(c, "name", p.Name, awsName, "a name of lower-case letters, digits and dashes")
	awsMatch(c, "namespace", p.Namespace, awsName, "the name of a namespace")
	awsMatch(c, "serviceAccount", p.ServiceAccount, awsObject, "the name of a ServiceAccount")
	awsPolicies(c, p.PolicyARNs)
	var document struct{ Statement json.RawMessage }
	if p.Policy != "" && (json.Unmarshal([]byte(p.Policy), &document) != nil || document.Statement == nil) {
		c.errorf("policy", "is not a JSON policy document with a Statement")
	}
}

func (p *AWSNodePool) validate(c checker) {
	awsMatch(c, "name", p.Name, awsName, "a name of lower-case letters, digits and dashes")
	awsMatch(c, "instanceType", p.InstanceType, awsInstance, "an instance type such as m7i.large")
	switch {
	case p.Min < 0:
		c.errorf("min", "must be 0 or more, not %d", p.Min)
	case p.Min > p.Max:
		c.errorf("min", "%d is above max, %d", p.Min, p.Max)
	}
	if p.Image != "" {
		awsIsID(c, "image", p.Image, "ami")
	}
	if p.Disk != 0 {
		awsBetween(c, "disk", &p.Disk, 20, 16384)
	}
	// EC2 takes 16 KiB, of which the NodeConfig needs about 3.
	if len(p.UserData) > 12<<10 {
		c.errorf("userData", "has %d bytes; the limit is %d", len(p.UserData), 12<<10)
	}
	for _, key := range sortedKeys(p.Labels) {
		awsMatch(c, "labels", key, awsLabelKey, "a label key")
		awsMatch(c, "labels", p.Labels[key], awsLabelText, "a label value")
		if strings.HasPrefix(key, "windlass.dev/") {
			c.errorf("labels", "the key %q is reserved", key)
		}
	}
}

func (t *AWSTaint) validate(c checker) {
	awsMatch(c, "key", t.Key, awsLabelKey, "a taint key")
	awsMatch(c, "value", t.Value, awsLabelText, "a taint value")
	c.required("effect", t.Effect)
}

func (r *AWSRefresh) validate(c checker) {
	awsBetween(c, "minHealthyPercent", r.MinHealthyPercent, 0, 100)
	if r.DrainTimeout != nil && *r.DrainTimeout <= 0 {
		c.errorf("drainTimeout", "must be more than 0")
	}
}

func (s *AWSSSH) validate(c checker) {
	if !strings.HasPrefix(s.PublicKey, "ssh-ed25519 ") && !strings.HasPrefix(s.PublicKey, "ssh-rsa ") {
		c.errorf("publicKey", "must be a public key that starts with ssh-ed25519 or ssh-rsa")
	}
	for i, text := range s.From {
		field := fmt.Sprintf("from[%d]", i)
		if p, ok := awsRange(c, field, text, 0, 32); ok && p.Bits() == 0 {
			c.errorf(field, "would open SSH to everyone; name the range that needs it")
		}
	}
}

func (r *AWSRestore) validate(c checker) {
	awsMatch(c, "backup", r.Backup, awsObject, "the name of a Backup")
	if r.Namespace != "" {
		awsMatch(c, "namespace", r.Namespace, awsName, "the name of a namespace")
	}
}

func awsEngineSettings(c checker, size, prefix, version string, backupDays *int32) {
	if rest, ok := strings.CutPrefix(size, prefix); size != "" && (!ok || !awsInstance.MatchString(rest)) {
		c.errorf("size", "%q is not a size such as %st4g.micro", size, prefix)
	}
	if version != "" {
		awsMatch(c, "version", version, awsEngine, "a version such as 17 or 8.0")
	}
	awsBetween(c, "backupDays", backupDays, 0, 35)
}

func (d *AWSDatabase) validate(c checker) {
	awsEngineSettings(c, d.Size, "db.", d.Version, d.BackupDays)
	if d.Storage != 0 {
		awsBetween(c, "storage", &d.Storage, 20, 65536)
	}
}

func (a *AWSCache) validate(c checker) {
	awsEngineSettings(c, a.Size, "cache.", a.Version, a.BackupDays)
	if a.Version != "" && !strings.Contains(a.Version, ".") {
		c.errorf("version", "%q needs a minor version, as in 8.0", a.Version)
	}
}

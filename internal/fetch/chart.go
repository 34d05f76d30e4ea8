package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"github.com/windlass-cd/windlass/internal/yamldoc"
)

const (
	maxIndexSize    = 128 << 20
	maxArchiveSize  = 100 << 20
	maxManifestSize = 4 << 20
)

// Chart names one exact version of a chart in an HTTP repository or an OCI registry.
type Chart struct {
	Repo, Name, Version string
	// Tenant keeps the chart, and the archive that an index names for it, to the URL prefixes in Sources.
	Tenant  bool
	Sources []string
}

func (c Chart) key() string {
	key := fmt.Sprintf("chart {%q %q %q}", c.Repo, c.Name, c.Version)
	if c.Tenant {
		// A copy fetched for another may have come from where this tenant may not read.
		key += fmt.Sprintf(" within %q", c.Sources)
	}
	return key
}

// Keep marks a chart as still in use, and reports whether the cache has it.
func (f *Fetcher) Keep(c Chart) bool { return f.cache.touch(c.key()) }

// Chart returns a chart's archive.
func (f *Fetcher) Chart(ctx context.Context, c Chart, mode Mode) ([]byte, Remote, error) {
	link := strings.TrimRight(c.Repo, "/") + "/" + c.Name
	switch {
	case c.Tenant && strings.ContainsAny(link, "?#%"):
		// What ends the path of a URL does not end that of an OCI reference.
		return nil, Remote{}, errors.New("the repository and name of a tenant's chart cannot hold ?, # or %")
	case c.Tenant && !allowed(c.Sources, link):
		return nil, Remote{}, NotListed(link)
	}
	name := strings.TrimRight(strings.TrimRight(DisplayURL(c.Repo), "/")+"/"+c.Name, "/")
	data, err := f.get(ctx, c.key(), true, mode, func() ([]byte, error) { return f.options.pull(ctx, c) })
	if err != nil {
		return nil, Remote{}, fmt.Errorf("chart %s: %w", strings.TrimSpace(name+" "+c.Version), err)
	}
	return data, Remote{name, c.Version, digest(data)}, nil
}

func (o Options) pull(ctx context.Context, c Chart) ([]byte, error) {
	repo, err := o.repository(c.Repo)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(repo.URL, "oci://") {
		return o.pullOCI(ctx, repo, c.Name, c.Version)
	}
	client, err := o.httpClient(repo)
	if err != nil {
		return nil, err
	}
	index, err := get(ctx, client, repo.URL+"/index.yaml", maxIndexSize)
	if err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	entries, err := entriesOf(index, c.Name)
	if err != nil {
		return nil, err
	}
	var entry *yaml.Node
	versions := make([]string, len(entries))
	for i, e := range entries {
		versions[i] = yamldoc.String(e, "version")
		if entry == nil && sameVersion(versions[i], c.Version) {
			entry = e
		}
	}
	if entry == nil || !isExact(c.Version) {
		return nil, suggest(c.Version, versions)
	}
	urls := yamldoc.Field(entry, "urls")
	if urls == nil || len(urls.Content) == 0 {
		return nil, errors.New("index.yaml has no URL for it")
	}
	base, _ := url.Parse(repo.URL + "/") // The index came from it.
	link, err := base.Parse(urls.Content[0].Value)
	if err != nil {
		return nil, errors.New("index.yaml has an invalid URL for it")
	}
	if c.Tenant && !allowed(c.Sources, link.String()) {
		return nil, fmt.Errorf("index.yaml: %w", NotListed(link.String()))
	}
	if link.Scheme == "oci" {
		chartPath, tag, _ := strings.Cut(link.Path, ":")
		return o.pullOCI(ctx, repository{URL: "oci://" + link.Host + chartPath}, "", cmp.Or(tag, c.Version))
	}
	data, err := get(ctx, client, link.String(), maxArchiveSize)
	if err != nil {
		return nil, err
	}
	if want := strings.TrimPrefix(yamldoc.String(entry, "digest"), "sha256:"); want != "" && "sha256:"+want != digest(data) {
		return nil, errors.New("the archive does not have the digest that index.yaml gives")
	}
	return data, nil
}

var nextChart = regexp.MustCompile(`\n(?:  )?[^\s#-]`)

// entriesOf returns a chart's versions. An index can be tens of megabytes, so
// where it is laid out as Helm writes it, only the chart's part is parsed.
func entriesOf(index []byte, name string) ([]*yaml.Node, error) {
	heading := "\n  " + name + ":\n"
	if _, part, ok := bytes.Cut(index, []byte(heading)); ok {
		if end := nextChart.FindIndex(part); end != nil {
			part = part[:end[0]]
		}
		docs, err := yamldoc.ReadLastWins("index.yaml", part)
		if err == nil && len(docs) == 1 && docs[0].Root.Kind == yaml.SequenceNode {
			return docs[0].Root.Content, nil
		}
	}
	docs, err := yamldoc.ReadLastWins("index.yaml", index)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 || yamldoc.Field(docs[0].Root, "entries") == nil {
		return nil, errors.New("index.yaml is not the index of a chart repository")
	}
	entries := yamldoc.Field(docs[0].Root, "entries", name)
	if entries == nil {
		return nil, errors.New("the repository has no such chart")
	}
	return entries.Content, nil
}

func sameVersion(a, b string) bool { return strings.TrimLeft(a, "=v") == strings.TrimLeft(b, "=v") }

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimLeft(version, "=v"))
	return err == nil
}

// suggest refuses a version, and names the one to write instead.
func suggest(version string, available []string) error {
	newest := func(constraint string) (best string) {
		c, err := semver.NewConstraint(constraint)
		var highest *semver.Version
		for _, text := range available {
			if v, parseErr := semver.NewVersion(text); err == nil && parseErr == nil && c.Check(v) && (highest == nil || v.GreaterThan(highest)) {
				highest, best = v, text
			}
		}
		return best
	}
	latest := cmp.Or(newest("*"), newest(">=0.0.0-0"), "none")
	switch match := newest(version); {
	case isExact(version):
		return fmt.Errorf("there is no such version; the newest is %s", latest)
	case version == "":
		return fmt.Errorf("needs an exact version; pin the newest with `version: %s`", latest)
	case match != "":
		return fmt.Errorf("%q is a range, which would let the cluster change with no commit; pin it with `version: %s`", version, match)
	}
	return fmt.Errorf("%q is not an exact version, and none matches it; the newest is %s", version, latest)
}

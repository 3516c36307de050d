package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	// maxChartSize bounds an archive as it is fetched. The render worker bounds what it inflates to.
	maxChartSize   = 32 << 20
	chartExtension = ".tgz"
	gzipMagic      = "\x1f\x8b"
)

// Chart names a chart in an HTTP repository or an OCI registry.
type Chart struct {
	Repo api.RepoURL
	Name string
	// PassCredentials lets the repository's credentials go to another host that its index names.
	PassCredentials bool
	// PlainHTTP lets a registry be reached without TLS, as long as no login goes to it.
	PlainHTTP bool
}

func (c Chart) String() string { return "the chart " + c.Name + " of " + c.Repo.String() }

// chartServer is an HTTP repository or a registry.
type chartServer interface {
	// probe checks that the server answers, and accepts the credentials.
	probe(ctx context.Context) error
	// versions lists the versions among which wanted, a version or a range, is to be found.
	versions(ctx context.Context, name, wanted string, asked time.Time) ([]string, error)
	archive(ctx context.Context, c Chart, version string, asked time.Time) ([]byte, error)
}

// chartDir is where a chart's versions are kept. They may be the node's only copies.
func chartDir(root string, c Chart) string { return filepath.Dir(chartFile(root, c, "")) }

func chartFile(root string, c Chart, version string) string {
	return filepath.Join(root, string(chartRead(c.Repo.Identity(), c.Name, version)))
}

// ResolveChart returns the version that a version or a range means at present. A version that is
// on this node needs no network. With allowStored, and always when offline, a range falls back on
// the highest version on this node if the server cannot be asked.
func (s *Sources) ResolveChart(
	ctx context.Context, c Chart, wanted string, asked time.Time, allowStored bool,
) (string, error) {
	version, err := s.resolveChart(ctx, c, wanted, asked, allowStored || s.isOffline())
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", c, err)
	}
	return version, nil
}

func (s *Sources) resolveChart(
	ctx context.Context, c Chart, wanted string, asked time.Time, allowStored bool,
) (string, error) {
	noteReads(ctx, indexRead(c.Repo))
	stored, err := s.storedVersions(c)
	if err != nil {
		return "", err
	}
	bestStored, noneStored := highestVersion(stored, wanted)
	if noneStored == nil && (isExactVersion(wanted) || isDigest(wanted)) {
		return bestStored, nil
	}

	var published []string
	err = s.withChartServer(ctx, s.chartOrigin(c), func(server chartServer) (err error) {
		published, err = server.versions(ctx, c.Name, wanted, asked)
		return err
	})
	switch {
	case err == nil:
		return highestVersion(published, wanted)
	case allowStored && noneStored == nil:
		return bestStored, nil
	default:
		return "", err
	}
}

func isExactVersion(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

func highestVersion(versions []string, wanted string) (string, error) {
	if slices.Contains(versions, wanted) {
		return wanted, nil
	}

	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", fmt.Errorf(`%q is neither a version nor a range; write it like 1.2.3 or "1.*"`, wanted)
	}
	version, found := highestInRange(versions, constraint)
	if !found {
		return "", fmt.Errorf("no version is %s; %s", wanted, suggest.Hint(wanted, versions))
	}
	return version, nil
}

// storedVersions lists the versions of a chart that are on this node, whether imported or downloaded.
func (s *Sources) storedVersions(c Chart) ([]string, error) {
	imported, err := s.imports.chartDigests(c)
	if err != nil {
		return nil, err
	}
	downloaded, err := downloadedVersions(s.dir, c)
	if err != nil {
		return nil, err
	}
	versions := slices.Concat(slices.Collect(maps.Keys(imported)), downloaded)

	if s.borrowedDir != "" {
		// The other process's folder only saves a download, and this user may not be allowed to read it.
		borrowed, _ := downloadedVersions(s.borrowedDir, c)
		versions = append(versions, borrowed...)
	}
	return versions, nil
}

func downloadedVersions(root string, c Chart) ([]string, error) {
	entries, err := os.ReadDir(chartDir(root, c))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; check the state folder", err)
	}

	var versions []string
	for _, entry := range entries {
		escaped, isChart := strings.CutSuffix(entry.Name(), chartExtension)
		version, err := url.PathUnescape(escaped)
		if isChart && err == nil {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

// ReadChart returns the archive of a version that ResolveChart gave, and keeps it on this node.
func (s *Sources) ReadChart(ctx context.Context, c Chart, version string, asked time.Time) ([]byte, error) {
	return s.readOrDownload(ctx, c, version, func() ([]byte, error) { return s.downloadChart(ctx, c, version, asked) })
}

// HasChart reports whether this node has a chart in a version that fits. A bare digest does not count, since it may
// be an artifact's.
func (s *Sources) HasChart(c Chart, wanted string) bool {
	stored, err := s.storedVersions(c)
	_, noneFits := highestVersion(stored, wanted)
	return err == nil && noneFits == nil && !strings.HasPrefix(wanted, "sha256:")
}

func (s *Sources) readOrDownload(
	ctx context.Context, c Chart, version string, download func() ([]byte, error),
) ([]byte, error) {
	noteReads(ctx, chartRead(c.Repo.Identity(), c.Name, version))
	data, err := s.readChart(c, version, download)
	if err != nil {
		return nil, err
	}
	s.usage.addChart(c, version, data)
	return data, nil
}

// storedChart returns a copy that has been downloaded. One that cannot be read is not found, and is downloaded again.
func (s *Sources) storedChart(c Chart, version string) (data []byte, found bool) {
	data, err := os.ReadFile(chartFile(s.dir, c, version))
	if err != nil && s.borrowedDir != "" {
		data, err = os.ReadFile(chartFile(s.borrowedDir, c, version))
	}
	return data, err == nil
}

func (s *Sources) readChart(c Chart, version string, download func() ([]byte, error)) ([]byte, error) {
	imported, err := s.imports.chartDigests(c)
	if err != nil {
		return nil, err
	}
	if digest := imported[version]; digest != "" {
		return s.imports.readBlob(digest)
	}
	if data, found := s.storedChart(c, version); found {
		return data, nil
	}

	var data []byte
	err = s.fullDisk.try(chartDir(s.dir, c), version, func() (err error) {
		if data, err = download(); err != nil {
			return err
		}
		return storeChart(s.dir, c, version, data)
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", c, err)
	}
	if s.onChartStored != nil {
		s.onChartStored()
	}
	return data, nil
}

func (s *Sources) downloadChart(ctx context.Context, c Chart, version string, asked time.Time) ([]byte, error) {
	var data []byte
	err := s.withChartServer(ctx, s.chartOrigin(c), func(server chartServer) (err error) {
		data, err = server.archive(ctx, c, version, asked)
		return err
	})
	if err != nil {
		return nil, err
	}

	if !bytes.HasPrefix(data, []byte(gzipMagic)) {
		return nil, errors.New("what the server sent is not a chart; check that no proxy or login page is in the way")
	}
	return data, nil
}

func storeChart(root string, c Chart, version string, data []byte) error {
	dir := chartDir(root, c)
	if err := durable.Mkdir(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	if err := durable.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(chartFile(root, c, version), data, 0o600)
}

// ProbeCharts checks that a chart repository or a registry accepts an access.
func (s *Sources) ProbeCharts(ctx context.Context, u api.RepoURL, access api.Access) error {
	probe := func(server chartServer) error { return server.probe(ctx) }
	if err := s.withChartServer(ctx, origin{url: u, access: access}, probe); err != nil {
		return fmt.Errorf("fetch %s: %w", u, err)
	}
	return nil
}

// chartOrigin finds the credentials for a chart. In a registry, a Secret may name the chart itself.
func (s *Sources) chartOrigin(c Chart) origin {
	s.mu.Lock()
	defer s.mu.Unlock()

	access := s.credentials.For(c.Repo)
	if c.Repo.Scheme == "oci" && s.credentials.Own(c.Repo).From == "" {
		access = s.credentials.For(c.Repo.Join(c.Name))
	}
	access.PlainHTTP = access.PlainHTTP || c.PlainHTTP && !access.Authenticates()
	return origin{url: c.Repo, access: access}
}

// withChartServer calls a chart server, and explains its failure.
func (s *Sources) withChartServer(ctx context.Context, from origin, use func(chartServer) error) error {
	fetchedFrom := s.redirect(from)
	server, err := s.chartServer(from.url, fetchedFrom)
	if err != nil {
		return explain(err, fetchedFrom)
	}

	progress.Report(ctx, "asking %s", fetchedFrom.url)
	if err := use(server); err != nil {
		return explain(err, fetchedFrom)
	}
	return nil
}

// chartServer returns the server that has an address, and that is reached at an origin.
func (s *Sources) chartServer(address api.RepoURL, from origin) (chartServer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offline {
		return nil, errOffline
	}
	if from.url.Local() || from.url.Scheme == "ssh" {
		return nil, explainedf("only git can be read from there; give charts an https:// mirror in reckon.yaml")
	}
	key := remoteKey{address: address.Address(), access: from.access}
	if server := s.chartServers[key]; server != nil {
		return server, nil
	}

	transport, err := newHTTPClient(from.url, from.access, s.counterLocked(from.url))
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, transport.close)

	client := &http.Client{Transport: transport}
	if from.url.Scheme == "oci" {
		client.Transport = &tagListCache{RoundTripper: transport}
		s.chartServers[key] = newRegistry(from, client, s.deadlines)
	} else {
		s.chartServers[key] = s.newChartRepoLocked(address, from, client)
	}
	return s.chartServers[key], nil
}

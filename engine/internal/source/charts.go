package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// maxChartSize bounds an archive as it is fetched. The worker bounds what it inflates to.
const maxChartSize = 32 << 20

// Chart names a chart in an HTTP repository or an OCI registry.
type Chart struct {
	Repo api.RepoURL
	Name string
	// PassCredentials lets the repository's credentials go to another host that its index names.
	PassCredentials bool
}

func (c Chart) String() string { return "the chart " + c.Name + " of " + c.Repo.String() }

// chartServer is an HTTP repository or a registry.
type chartServer interface {
	versions(ctx context.Context, name string, asked time.Time) ([]string, error)
	archive(ctx context.Context, c Chart, version string, asked time.Time) ([]byte, error)
}

func folderFor(root, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return filepath.Join(root, hex.EncodeToString(sum[:10]))
}

// chartFile is where a version is kept. It may be the node's only copy.
func chartFile(dir string, c Chart, version string) string {
	return filepath.Join(folderFor(filepath.Join(dir, "charts"), c.Repo.Identity()+"/"+c.Name), url.PathEscape(version)+".tgz")
}

func (s *Sources) keptVersions(c Chart) (versions []string) {
	versions = slices.Collect(maps.Keys(s.imports.chartVersions(c)))
	own, _ := os.ReadDir(filepath.Dir(chartFile(s.dir, c, "any")))
	borrowed, _ := os.ReadDir(filepath.Dir(chartFile(cmp.Or(s.borrowed, s.dir), c, "any")))
	for _, entry := range slices.Concat(own, borrowed) {
		if name, isChart := strings.CutSuffix(entry.Name(), ".tgz"); isChart {
			version, _ := url.PathUnescape(name)
			versions = append(versions, version)
		}
	}
	return versions
}

// withServer calls a chart's server, and explains its failure.
func (s *Sources) withServer(ctx context.Context, u api.RepoURL, access api.Access, call func(context.Context, chartServer) error) error {
	server, err := s.chartServer(u, access)
	if err == nil {
		progress.Report(ctx, "asking %s", u)
		err = call(ctx, server)
	}
	if err != nil {
		return explain(err, u, access)
	}
	return nil
}

func (s *Sources) chartServer(u api.RepoURL, access api.Access) (chartServer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offline {
		return nil, errOffline
	}
	key := remoteKey{u.Identity(), access}
	if s.servers[key] != nil {
		return s.servers[key], nil
	}
	remote, err := newHTTP(u, access, s.meter(u))
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, remote.close)
	if client := (&http.Client{Transport: remote}); u.Scheme == "oci" {
		s.servers[key] = newRegistry(u, access, client, s.deadlines)
	} else {
		s.servers[key] = &chartRepo{url: u, access: access, client: client, deadlines: s.deadlines, file: folderFor(filepath.Join(s.dir, "indexes"), key.url)}
	}
	return s.servers[key], nil
}

// ResolveChart returns the version that a version or a range means now. A version
// that is on this node needs no network. With settle set, and always when offline,
// neither does a range: if the server is away, the highest on this node will do.
func (s *Sources) ResolveChart(ctx context.Context, c Chart, wanted string, asked time.Time, settle bool) (string, error) {
	kept := s.keptVersions(c)
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(wanted, "v")); err == nil {
		if version, err := highestVersion(kept, wanted); err == nil {
			return version, nil
		}
	}
	var published []string
	err := s.withServer(ctx, c.Repo, s.access(c.Repo), func(ctx context.Context, server chartServer) (err error) {
		published, err = server.versions(ctx, c.Name, asked)
		return err
	})
	version, unmet := highestVersion(published, wanted)
	if err != nil && (settle || s.isOffline()) {
		if version, unmet = highestVersion(kept, wanted); unmet == nil {
			err = nil
		}
	}
	if err = cmp.Or(err, unmet); err != nil {
		return "", fmt.Errorf("fetch %s: %w", c, err)
	}
	return version, nil
}

func highestVersion(versions []string, wanted string) (string, error) {
	if slices.Contains(versions, wanted) {
		return wanted, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", fmt.Errorf(`%q is neither a version nor a range; write it like 1.2.3 or "1.*"`, wanted)
	}
	var best *semver.Version
	for _, text := range versions {
		if version, err := semver.NewVersion(text); err == nil && constraint.Check(version) && (best == nil || version.GreaterThan(best)) {
			best = version
		}
	}
	if best == nil {
		return "", fmt.Errorf("no version is %s; %s", wanted, suggest.Hint(wanted, versions))
	}
	return best.Original(), nil
}

// ReadChart returns the archive of a version that ResolveChart gave, and keeps it on this node.
func (s *Sources) ReadChart(ctx context.Context, c Chart, version string, asked time.Time) (data []byte, err error) {
	defer s.tally.note(func() {
		s.tally.charts[bundle.Chart{Repo: c.Repo.Identity(), Name: c.Name, Version: version, Digest: bundle.Digest(data)}] = data
	})
	if digest := s.imports.chartVersions(c)[version]; digest != "" {
		return os.ReadFile(s.imports.blobs().Path(digest))
	}
	file := chartFile(s.dir, c, version)
	data, err = os.ReadFile(file)
	if err != nil && s.borrowed != "" {
		data, err = os.ReadFile(chartFile(s.borrowed, c, version))
	}
	if err == nil {
		return data, nil
	}
	err = s.withServer(ctx, c.Repo, s.access(c.Repo), func(ctx context.Context, server chartServer) (err error) {
		if data, err = server.archive(ctx, c, version, asked); err == nil && !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
			err = advise("what the server sent is not a chart; check that no proxy or login page is in the way")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", c, err)
	}
	if err := errors.Join(durable.Mkdir(filepath.Join(s.dir, "charts"), 0o700), durable.Mkdir(filepath.Dir(file), 0o700)); err != nil {
		return nil, err
	}
	return data, durable.WriteFile(file, data, 0o600)
}

// ProbeCharts checks that a chart repository or a registry accepts an access.
func (s *Sources) ProbeCharts(ctx context.Context, u api.RepoURL, access api.Access) error {
	err := s.withServer(ctx, u, access, func(ctx context.Context, server chartServer) error {
		_, err := server.versions(ctx, "", time.Now())
		return err
	})
	if err != nil {
		return fmt.Errorf("fetch %s: %w", u, err)
	}
	return nil
}

package inputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// Set is the inputs of one render. A source is known by its position. It is not safe for concurrent use.
type Set struct {
	Resolver
	// Bases holds the commit of each repository that was read besides the sources.
	Bases map[render.Place]string
	// Unreachable is set once something could not be fetched, which may pass.
	Unreachable bool

	ctx          context.Context //nolint:containedctx // A Set lasts for one call.
	revisions    []string
	trees        map[render.Place]opened
	lookups      map[api.Lookup]lookedUp
	capabilities func() (model.Capabilities, error)
}

type opened struct {
	snapshot Snapshot
	err      error
}

// noteFailure returns its argument, and remembers a failure that may pass.
func (s *Set) noteFailure(err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Unreachable = true
	}
	return err
}

func (s *Set) snapshot(place render.Place) (Snapshot, error) {
	tree, known := s.trees[place]
	if !known {
		tree.snapshot, tree.err = s.open(place)
		s.trees[place] = tree
	}
	return tree.snapshot, s.noteFailure(tree.err)
}

func (s *Set) open(place render.Place) (Snapshot, error) {
	own := s.App.Sources[place.Source].RepoURL
	if place.URL == "" {
		return s.Git.Open(s.ctx, own, s.revisions[place.Source], s.Asked)
	}

	base, err := api.ParseRepoURL(place.URL)
	switch {
	case err != nil:
		return nil, err
	case base.Scheme == "oci":
		return nil, errors.New("a base in a registry is not supported; keep it in git")
	case base.Local() && !own.Local():
		return nil, errors.New("a remote repository may not name a folder of this node; give it a remote URL")
	}
	commit, err := s.ResolveBase(s.ctx, base, place.Ref)
	if err != nil {
		return nil, err
	}
	s.Bases[place] = commit
	return s.Git.Open(s.ctx, base, commit, s.Asked)
}

// Revisions lists the revision of each source.
func (s *Set) Revisions() []string { return s.revisions }

// Commit describes a source's revision, and names its parent if that is on this node.
func (s *Set) Commit(i int) (commit model.Commit, parent string, err error) {
	if name := s.App.Sources[i].Chart; name != "" {
		subject := "chart " + name + " " + s.revisions[i]
		if strings.HasPrefix(s.revisions[i], "sha256:") {
			subject = "artifact " + name + " " + s.App.Sources[i].TargetRevision
		}
		return model.Commit{SHA: s.revisions[i], Subject: subject}, "", nil
	}
	snapshot, err := s.snapshot(render.Place{Source: i})
	if err != nil {
		return model.Commit{SHA: s.revisions[i]}, "", err
	}
	return snapshot.Commit(), snapshot.Parent(), nil
}

// Tree returns the files of a git source, or of a remote base.
func (s *Set) Tree(place render.Place) (render.Tree, error) {
	snapshot, err := s.snapshot(place)
	if err != nil {
		return nil, err
	}
	return fetchingTree{tree: snapshot, set: s}, nil
}

// Chart returns the highest version that fits of a chart that a source depends on.
func (s *Set) Chart(i int, repo, name, constraint string) (data []byte, err error) {
	chart := s.chart(s.App.Sources[i])
	chart.PlainHTTP = false
	chart.Name = name
	if chart.Repo, err = s.chartRepository(repo); err != nil {
		return nil, err
	}
	if name != path.Base(name) {
		return nil, fmt.Errorf("%q is not a chart's name; put the path in its repository", name)
	}

	resolved, err := s.Sources.ResolveChart(s.ctx, chart, constraint, s.Asked, true)
	if err != nil {
		return nil, s.noteFailure(err)
	}
	data, err = s.Sources.ReadChart(s.ctx, chart, resolved, s.Asked)
	return data, s.noteFailure(err)
}

// chartRepository reads an address, or the name of a repository Secret.
func (s *Set) chartRepository(text string) (api.RepoURL, error) {
	if alias := strings.TrimPrefix(strings.TrimPrefix(text, "@"), "alias:"); alias != text {
		repo, known := s.Sources.Named(alias)
		if !known {
			const format = "no repository Secret in conf.d has the name %q; add one, or give the repository's URL"
			return repo, fmt.Errorf(format, alias)
		}
		return repo, nil
	}
	repo, err := api.ParseChartURL(text)
	if err != nil || repo.Local() || repo.Scheme == "ssh" {
		return repo, errors.New("its repository is not an https:// or oci:// address; give it one")
	}
	return repo, nil
}

// Download returns a file that a source names by its address. Its host must be
// in allowHosts, unless conf.d itself names the file.
func (s *Set) Download(i int, text string) ([]byte, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New(
			"a file's address is not an http:// or https:// one; commit the file, or correct the address")
	}

	trusted := s.App.Parent == "" && slices.ContainsFunc(s.App.Sources[i].Helm.ValueFiles, func(name string) bool {
		return os.Expand(name, func(variable string) string { return s.Variable(i, variable) }) == text
	})
	allowed := func(u *url.URL) bool { return trusted || s.Settings.Allows(u) }
	if !allowed(address) {
		const format = "git names a file on %s; commit a copy, or add that host to allowHosts in reckon.yaml"
		return nil, fmt.Errorf(format, address.Host)
	}
	data, err := s.Sources.Download(s.ctx, address, allowed)
	return data, s.noteFailure(err)
}

// Variable returns a build variable of a source, or "".
func (s *Set) Variable(i int, name string) string { return s.variables(i)[name] }

func (s *Set) variables(i int) map[string]string {
	src, revision := s.App.Sources[i], s.revisions[i]
	if src.Artifact != nil && strings.HasPrefix(revision, "sha256:") {
		src.Path = src.Artifact.Path
	}
	return map[string]string{
		"ARGOCD_APP_NAME":                   s.App.Name,
		"ARGOCD_APP_NAMESPACE":              s.App.Namespace,
		"ARGOCD_APP_PROJECT_NAME":           s.App.Project,
		"ARGOCD_APP_REVISION":               revision,
		"ARGOCD_APP_REVISION_SHORT":         revision[:min(len(revision), 7)],
		"ARGOCD_APP_REVISION_SHORT_8":       revision[:min(len(revision), 8)],
		"ARGOCD_APP_SOURCE_PATH":            src.Path,
		"ARGOCD_APP_SOURCE_REPO_URL":        src.RepoURL.String(),
		"ARGOCD_APP_SOURCE_TARGET_REVISION": src.TargetRevision,
	}
}

// Capabilities returns the cluster's version and APIs. A distribution's suffix
// is cut from the version, since a chart would take it for a pre-release.
func (s *Set) Capabilities() (model.Capabilities, error) {
	c, err := s.capabilities()
	if parsed, parseErr := version.ParseGeneric(c.KubeVersion); parseErr == nil {
		c.KubeVersion = "v" + parsed.String()
	}
	return c, s.noteFailure(err)
}

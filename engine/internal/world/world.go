// Package world gives a render an application's sources, each at one revision,
// and all else that it may consult.
//
// Addresses that come from git pass through here. They may name no folder of
// this node unless the source is one, and no file on a host that is not allowed.
package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// Reach is what an application's renders can get at.
type Reach struct {
	Sources  *source.Sources
	App      *api.App
	Settings api.Settings
	// Asked is when the question was put: any listing begun since then will do.
	Asked time.Time
	// Imported lets bundles answer for the remotes that have not been heard from since.
	Imported bool
	// Plugins is nil where none may run.
	Plugins *plugin.Host
	Plugged Plugged
	// Packing is set in making a bundle, for which neither plugins nor keys are needed.
	Packing bool
	// Generating is set for an ApplicationSet, whose repositories no commit vouches for.
	Generating bool
	// Cluster returns zero values if Helm's defaults are to stand.
	Cluster func(context.Context) (model.Capabilities, error)
}

// Resolve returns what each source's targetRevision means now.
func (r Reach) Resolve(ctx context.Context) (revisions []string, err error) {
	for i, src := range r.App.Sources {
		var revision string
		if src.Chart != "" {
			revision, err = r.Sources.ResolveChart(ctx, r.chart(i), src.TargetRevision, r.Asked, r.Imported && r.Sources.ImportedChart(r.chart(i), src.TargetRevision))
		} else {
			revision, err = r.Sources.Resolve(ctx, source.Question{SourceRef: src, Asked: r.Asked, Imported: r.Imported})
		}
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, revision)
	}
	return revisions, nil
}

// ResolveBase returns the commit that a ref means in a repository which is none of the sources.
func (r Reach) ResolveBase(ctx context.Context, u api.RepoURL, ref string) (string, error) {
	q := source.Question{SourceRef: api.SourceRef{RepoURL: u, TargetRevision: ref}, Asked: r.Asked, Imported: r.Imported, Vouched: !r.Generating}
	commit, err := r.Sources.Resolve(ctx, q)
	if q.Imported = r.Generating && r.Sources.HasImports(); err != nil && q.Imported {
		// With the remote away, an import is the newest known.
		return r.Sources.Resolve(ctx, q)
	}
	return commit, err
}

func (r Reach) chart(i int) source.Chart {
	src := r.App.Sources[i]
	return source.Chart{Repo: src.RepoURL, Name: src.Chart, PassCredentials: src.Helm.PassCredentials && r.App.Parent == ""}
}

// With calls use with the world at some revisions. If a mirror turns out to be
// damaged, it is rebuilt and use is called again.
func (r Reach) With(ctx context.Context, revisions []string, use func(*World) error) error {
	for attempt := 1; ; attempt++ {
		w := &World{Reach: r, ctx: ctx, revisions: revisions, trees: map[render.Place]opened{}, Places: map[render.Place]string{}}
		w.capabilities = sync.OnceValues(func() (model.Capabilities, error) { return r.Cluster(ctx) })
		err := use(w)
		var damage error
		for _, o := range w.trees {
			again, cause := o.snapshot.Mend()
			if damage = cmp.Or(damage, cause); cause != nil && (!again || attempt > 2) {
				return cause
			}
		}
		if damage == nil {
			return err
		}
	}
}

// World is a render.World. It is not safe for concurrent use.
type World struct {
	Reach
	ctx          context.Context //nolint:containedctx // A World lasts for one call.
	revisions    []string
	trees        map[render.Place]opened
	capabilities func() (model.Capabilities, error)
	// Places holds the commit of each repository that was read besides the sources.
	Places map[render.Place]string
	// Unreachable is set once something could not be fetched, which may pass.
	Unreachable bool
}

type opened struct {
	snapshot *source.Snapshot
	err      error
}

func (w *World) failing(err error) error {
	w.Unreachable = w.Unreachable || err != nil && !errors.Is(err, fs.ErrNotExist)
	return err
}

func (w *World) snapshot(place render.Place) (*source.Snapshot, error) {
	o, known := w.trees[place]
	if !known {
		o.snapshot, o.err = w.open(place)
		w.trees[place] = o
	}
	return o.snapshot, w.failing(o.err)
}

func (w *World) open(place render.Place) (*source.Snapshot, error) {
	own := w.App.Sources[place.Source].RepoURL
	if place.URL == "" {
		return w.Sources.Open(w.ctx, own, w.revisions[place.Source], w.Asked)
	}
	u, err := api.ParseRepoURL(place.URL)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme == "oci":
		return nil, errors.New("a base in a registry is not supported; keep it in git")
	case u.Local() && !own.Local():
		return nil, errors.New("a remote repository may not name a folder of this node; give it a remote URL")
	}
	commit, err := w.ResolveBase(w.ctx, u, place.Ref)
	if err != nil {
		return nil, err
	}
	w.Places[place] = commit
	return w.Sources.Open(w.ctx, u, commit, w.Asked)
}

// Revisions lists the revision of each source.
func (w *World) Revisions() []string { return w.revisions }

// Commit describes a source's revision, and names its parent if that is on this node.
func (w *World) Commit(i int) (commit model.Commit, parent string, err error) {
	if name := w.App.Sources[i].Chart; name != "" {
		return model.Commit{SHA: w.revisions[i], Subject: "chart " + name + " " + w.revisions[i]}, "", nil
	}
	s, err := w.snapshot(render.Place{Source: i})
	if err != nil {
		return model.Commit{SHA: w.revisions[i]}, "", err
	}
	return s.Commit(), s.Parent(), nil
}

// Tree is render.World's.
func (w *World) Tree(place render.Place) (render.Tree, error) { return w.snapshot(place) }

// Archive is render.World's.
func (w *World) Archive(i int) ([]byte, error) {
	data, err := w.Sources.ReadChart(w.ctx, w.chart(i), w.revisions[i], w.Asked)
	return data, w.failing(err)
}

// Chart is render.World's. The repository may be given by its Secret's name.
func (w *World) Chart(i int, repo, name, wanted string) ([]byte, error) {
	c := w.chart(i)
	var err error
	if alias := strings.TrimPrefix(strings.TrimPrefix(repo, "@"), "alias:"); alias != repo {
		var known bool
		if c.Repo, known = w.Sources.Named(alias); !known {
			return nil, fmt.Errorf("no repository Secret in conf.d has the name %q; add one, or give the repository's URL", alias)
		}
	} else if c.Repo, err = api.ParseChartURL(repo); err != nil || c.Repo.Local() || c.Repo.Scheme == "ssh" {
		return nil, errors.New("its repository is not an https:// or oci:// address; give it one")
	}
	if c.Name = name; name != path.Base(name) {
		return nil, fmt.Errorf("%q is not a chart's name; put the path in its repository", name)
	}
	version, err := w.Sources.ResolveChart(w.ctx, c, wanted, w.Asked, true)
	if err != nil {
		return nil, w.failing(err)
	}
	data, err := w.Sources.ReadChart(w.ctx, c, version, w.Asked)
	return data, w.failing(err)
}

// Download is render.World's. A value file that conf.d itself names needs no leave.
func (w *World) Download(i int, text string) ([]byte, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("a file's address is not an http:// or https:// one; commit the file, or correct the address")
	}
	trusted := w.App.Parent == "" && slices.ContainsFunc(w.App.Sources[i].Helm.ValueFiles, func(name string) bool {
		return os.Expand(name, func(variable string) string { return w.Variable(i, variable) }) == text
	})
	allowed := func(u *url.URL) bool { return trusted || w.Settings.Allows(u) }
	if !allowed(address) {
		return nil, fmt.Errorf("git names a file on %s; commit a copy, or add that host to allowHosts in reckon.yaml", address.Host)
	}
	data, err := w.Sources.Download(w.ctx, address, allowed)
	return data, w.failing(err)
}

// Variable is render.World's.
func (w *World) Variable(i int, name string) string {
	src, revision := w.App.Sources[i], w.revisions[i]
	switch name {
	case "ARGOCD_APP_NAME":
		return w.App.Name
	case "ARGOCD_APP_NAMESPACE":
		return w.App.Namespace
	case "ARGOCD_APP_PROJECT_NAME":
		return w.App.Project
	case "ARGOCD_APP_REVISION":
		return revision
	case "ARGOCD_APP_REVISION_SHORT":
		return revision[:min(len(revision), 7)]
	case "ARGOCD_APP_REVISION_SHORT_8":
		return revision[:min(len(revision), 8)]
	case "ARGOCD_APP_SOURCE_PATH":
		return src.Path
	case "ARGOCD_APP_SOURCE_REPO_URL":
		return src.RepoURL.String()
	case "ARGOCD_APP_SOURCE_TARGET_REVISION":
		return src.TargetRevision
	}
	return ""
}

// Capabilities is render.World's. A distribution's suffix is cut from the version,
// since a chart would take it for a pre-release.
func (w *World) Capabilities() (model.Capabilities, error) {
	c, err := w.capabilities()
	if parsed, parseErr := version.ParseGeneric(c.KubeVersion); parseErr == nil {
		c.KubeVersion = "v" + parsed.String()
	}
	return c, w.failing(err)
}

// Package inputs gives a render an application's sources, each at one revision,
// and all else that it may consult.
//
// Addresses that come from git pass through here. They may name no folder of
// this node unless the source is one, and no file on a host that is not allowed.
package inputs

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// Git reads repositories.
type Git interface {
	// Resolve returns the commit that a ref means.
	Resolve(ctx context.Context, q source.Query) (string, error)
	// Open returns the files of a commit, and fetches it if need be.
	Open(ctx context.Context, repo api.RepoURL, commit string, asked time.Time) (Snapshot, error)
}

// Snapshot is the files of one commit.
type Snapshot interface {
	render.Tree
	Commit() model.Commit
	// Parent is the commit before, if that is on this node.
	Parent() string
	// Repair returns the damage that a read has met, and whether the snapshot is worth opening again.
	Repair() (again bool, damage error)
}

// Mirrors returns the Git that reads through the node's mirrors and imports.
func Mirrors(sources *source.Sources) Git { return mirrors{sources} }

type mirrors struct{ *source.Sources }

func (m mirrors) Open(ctx context.Context, repo api.RepoURL, commit string, asked time.Time) (Snapshot, error) {
	snapshot, err := m.Sources.Open(ctx, repo, commit, asked)
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// Resolver finds the revisions of one application's sources, and opens the inputs at them.
type Resolver struct {
	// Git reads repositories, and Sources all else: charts, files and imports.
	Git      Git
	Sources  *source.Sources
	App      *api.App
	Settings api.Settings
	// Asked is when the question was put. Any listing of refs begun since then will do.
	Asked time.Time
	// Imported lets bundles answer for the remotes that have not been heard from since.
	Imported bool
	// Plugins is nil where none may run.
	Plugins     *plugin.Host
	LastPlugins LastPlugins
	// Packing is set in making a bundle, for which neither plugins nor keys are needed.
	Packing bool
	// Generating is set for an ApplicationSet, whose repositories no signed commit vouches for.
	Generating bool
	// Cluster returns zero values if Helm's defaults are to stand.
	Cluster func(context.Context) (model.Capabilities, error)
	// ReadCluster is nil where Helm's lookup is to find nothing.
	ReadCluster ReadCluster
	// ReadValues finds the ConfigMaps and Secrets that a definition refers to.
	ReadValues func(context.Context, model.ResourceKey) (api.Values, error)
	// Hash is keyed, so that what is stored of a secret value does not give it away.
	Hash func([]byte) string
}

// Resolve returns what each source's targetRevision means now.
func (r Resolver) Resolve(ctx context.Context) (revisions []string, err error) {
	for i := range r.App.Sources {
		revision, err := r.resolveSource(ctx, i)
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, revision)
	}
	return revisions, nil
}

func (r Resolver) resolveSource(ctx context.Context, i int) (string, error) {
	src := r.App.Sources[i]
	var err error
	if src.Signers, err = r.withKeys(ctx, src.Signers); err != nil {
		return "", err
	}
	artifact, mayBeArtifact := r.artifact(src)
	switch {
	case src.Chart == "":
		return r.Git.Resolve(ctx, source.Query{SourceRef: src, Asked: r.Asked, Imported: r.Imported})
	case !mayBeArtifact:
		return r.resolveChart(ctx, src)
	case artifact.MayBeChart && len(artifact.Signers) == 0 && !r.Sources.KnowsArtifact(artifact):
		return r.resolveChartOrArtifact(ctx, src, artifact)
	}
	return r.Sources.ResolveArtifact(ctx, artifact, r.Asked, r.Imported)
}

func (r Resolver) resolveChart(ctx context.Context, src api.SourceRef) (string, error) {
	imported := r.Imported && r.Sources.ImportedChart(r.chart(src), src.TargetRevision)
	return r.Sources.ResolveChart(ctx, r.chart(src), src.TargetRevision, r.Asked, imported)
}

// ResolveBase returns the commit that a ref means in a repository which is none of the sources.
func (r Resolver) ResolveBase(ctx context.Context, repo api.RepoURL, ref string) (string, error) {
	q := source.Query{
		SourceRef: api.SourceRef{RepoURL: repo, TargetRevision: ref},
		Asked:     r.Asked, Imported: r.Imported, PinnedBySigned: !r.Generating,
	}
	commit, err := r.Git.Resolve(ctx, q)
	if err != nil && r.Generating && r.Sources.HasImports() {
		// With the remote away, an import is the newest known.
		q.Imported = true
		return r.Git.Resolve(ctx, q)
	}
	return commit, err
}

func (r Resolver) chart(src api.SourceRef) source.Chart {
	// A child comes from git, which may not send the node's credentials elsewhere.
	passCredentials := src.Helm.PassCredentials && r.App.Parent == ""
	return source.Chart{Repo: src.RepoURL, Name: src.Chart, PassCredentials: passCredentials, PlainHTTP: src.PlainHTTP}
}

// With calls use with the inputs at some revisions. If a mirror turns out to be
// damaged, it is rebuilt and use is called again.
func (r Resolver) With(ctx context.Context, revisions []string, use func(*Set) error) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		set := &Set{
			Resolver: r, Bases: map[render.Place]string{},
			ctx: ctx, revisions: revisions, trees: map[render.Place]opened{}, lookups: map[api.Lookup]lookedUp{},
			capabilities: sync.OnceValues(func() (model.Capabilities, error) { return r.Cluster(ctx) }),
		}
		err := use(set)

		var anyDamage error
		for _, tree := range set.trees {
			if tree.snapshot == nil {
				continue
			}
			again, damage := tree.snapshot.Repair()
			if damage != nil && (!again || attempt == attempts) {
				return damage
			}
			anyDamage = cmp.Or(anyDamage, damage)
		}
		if anyDamage == nil {
			return err
		}
	}
}

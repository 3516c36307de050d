package desired

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// Change is the commits that took some objects out of an application.
type Change struct {
	// Before and After hold a commit for each ref that the application follows, by SourceRef.Follows.
	Before, After map[string]string
	// Sources are those of that application, and Asked is when it asked for the commits.
	Sources []api.SourceRef
	Asked   time.Time
	// Tips holds the commits at which the applications that could be loaded have said what they want.
	Tips []Tip
	// HadChildren is set if the guessed application had any when it last rendered.
	HadChildren bool
	// RenderLost is set if nothing shows which objects the guessed application last rendered.
	RenderLost bool
	// Redefines is set if the change may also be what gave the guessed application its present definition.
	Redefines bool
}

// Tip is the commit that a source's ref led to when its application answered.
type Tip struct {
	Source api.SourceRef
	Commit string
}

// Guess is what an application that cannot be loaded may want after a change.
type Guess struct {
	// Touched is set if the change touched files that the application reads.
	Touched bool
	// Anything is set if those files do not show which objects they make.
	Anything bool
	// MayAddChildren is set if the application may be about to make children, which could run on any cluster.
	MayAddChildren bool
	mentions       []render.Mentions
}

// MayWant reports whether the application may want an object.
func (g Guess) MayWant(key model.ResourceKey) bool {
	return g.Anything || slices.ContainsFunc(g.mentions, func(m render.Mentions) bool { return m.Name(key) })
}

// anything is the safe guess where the files cannot be read.
var anything = Guess{Touched: true, Anything: true, MayAddChildren: true}

// Guess looks at the files of an application that cannot be loaded. It needs only the changed repository.
func (l *Loader) Guess(ctx context.Context, config *api.AppConfig, change Change) (g Guess) {
	// Without a record of the last render, all of its files count as new.
	last, _ := l.cache.last()
	key := last.Recipe
	redefined := !key.IsFor(jobOf(config))
	if redefined {
		key = render.CacheKey{}
	}
	if change.RenderLost {
		// The files that have not changed are usually left out, since the last render speaks for them.
		key = key.WithoutSums()
	}

	for i, src := range config.App.Sources {
		branches, err := l.pipeline.openChange(ctx, src, change)
		if err != nil {
			return anything
		}
		for _, trees := range branches {
			mentions := key.Mentions(trees.after, config.App.Sources, i)
			touched := trees.differ(mentions.Reads) || redefined && change.Redefines && !mentions.Empty()
			opaque := mentions.Opaque() || last.Plugins[i] != "" || config.App.Flux.MayMakeAnything()

			g.Touched = g.Touched || touched
			g.Anything = g.Anything || touched && opaque
			g.mentions = append(g.mentions, mentions)
			if mentions.DefinesChildren() || opaque && change.HadChildren {
				g.addUnknownChildren(trees)
			}
		}
	}
	return g
}

// GuessGenerated is Guess for an ApplicationSet that cannot generate, whose generators read some folders.
func (p *Pipeline) GuessGenerated(ctx context.Context, folders []api.SourceRef, change Change) (g Guess) {
	g.MayAddChildren = len(folders) > 0
	for _, src := range folders {
		branches, err := p.openChange(ctx, src, change)
		if err != nil {
			return anything
		}
		for _, trees := range branches {
			if trees.differ(render.CacheKey{}.Reads(0, src.Path)) {
				return anything
			}
			g.addUnknownChildren(trees)
		}
	}
	return g
}

// addUnknownChildren allows for the children that a broken parent has yet to make. Which
// folders those read is not known, so any file that the change has touched may be theirs.
func (g *Guess) addUnknownChildren(trees changedTrees) {
	g.MayAddChildren = true
	if trees.before == nil {
		return
	}
	mentions, err := render.ChangedMentions(trees.before, trees.after, trees.askerFolders)
	g.Anything = g.Anything || err != nil
	g.mentions = append(g.mentions, mentions)
}

// changedTrees is one repository before and after a change.
type changedTrees struct {
	// after is nil if the change is not about the repository, and before if nothing is known to have changed.
	before, after render.Tree
	// beforeLost is set if the earlier commit has been pushed away.
	beforeLost bool
	// askerFolders are those of the application that has lost the objects.
	askerFolders []string
}

// differ reports whether the change may have altered what a source reads.
func (t changedTrees) differ(reads render.Reads) bool {
	return t.beforeLost || t.before != nil && reads.Differ(t.before, t.after)
}

// openChange opens what a source may read, before and after a change. That is nothing if the change is in another
// repository, and otherwise the source's own ref. If that does not exist, it is each ref that the asker follows there.
func (p *Pipeline) openChange(ctx context.Context, src api.SourceRef, change Change) ([]changedTrees, error) {
	trees, err := p.openCommits(ctx, src, change)
	switch {
	case errors.Is(err, source.ErrNoSuchRevision):
		// The branch has been deleted or mistyped, or the tag is yet to be pushed. Once that is mended, the source may
		// well read the commits of the change.
		return p.openAskersRefs(ctx, src, change)
	case err != nil || trees.after == nil:
		return nil, err
	}
	return []changedTrees{trees}, nil
}

// openAskersRefs opens each ref that the asker follows in a source's repository.
func (p *Pipeline) openAskersRefs(ctx context.Context, src api.SourceRef, change Change) ([]changedTrees, error) {
	var branches []changedTrees
	for _, askerSource := range change.Sources {
		if !sameRepository(askerSource, src) || askerSource.Chart != "" {
			continue
		}
		trees, err := p.openCommits(ctx, askerSource, change)
		if err != nil {
			return nil, err
		}
		branches = append(branches, trees)
	}
	return branches, nil
}

// openCommits opens the commits of a source's own ref.
func (p *Pipeline) openCommits(ctx context.Context, src api.SourceRef, change Change) (trees changedTrees, err error) {
	from, to, err := p.commitsOf(ctx, src, change)
	if err != nil || to == "" {
		return trees, err
	}
	if trees.after, err = p.Git.Open(ctx, src.RepoURL, to, time.Now()); err != nil {
		return changedTrees{}, err
	}
	if from == "" || from == to {
		return trees, nil
	}

	if before, err := p.Git.Open(ctx, src.RepoURL, from, time.Now()); err == nil {
		trees.before = before
	} else {
		trees.beforeLost = true
	}
	for _, askerSource := range change.Sources {
		// An application at the top of a repository may well have its children below it.
		if folder := path.Clean(askerSource.Path); sameRepository(askerSource, src) && folder != "." {
			trees.askerFolders = append(trees.askerFolders, folder)
		}
	}
	return trees, nil
}

// commitsOf returns the commits of a source before and after a change. Both are empty
// for a source in another repository, and the first for one on another branch or tag.
func (p *Pipeline) commitsOf(ctx context.Context, src api.SourceRef, change Change) (from, to string, err error) {
	if src.Chart != "" {
		return "", "", nil
	}
	if to := change.After[src.Follows()]; to != "" {
		return change.Before[src.Follows()], to, nil
	}

	inSameRepository := func(askerSource api.SourceRef) bool { return sameRepository(askerSource, src) }
	if !slices.ContainsFunc(change.Sources, inSameRepository) {
		return "", "", nil
	}

	if to, err = p.commitNow(ctx, src, change); err != nil {
		return "", "", err
	}
	for _, askerSource := range change.Sources {
		// One branch can be named in several ways, such as HEAD and main.
		if ref := askerSource.Follows(); inSameRepository(askerSource) && to == change.After[ref] {
			return change.Before[ref], to, nil
		}
	}
	if !src.IsPinnedTo(to) {
		if err := p.checkTipsUnmoved(ctx, src, change); err != nil {
			return "", "", err
		}
	}
	return "", to, nil
}

// errMovedOn means that a ref has a newer commit than the one at which its applications have answered.
var errMovedOn = errors.New("a branch has moved on since the change")

// checkTipsUnmoved fails if a ref in a source's repository has moved since its applications answered. If one has, the
// source may follow that very branch under another name, and its files may be newer than the answers of the others.
func (p *Pipeline) checkTipsUnmoved(ctx context.Context, src api.SourceRef, change Change) error {
	for _, tip := range change.Tips {
		if !sameRepository(tip.Source, src) || tip.Source.Chart != "" {
			continue
		}
		now, err := p.commitNow(ctx, tip.Source, change)
		switch {
		case err != nil && !errors.Is(err, source.ErrNoSuchRevision):
			return err
		case now != tip.Commit:
			// A ref that has been deleted counts as moved.
			return errMovedOn
		}
	}
	return nil
}

// commitNow returns the newest known commit of a ref, which is an import's if the remote has not been reached since.
func (p *Pipeline) commitNow(ctx context.Context, src api.SourceRef, change Change) (string, error) {
	// A guess applies nothing, so it needs none of the source's own keys, which may be in the cluster.
	src.Signers = nil
	commit, err := p.Git.Resolve(ctx, source.Query{SourceRef: src, Asked: change.Asked, Imported: true})
	if errors.Is(err, source.ErrNoSuchRevision) {
		// A bundle carries only some of the refs, so it cannot show that one does not exist.
		return p.Git.Resolve(ctx, source.Query{SourceRef: src, Asked: change.Asked})
	}
	return commit, err
}

func sameRepository(a, b api.SourceRef) bool { return a.RepoURL.Identity() == b.RepoURL.Identity() }

package desired

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// Change is the commits that took some objects out of an application.
type Change struct {
	// Before and After hold a commit for each ref that the application follows, by SourceRef.Follows.
	Before, After map[string]string
	// Redefines is set if the change may also be what gave the guessed application its present definition.
	Redefines bool
}

// Guess is what an application that cannot be loaded may want after a change.
type Guess struct {
	// Touched is set if the change touched files that the application reads.
	Touched bool
	// Anything is set if those files do not show which objects they make.
	Anything bool
	mentions []render.Mentions
}

// MayWant reports whether the application may want an object.
func (g Guess) MayWant(key model.ResourceKey) bool {
	return g.Anything || slices.ContainsFunc(g.mentions, func(m render.Mentions) bool { return m.Name(key) })
}

// Guess looks at the files of an application that cannot be loaded. It needs only the changed repository.
func (l *Loader) Guess(ctx context.Context, config *api.AppConfig, change Change) (g Guess) {
	// Without a record of the last render, all of its files count as new.
	last, _ := l.cache.last()
	key := last.Recipe
	redefined := !key.IsFor(jobOf(config))
	if redefined {
		key = render.CacheKey{}
	}

	for i, src := range config.App.Sources {
		after, touched, err := l.pipeline.touched(ctx, src, change, key.Reads(i, src.Path))
		if err != nil {
			return Guess{Touched: true, Anything: true}
		}
		if after == nil {
			continue
		}
		mentions := key.Mentions(after, i, src)
		touched = touched || redefined && change.Redefines && !mentions.Empty()
		opaque := mentions.Opaque() || last.Plugins[i] != ""

		g.Touched = g.Touched || touched
		g.Anything = g.Anything || touched && opaque
		g.mentions = append(g.mentions, mentions)
	}
	return g
}

// GuessGenerated is Guess for an ApplicationSet that cannot generate, whose generators read some folders.
func (p *Pipeline) GuessGenerated(ctx context.Context, folders []api.SourceRef, change Change) Guess {
	for _, src := range folders {
		_, touched, err := p.touched(ctx, src, change, render.CacheKey{}.Reads(0, src.Path))
		if touched || err != nil {
			return Guess{Touched: true, Anything: true}
		}
	}
	return Guess{}
}

// touched reports whether a change altered what a source reads, and returns the
// source's files after it. They are nil for a source on a ref that the change is not about.
func (p *Pipeline) touched(
	ctx context.Context, src api.SourceRef, change Change, reads render.Reads,
) (after render.Tree, touched bool, err error) {
	from, to := change.Before[src.Follows()], change.After[src.Follows()]
	if to == "" || src.Chart != "" {
		return nil, false, nil
	}
	if after, err = p.Git.Open(ctx, src.RepoURL, to, time.Now()); err != nil {
		return nil, false, err
	}
	if from == "" || from == to {
		return after, false, nil
	}
	before, err := p.Git.Open(ctx, src.RepoURL, from, time.Now())
	if err != nil {
		// A commit that has been pushed away leaves no way to tell.
		return after, true, nil //nolint:nilerr // Touched is the safe answer.
	}
	return after, reads.Differ(before, after), nil
}

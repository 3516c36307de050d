package app

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// rerenderAfter is how long a failed render stands for an unchanged commit. It
// may have failed only because the node was short of time or memory.
const rerenderAfter = 15 * time.Minute

// loaded is the result of a load. Its commit may be known even with an error.
type loaded struct {
	model.Rendered
	edits []model.Edit
	err   error
}

// loader gets from a source to a kept render. It changes nothing of the
// application's state, so another application may call it to see what is coming.
type loader struct {
	node  *Node
	shelf render.Shelf
	// latest is the newest render, whether or not a comparison has seen it yet.
	latest atomic.Pointer[desired]
	// mentions is set while the newest revision does not render.
	mentions atomic.Pointer[render.Mentions]
	head     atomic.Pointer[model.Rendered]
	inUse    atomic.Pointer[[]string]
	// lost is set when a kept render could not be read back.
	lost atomic.Bool

	busy gate
	memo memo
}

type memo struct {
	loaded
	config *Config
	at     time.Time
}

func (l *loader) protect(state model.AppState) {
	l.head.Store(&state.Head)
	l.inUse.Store(&[]string{state.Head.ID, state.Taken.ID})
}

func (l *loader) load(ctx context.Context, config *Config, req schedule.Request) loaded {
	if err := l.busy.enter(ctx); err != nil {
		return loaded{err: err}
	}
	defer l.busy.leave()

	src := config.Spec.Source
	sha, err := l.node.Sources.Resolve(ctx, src, req.At)
	if err != nil {
		return loaded{err: err}
	}
	m := l.memo
	if lost := l.lost.Swap(false); !lost && !req.Hard && m.config == config && m.Commit.SHA == sha && (m.err == nil || time.Since(m.at) < rerenderAfter) {
		return m.loaded
	}
	result := loaded{Rendered: model.Rendered{Commit: model.Commit{SHA: sha}}}
	result.err = l.node.Sources.Read(ctx, src.RepoURL, sha, req.At, func(snapshot *source.Snapshot) error {
		result.Commit = snapshot.Commit()
		made, err := l.render(ctx, config, snapshot, req.Hard)
		result.ID, result.edits = made.ID, made.Edits
		return err
	})
	l.memo = memo{}
	if _, final := errors.AsType[renderError](result.err); result.err == nil || final && ctx.Err() == nil {
		l.memo = memo{result, config, time.Now()}
	}
	return result
}

// renderError is a failure of the render itself, as opposed to the link or the disk.
type renderError struct{ error }

// render describes the snapshot's render, and renders only if something
// that the last one consulted has changed.
func (l *loader) render(ctx context.Context, config *Config, snapshot *source.Snapshot, hard bool) (render.Last, error) {
	job := render.NewJob(config.Application, snapshot.Commit().SHA, config.Settings.Passthrough)
	namespace := cmp.Or(config.Spec.Destination.Namespace, "default")
	last := l.shelf.Last()
	if !hard && last.Namespace == namespace && l.node.Renderer.Holds(last.Recipe, snapshot, job) {
		if kept, err := l.shelf.Get(last.ID); err == nil {
			return last, l.publish(last.ID, kept)
		}
	}

	progress.Report(ctx, "rendering %s", config.Name())
	l.node.Log.Debug("rendering", "app", config.Name(), "revision", model.ShortSHA(snapshot.Commit().SHA))
	job.Manifests = last.Manifests
	output, recipe, err := l.node.Renderer.Render(ctx, snapshot, job)
	if err != nil {
		l.mentions.Store(render.Mentioned(snapshot, job, last.Recipe))
		return render.Last{}, renderError{err}
	}
	kept := render.Kept{Namespace: namespace, Objects: output.Objects, Conditions: output.Conditions}
	id, err := l.shelf.Put(kept)
	if err == nil {
		err = l.publish(id, kept)
	}
	if err != nil {
		return render.Last{}, err
	}
	made := render.Last{ID: id, Namespace: namespace, Recipe: recipe, Manifests: output.Manifests}
	if last.ID != l.head.Load().ID {
		// No comparison has recorded the last render's edits.
		made.Edits = last.Edits
	}
	if id != last.ID {
		made.Edits = append(made.Edits, l.edits(ctx, config, snapshot, last, l.latest.Load(), recipe)...)
	}
	// The last render may be on its way to a comparison, so it stays one more round.
	return made, errors.Join(l.shelf.SetLast(made), l.shelf.Sweep(append([]string{id, last.ID}, *l.inUse.Load()...)...))
}

func (l *loader) publish(id string, kept render.Kept) error {
	d, err := index(id, kept, l.node.Key)
	if err == nil {
		l.latest.Store(d)
		l.mentions.Store(nil)
	}
	return err
}

// read returns a kept render. If that fails, the next load makes it again.
func (l *loader) read(id string) (render.Kept, error) {
	kept, err := l.shelf.Get(id)
	if err != nil {
		l.lost.Store(true)
	}
	return kept, err
}

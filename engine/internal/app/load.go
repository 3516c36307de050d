package app

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	generated "github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/world"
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
	node   *Node
	target *cluster.Target
	shelf  render.Shelf
	// latest is the newest render, whether or not a comparison has seen it yet.
	latest atomic.Pointer[desired]
	// mentions is set while the newest revision does not render.
	mentions atomic.Pointer[render.Mentions]
	head     atomic.Pointer[model.Rendered]
	// applied is set while the head has been synced in full.
	applied atomic.Bool
	inUse   atomic.Pointer[[]string]
	// lost is set when a kept render could not be read back.
	lost, hasSecrets atomic.Bool

	busy gate
	memo memo
	// plugged is nil until the shelf has been read.
	plugged *world.Plugged
}

type memo struct {
	loaded
	config *Config
	at     time.Time
	// outside is what the render consulted beyond its sources' revisions.
	outside render.Recipe
}

func (l *loader) protect(state model.AppState) {
	ids := []string{state.TargetRevision.ID, state.AppliedRevision.ID}
	for _, synced := range state.Synced {
		ids = append(ids, synced.ID)
	}
	l.head.Store(&state.TargetRevision)
	l.inUse.Store(&ids)
	l.applied.Store(state.Complete && state.TargetRevision.ID == state.AppliedRevision.ID)
}

func (c *Config) job() render.Job {
	return render.NewJob(c.App, c.Settings.Passthrough, c.Custom)
}

func (l *loader) load(ctx context.Context, config *Config, req schedule.Request) loaded {
	if err := l.busy.enter(ctx); err != nil {
		return loaded{err: err}
	}
	defer l.busy.leave()

	if l.plugged == nil {
		last, _ := l.shelf.Last()
		l.plugged = &world.Plugged{Rendered: last.Raw != "", By: last.Plugins}
	}
	reach := world.Reach{
		Plugins: l.node.Plugins, Plugged: *l.plugged,
		Sources: l.node.Sources, App: config.App, Settings: config.Settings, Asked: req.At,
		Cluster: func(ctx context.Context) (model.Capabilities, error) {
			conn, err := l.target.Connect(ctx, schedule.Since{Asked: req.At, Oldest: req.At.Add(-time.Minute)})
			if err != nil {
				return model.Capabilities{}, err
			}
			return conn.Capabilities(ctx, req.At)
		},
	}
	revisions, err := reach.Resolve(ctx)
	if err != nil {
		// With the remote away, an import is the newest known. Once that has been applied, the outage shows again.
		if reach.Imported = l.node.Sources.HasImports(); reach.Imported {
			revisions, _ = reach.Resolve(ctx)
		}
		if revisions == nil || l.applied.Load() && slices.Equal(revisions, l.head.Load().Commit.Revisions()) {
			return loaded{err: err}
		}
	}
	m, lost := l.memo, l.lost.Swap(false)
	usable := !lost && !req.Hard && !req.Secrets && m.config == config && slices.Equal(m.Commit.Revisions(), revisions) && (m.err == nil || time.Since(m.at) < rerenderAfter)
	if usable && len(m.outside.Inputs) == 0 {
		return m.loaded
	}
	final := false
	err = reach.With(ctx, revisions, func(w *world.World) (err error) {
		if final = usable && m.outside.SameInputs(w, config.job()); final {
			return m.err
		}
		usable, m = false, memo{config: config, at: time.Now()}
		m.Commit, _, err = w.Commit(0)
		if m.Commit.Others = strings.Join(revisions[1:], " "); err != nil {
			return err
		}
		made, err := l.render(ctx, config, w, req.Hard)
		m.Source = made.Recipe.SourceDigest()
		m.ID, m.edits, m.outside = made.ID, made.Edits, made.Recipe.Outside()
		_, failed := errors.AsType[renderError](err)
		final = err == nil || failed && !w.Unreachable && ctx.Err() == nil
		return err
	})
	if m.err, l.memo = err, (memo{}); final {
		l.memo = m
	}
	return m.loaded
}

// renderError is a failure of the render itself, as opposed to the link or the disk.
type renderError struct{ error }

// render describes the world's render. It renders only if something that the last
// one consulted has changed, but always reads its secrets again.
func (l *loader) render(ctx context.Context, config *Config, w *world.World, hard bool) (render.Last, error) {
	last, err := l.shelf.Last()
	if err != nil && l.head.Load().ID != "" {
		l.noteDamage(config, err)
	}
	made, kept, err := l.raw(ctx, config, w, last, hard)
	if err != nil {
		return made, err
	}
	if made.ID = made.Raw; len(kept.Pending) > 0 {
		l.hasSecrets.Store(true)
		if kept.Objects, err = w.ResolveSecrets(l.node.Secrets, config.Project, kept.Objects, kept.Pending); err != nil {
			// The render stands, so that its random values do.
			made.ID, made.Edits = last.ID, last.Edits
			l.mentions.Store(render.Mentioned(w, config.job(), last.Recipe))
			return render.Last{}, errors.Join(err, l.keep(made, last))
		}
		kept.Pending = nil
		made.ID, err = l.shelf.Put(kept)
	}
	if err == nil {
		err = l.publish(made.ID, kept)
	}
	if err != nil {
		return render.Last{}, err
	}
	l.hasSecrets.Store(made.ID != made.Raw)
	if made.Edits = nil; last.ID != l.head.Load().ID || made.ID == last.ID {
		// No comparison has recorded the last render's edits, or they are still the last.
		made.Edits = last.Edits
	}
	if made.ID != last.ID {
		made.Edits = append(made.Edits, l.edits(ctx, w, config.job(), last, made)...)
	}
	return made, l.keep(made, last)
}

// raw returns the render as it is before any placeholder is replaced.
func (l *loader) raw(ctx context.Context, config *Config, w *world.World, last render.Last, hard bool) (render.Last, render.Kept, error) {
	job := config.job()
	// Random values are made anew only for new inputs: not on request, nor by another release of reckon.
	if last.Random && last.Recipe.SameInputs(w, job) || !last.Random && !hard && l.node.Renderer.Holds(last.Recipe, w, job) {
		if kept, err := l.shelf.Get(last.Raw); err == nil {
			return last, kept, nil
		} else {
			l.noteDamage(config, err)
		}
	}
	progress.Report(ctx, "rendering %s", config.Name)
	l.node.Log.Debug("rendering", "app", config.Name)
	job.Manifests = last.Manifests
	output, recipe, err := l.node.Renderer.Render(ctx, w, job)
	if err != nil {
		l.mentions.Store(render.Mentioned(w, job, last.Recipe))
		return render.Last{Recipe: recipe}, render.Kept{}, renderError{err}
	}
	if head := l.head.Load(); output.Random && (recipe.SourceDigest() == head.Source || head.Source == "" && slices.Equal(head.Commit.Revisions(), w.Revisions())) {
		if output.Objects, err = l.keepGenerated(ctx, config, w, job, output.Objects); err != nil {
			return render.Last{}, render.Kept{}, err
		}
	}
	kept := render.Kept{Namespace: cmp.Or(config.Namespace, "default"), Objects: output.Objects, Conditions: output.Conditions, Pending: output.Pending}
	made := render.Last{Namespace: kept.Namespace, Recipe: recipe, Manifests: output.Manifests, Random: output.Random, Plugins: output.Plugins}
	made.Raw, err = l.shelf.Put(kept)
	return made, kept, err
}

// keep notes a render as the last. The one before may be on its way to a comparison, so it stays one more round.
func (l *loader) keep(made, last render.Last) error {
	l.plugged = &world.Plugged{Rendered: true, By: made.Plugins}
	if reflect.DeepEqual(made, last) {
		return nil
	}
	return errors.Join(l.shelf.SetLast(made), l.shelf.Sweep(append([]string{made.ID, made.Raw, last.ID}, *l.inUse.Load()...)...))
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

func (l *loader) noteDamage(config *Config, cause error) {
	message := "its cached render was lost or damaged, and is made again: " + cause.Error()
	if err := l.node.Store.Note(model.Notice{Type: model.CacheDamaged, Subject: config.Name, Message: message}); err != nil {
		l.node.Log.Warn(message, "app", config.Name, "error", err)
	}
}

// keepGenerated takes the generated values from the last render, or else from the cluster.
func (l *loader) keepGenerated(ctx context.Context, config *Config, w *world.World, job render.Job, objects [][]byte) ([][]byte, error) {
	again, _, err := l.node.Renderer.Render(ctx, w, job)
	if err != nil {
		return nil, err
	}
	if kept, err := l.shelf.Get(l.head.Load().ID); err == nil {
		return generated.KeepGenerated(objects, again.Objects, generated.EarlierIn(kept.Objects, objects))
	}
	conn, err := l.target.Connect(ctx, schedule.After(time.Now()))
	if err != nil {
		return nil, err
	}
	return generated.KeepGenerated(objects, again.Objects, func(o *manifest.Object) (*manifest.Object, error) {
		return conn.Find(ctx, o, cmp.Or(config.Namespace, "default"))
	})
}

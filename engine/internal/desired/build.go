package desired

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/generated"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// build is the part of a load that follows once the revisions are known.
type build struct {
	loader *Loader
	config *api.AppConfig
	inputs *inputs.Set
	job    render.Job
	commit model.Commit

	// last is the render before this one, and damage is why the cache does not have it whole.
	last   lastRender
	damage error
}

// renderError is a failure of the render itself, as opposed to the link or the disk.
type renderError struct{ error }

// run renders only if something that the last render consulted has changed, but always
// reads the secrets again. After a renderError the result has the key of what led to it.
func (b *build) run(ctx context.Context, hard bool) (lastRender, *Manifests, error) {
	l, target := b.loader, b.loader.inUse.Load().Target
	var err error
	b.last, err = l.cache.last()
	if neverRendered := errors.Is(err, fs.ErrNotExist) && target.ID == ""; err != nil && !neverRendered {
		b.damage = fmt.Errorf("the record of its last render is lost or damaged (%w)", err)
	}

	made, cached, err := b.cachedOrRendered(ctx, hard)
	if err != nil {
		return made, nil, err
	}
	made.ID = made.Raw
	hasSecrets := len(cached.Pending) > 0 && !l.pipeline.Packing
	l.hasSecrets.Store(hasSecrets)
	if hasSecrets {
		if made.ID, cached, err = b.resolveSecrets(cached); err != nil {
			// The render stands, so that its generated values do.
			made.ID, made.Edits = b.last.ID, b.last.Edits
			return lastRender{}, nil, errors.Join(err, b.keep(made))
		}
	}

	manifests, err := l.index(made.ID, cached)
	if err != nil {
		return lastRender{}, nil, err
	}
	made.Edits = nil
	if b.last.ID != target.ID || made.ID == b.last.ID {
		// No comparison has recorded the last render's edits, or they are still the last.
		made.Edits = b.last.Edits
	}
	if made.ID != b.last.ID {
		made.Edits = append(made.Edits, b.edits(ctx, made, manifests)...)
	}
	return made, manifests, b.keep(made)
}

// cachedOrRendered returns the render as it is before any placeholder is replaced.
func (b *build) cachedOrRendered(ctx context.Context, hard bool) (lastRender, cachedRender, error) {
	l := b.loader
	if b.lastStands(hard) {
		cached, err := l.cache.get(b.last.Raw)
		if err == nil {
			return b.reuseLast(), cached, nil
		}
		b.damage = err
	}

	progress.Report(ctx, "rendering %s", b.config.App.Name)
	l.pipeline.Log.Debug("rendering", "app", b.config.App.Name)
	job := b.job
	job.Manifests = b.last.Manifests
	job.WithoutLookup = b.predatesLookup()
	job.Previous = sync.OnceValue(b.previous)
	output, key, err := l.pipeline.Renderer.Render(ctx, b.inputs, job)
	if err != nil {
		return lastRender{Recipe: key}, cachedRender{}, renderError{err}
	}
	key.NoteLosses(b.last.Recipe)
	if output.Objects, err = b.keepGenerated(ctx, job, output, key); err != nil {
		return lastRender{}, cachedRender{}, fmt.Errorf("keep the generated values: %w", err)
	}

	cached := cachedRender{
		Namespace: b.namespace(), Objects: output.Objects, Conditions: output.Conditions, Pending: output.Pending,
	}
	made := lastRender{
		Namespace: cached.Namespace, Recipe: key,
		Manifests: output.Manifests, Random: output.Random, Plugins: output.Plugins, HasLookup: !job.WithoutLookup,
		MadeOnce: output.MadeOnce, Reads: l.reads.Settle(b.inputs.Revisions(), nil),
	}
	made.Raw, err = l.cache.put(cached)
	return made, cached, err
}

// reuseLast returns the last render, with what it reads at the present revisions.
func (b *build) reuseLast() lastRender {
	reused := b.last
	if len(reused.Reads) == 0 {
		// An earlier release did not note them, and checking the key has read only the repositories.
		reused.Recipe.FetchAgain(b.inputs)
	}
	reused.Reads = b.loader.reads.Settle(b.inputs.Revisions(), reused.Reads)
	return reused
}

// previous returns the last render, or nothing if there is none. A render that is lost is reported as damage.
func (b *build) previous() render.Previous {
	if b.last.ID == "" {
		return render.Previous{}
	}
	cached, err := b.loader.cache.get(b.last.ID)
	b.damage = cmp.Or(b.damage, err)
	return render.Previous{Objects: cached.Objects, MadeOnce: b.last.MadeOnce}
}

func (b *build) namespace() string { return cmp.Or(b.config.App.Namespace, "default") }

func (b *build) lastStands(hard bool) bool {
	if b.last.Random {
		// Generated values are made anew only for new inputs: not on request, nor by another release of reckon.
		return b.last.Recipe.SameInputs(b.inputs, b.job)
	}
	return !hard && b.loader.pipeline.Renderer.Holds(b.last.Recipe, b.inputs, b.job)
}

// keepGenerated gives a new render of an unchanged source the generated values that it
// had: from the cache or, if that has lost them, from the cluster.
func (b *build) keepGenerated(
	ctx context.Context, job render.Job, output render.Output, key render.CacheKey,
) ([][]byte, error) {
	// Nothing tells whether a plugin generates values, and it runs again for the same source only after a loss.
	mayGenerate := output.Random || len(output.Plugins) > 0 && b.damage != nil
	earlierIDs := b.rendersOf(model.Rendered{Commit: b.commit, Source: key.SourceDigest()})
	// With no record at all, the cluster may hold values from this very source: the state folder may have been lost.
	noRecord := b.last.Raw == "" && b.loader.inUse.Load().Target.ID == "" && !b.loader.isPreview()
	if len(earlierIDs) == 0 && !noRecord {
		return output.Objects, nil
	}
	own, err := b.ownLookedUpObjects(output, key)
	if err != nil || !mayGenerate && len(own) == 0 {
		return output.Objects, err
	}

	again, _, err := b.loader.pipeline.Renderer.Render(ctx, b.inputs, job.Later())
	if err != nil {
		return nil, err
	}
	if len(own) > 0 {
		again.Objects, err = b.markDependentFieldsGenerated(ctx, job, again.Objects, own)
		if err != nil {
			return nil, err
		}
	}
	for _, id := range earlierIDs {
		earlier, err := b.loader.cache.get(id)
		if err == nil {
			return generated.Keep(output.Objects, again.Objects, generated.EarlierIn(earlier.Objects, output.Objects))
		}
		b.damage = cmp.Or(b.damage, err)
	}
	return generated.Keep(output.Objects, again.Objects, func(o *manifest.Object) (*manifest.Object, error) {
		return b.loader.cluster.Find(ctx, o, b.namespace())
	})
}

// rendersOf lists the earlier renders that came from the same source and configuration as a new one.
func (b *build) rendersOf(now model.Rendered) (ids []string) {
	if b.last.Raw != "" && b.last.Recipe.SourceDigest() == now.Source {
		ids = append(ids, b.last.Raw)
	}
	if target := b.loader.inUse.Load().Target; now.SameSource(target) {
		ids = append(ids, target.ID)
	}
	return ids
}

func (b *build) resolveSecrets(raw cachedRender) (id string, resolved cachedRender, err error) {
	objects, err := b.inputs.ResolveSecrets(b.loader.pipeline.Secrets, b.config.Project, raw.Objects, raw.Pending)
	if err != nil {
		return "", raw, err
	}
	resolved = cachedRender{Namespace: raw.Namespace, Objects: objects, Conditions: raw.Conditions}
	id, err = b.loader.cache.put(resolved)
	return id, resolved, err
}

// keep notes a render as the last. The one before may be on its way to the application, so it stays one more round.
func (b *build) keep(made lastRender) error {
	l := b.loader
	l.plugins = &inputs.LastPlugins{Rendered: true, By: made.Plugins}
	if b.damage != nil && !l.inUse.Load().Collected {
		b.reportDamage()
	}
	if reflect.DeepEqual(made, b.last) {
		return nil
	}
	keep := append([]string{made.ID, made.Raw, b.last.ID}, l.inUse.Load().Renders...)
	return errors.Join(l.cache.setLast(made), l.cache.sweep(keep...))
}

func (b *build) reportDamage() {
	p, app := b.loader.pipeline, b.config.App.Name
	const message = "its cached render was lost or damaged, " +
		"and has been made again with the generated values that it had"
	p.Log.Warn(message, "app", app, "cause", b.damage)
	if err := p.AddNotice(model.Notice{Type: model.CacheDamaged, Subject: app, Message: message}); err != nil {
		p.Log.Error("the damage is not in the history", "app", app, "error", err)
	}
}

// Package desired is the one pipeline from an application's sources to its desired
// objects: resolve the revisions, render, replace secrets, and cache the result.
// The daemon and every command use it.
//
// A source is rendered again only when something that its last render consulted has
// changed, and its generated values change only when the source or the configuration does.
package desired

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// rerenderAfter is how long a failed render stands for an unchanged commit. It
// may have failed only because the node was short of time or memory.
const rerenderAfter = 15 * time.Minute

// Pipeline is what the loaders of all applications share.
type Pipeline struct {
	// Git reads repositories, and Sources all else: charts, files and imports.
	Git      inputs.Git
	Sources  *source.Sources
	Renderer *render.Renderer
	Plugins  *plugin.Host
	Secrets  *resolve.Resolver
	Key      *secrets.Key
	Log      *slog.Logger
	// CacheDir holds a folder of renders for each application.
	CacheDir string
	// AddNotice records that a cache was found damaged.
	AddNotice func(model.Notice) error
	// Packing is set in making a bundle, for which neither plugins nor secrets are needed.
	Packing bool
	// Rendered is set for a preview. It holds the ConfigMaps and Secrets that have been rendered and not applied.
	Rendered map[model.ResourceKey]api.Values
}

// Cluster is what a load may ask of the application's target.
type Cluster interface {
	Capabilities(ctx context.Context, asked time.Time) (model.Capabilities, error)
	// Find returns the live object that a desired one stands for, or nil.
	Find(ctx context.Context, o *manifest.Object, namespace string) (*manifest.Object, error)
	// Lookup answers Helm's lookup within a project. It may return known, an earlier answer, if that is still true.
	Lookup(
		ctx context.Context, query api.Lookup, project *api.Project, known api.Found, asked time.Time,
	) (api.Found, error)
}

// Loader loads one application. It writes only to the manifest cache, and starts no sync, so it
// may also be called just to learn what the application wants. It is safe for concurrent use.
type Loader struct {
	pipeline *Pipeline
	cluster  Cluster
	cache    *cache
	inUse    atomic.Pointer[InUse]
	// lost is set when a cached render could not be read back, so that the next load makes it again.
	lost       atomic.Bool
	hasSecrets atomic.Bool
	reads      source.ReadLog

	// turn is held for the length of a load, and guards the rest.
	turn  schedule.Lock
	loads int64
	memo  memo
	// expected holds the revisions for which a worker was last started ahead of time.
	expected []string
	// plugins is nil until the cache has been read.
	plugins *inputs.LastPlugins
	// lookups holds the answers that the last load had from the cluster.
	lookups map[api.Lookup]api.Found
}

// InUse is what the application has made of earlier loads.
type InUse struct {
	Target model.Rendered
	// Applied is set while Target has been synced in full.
	Applied bool
	// Collected is set if Target has been removed from the cache on purpose.
	Collected bool
	// Renders lists those that must stay in the cache.
	Renders []string
}

// Result is the outcome of a load. Its commit may be known even with an error.
type Result struct {
	Revision  model.Rendered
	Manifests *Manifests
	// Edits are the changes of objects since the target revision.
	Edits []model.Edit
	// ReadsOthers is set if the render read repositories besides its sources.
	ReadsOthers bool
	// Sequence orders the results of one Loader.
	Sequence int64
	Err      error
}

// memo is the last result, which stands until a revision or the configuration changes.
type memo struct {
	result Result
	config *api.AppConfig
	at     time.Time
	// outside is what the render consulted beyond its sources' revisions.
	outside render.CacheKey
}

// NewLoader returns the loader of an application, which keeps its renders on disk.
func (p *Pipeline) NewLoader(app string, cluster Cluster) *Loader {
	l := p.NewPreviewLoader(cluster)
	l.cache.dir = filepath.Join(p.CacheDir, app)
	return l
}

// NewPreviewLoader returns a loader that leaves nothing in the state folder.
func (p *Pipeline) NewPreviewLoader(cluster Cluster) *Loader {
	l := &Loader{pipeline: p, cluster: cluster, cache: &cache{key: p.Key}, turn: schedule.NewLock()}
	l.inUse.Store(&InUse{})
	return l
}

func (l *Loader) isPreview() bool { return l.cache.dir == "" }

// SetInUse tells the loader what the application has made of its loads.
func (l *Loader) SetInUse(inUse InUse) { l.inUse.Store(&inUse) }

// HasSecrets reports whether the last render read any.
func (l *Loader) HasSecrets() bool { return l.hasSecrets.Load() }

// Last describes the last render, without its commit. It is zero if there is none or
// its record is damaged, which the next load reports.
func (l *Loader) Last() model.Rendered {
	last, err := l.cache.last()
	if err != nil {
		return model.Rendered{}
	}
	return model.Rendered{ID: last.ID, Source: last.Recipe.SourceDigest()}
}

// Reads lists what the last render was made from, and what has been read since. known is false if the record of
// that render is damaged, or is from a release that did not note this. The next load that succeeds mends both.
func (l *Loader) Reads() (reads []source.Read, hasRendered, known bool) {
	last, err := l.cache.last()
	if errors.Is(err, fs.ErrNotExist) {
		return l.reads.All(), false, true
	}
	return append(l.reads.All(), last.Reads...), true, len(last.Reads) > 0
}

// rendersInUse lists the renders that the application runs, is about to run, or could be rolled back to.
func (l *Loader) rendersInUse() []string {
	ids := slices.Compact(slices.Sorted(slices.Values(l.inUse.Load().Renders)))
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// SecretValuesInUse returns the secret values of all renders in use. A pod may still have those of an earlier one.
func (l *Loader) SecretValuesInUse() (all []string, err error) {
	err = l.EachInUse(func(r Reader) error {
		values, err := r.SecretValues()
		all = append(all, values...)
		return err
	})
	slices.Sort(all)
	return slices.Compact(all), err
}

// EachInUse visits the renders in use, but for those that have been lost.
func (l *Loader) EachInUse(visit func(Reader) error) error {
	for _, id := range l.rendersInUse() {
		cached, err := l.cache.get(id)
		if err == nil {
			err = visit(Reader{read: func() (cachedRender, error) { return cached, nil }})
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Open returns the index of a cached render.
func (l *Loader) Open(id string) (*Manifests, error) {
	cached, err := l.read(id)
	if err != nil {
		return nil, err
	}
	return l.index(id, cached)
}

func (l *Loader) index(id string, cached cachedRender) (*Manifests, error) {
	m, err := index(id, cached, l.pipeline.Key)
	if err != nil {
		return nil, err
	}
	m.read = func() (cachedRender, error) { return l.read(id) }
	return m, nil
}

func (l *Loader) read(id string) (cachedRender, error) {
	cached, err := l.cache.get(id)
	if err != nil {
		l.lost.Store(true)
	}
	return cached, err
}

// redactedError has a message without secret values, and still matches what its cause does.
type redactedError struct {
	message string
	cause   error
}

func (e redactedError) Error() string        { return e.message }
func (e redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

// Load returns the application's objects at the latest revisions of its sources.
func (l *Loader) Load(ctx context.Context, config *api.AppConfig, req schedule.Request) (result Result) {
	if err := l.turn.LockContext(ctx); err != nil {
		return Result{Err: err}
	}
	defer l.turn.Unlock()

	err := panics.Call(func() error {
		result = l.load(l.reads.Begin(ctx), config, req)
		return nil
	})
	if err != nil {
		result = Result{Err: err}
	}
	if values := config.App.SecretValues; result.Err != nil && len(values) > 0 {
		// A message may quote a path or an address, whole or in parts.
		result.Err = redactedError{message: secrets.RedactParts(result.Err.Error(), values), cause: result.Err}
	}
	l.loads++
	result.Sequence = l.loads
	return result
}

func (l *Loader) load(ctx context.Context, config *api.AppConfig, req schedule.Request) Result {
	if err := config.App.Problems.Err(); err != nil {
		return Result{Err: err}
	}
	resolver := l.resolver(config, req.At)
	revisions, err := l.resolve(ctx, &resolver, req)
	if err != nil {
		return Result{Err: err}
	}

	m := l.memo
	lost := l.lost.Swap(false)
	stands := !lost && !req.Hard && !req.Secrets && m.stands(config, revisions)
	if stands && m.outside.DependsOnlyOnPluginAbsence() && l.pipeline.hasNoPlugin(ctx, config, req.At) {
		// This is the usual end of a poll, and opens no source.
		return m.result
	}

	if l.expectsRender(revisions) {
		l.pipeline.Renderer.Prepare()
	}

	// A failure of the link or the disk may pass, so it is not remembered.
	lasting := false
	err = resolver.With(ctx, revisions, func(in *inputs.Set) error {
		if stands && m.outside.SameAnswers(in) {
			lasting = true
			return m.result.Err
		}
		stands = false
		m = l.build(ctx, config, in, req.Hard)
		_, renderFailed := errors.AsType[renderError](m.result.Err)
		lasting = m.result.Err == nil || renderFailed && !in.Unreachable && ctx.Err() == nil
		return m.result.Err
	})
	m.result.Err = err

	l.memo = memo{}
	if lasting {
		l.memo = m
	}
	return m.result
}

// expectsRender reports whether some revisions are new, so that a worker is worth starting while they are fetched.
// It says so once for them, so that a fetch which keeps failing does not start one at every poll.
func (l *Loader) expectsRender(revisions []string) bool {
	isTarget := slices.Equal(revisions, l.inUse.Load().Target.Commit.Revisions())
	if isTarget || slices.Equal(revisions, l.expected) {
		return false
	}
	l.expected = revisions
	return true
}

func (p *Pipeline) hasNoPlugin(ctx context.Context, config *api.AppConfig, asked time.Time) bool {
	if p.Plugins == nil {
		return true
	}
	installed, err := p.Plugins.List(ctx, config.Settings.Plugins, asked)
	return err == nil && len(installed) == 0
}

// Resolve returns what the targetRevision of each source means now, and renders nothing. It is for a preview loader.
func (l *Loader) Resolve(ctx context.Context, config *api.AppConfig) ([]string, error) {
	return l.resolver(config, time.Time{}).Resolve(ctx)
}

func (m memo) stands(config *api.AppConfig, revisions []string) bool {
	same := m.config == config && slices.Equal(m.result.Revision.Commit.Revisions(), revisions)
	return same && (m.result.Err == nil || time.Since(m.at) < rerenderAfter)
}

func (l *Loader) resolver(config *api.AppConfig, asked time.Time) inputs.Resolver {
	if l.plugins == nil {
		// A damaged record is reported by the render that follows.
		last, _ := l.cache.last()
		l.plugins = &inputs.LastPlugins{Rendered: last.Raw != "", By: last.Plugins}
	}
	p := l.pipeline
	resolver := inputs.Resolver{
		Git: p.Git, Sources: p.Sources, Plugins: p.Plugins, LastPlugins: *l.plugins, Packing: p.Packing,
		App: config.App, Settings: config.Settings, Asked: asked, Hash: p.Key.Hash,
		Cluster: func(ctx context.Context) (model.Capabilities, error) { return l.cluster.Capabilities(ctx, asked) },
	}
	l.addClusterReaders(&resolver, config)
	return resolver
}

// resolve returns the revision of each source. With the remote away an import is
// the newest known. Once that has been applied the outage shows again, unless the request accepts the import.
func (l *Loader) resolve(ctx context.Context, resolver *inputs.Resolver, req schedule.Request) ([]string, error) {
	revisions, outage := resolver.Resolve(ctx)
	if outage == nil || !l.pipeline.Sources.HasImports() {
		return revisions, outage
	}

	resolver.Imported = true
	revisions, err := resolver.Resolve(ctx)
	inUse := l.inUse.Load()
	isApplied := inUse.Applied && slices.Equal(revisions, inUse.Target.Commit.Revisions())
	if err != nil || isApplied && !req.AcceptImport {
		return nil, outage
	}
	return revisions, nil
}

func (l *Loader) build(ctx context.Context, config *api.AppConfig, in *inputs.Set, hard bool) memo {
	m := memo{config: config, at: time.Now()}
	commit, _, err := in.Commit(0)
	commit.Others = strings.Join(in.Revisions()[1:], " ")
	m.result = Result{Revision: model.Rendered{Commit: commit}, Err: err}
	if err != nil {
		return m
	}

	b := &build{loader: l, config: config, inputs: in, job: jobOf(config), commit: commit}
	made, manifests, err := b.run(ctx, hard)
	m.outside = made.Recipe.Outside()
	if err != nil {
		m.result.Err = err
		return m
	}
	m.result = Result{
		Revision:  model.Rendered{ID: made.ID, Commit: commit, Source: made.Recipe.SourceDigest()},
		Manifests: manifests, Edits: made.Edits, ReadsOthers: len(in.Bases) > 0,
	}
	return m
}

func jobOf(config *api.AppConfig) render.Job {
	job := render.NewJob(config.App, config.Settings.Passthrough, config.Custom)
	job.Flux = render.NewFluxJob(config.App.Flux, config.Settings.Flux)
	return job
}

package appset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// retryAfter is how long a failure stands. A render may have failed only because the node was short of time or memory.
const retryAfter = 3 * time.Minute

// Generator runs the generators and templates of one set, and remembers the result. It
// changes no child, so it may be called just to learn what the set wants. It is safe for concurrent use.
type Generator struct {
	pipeline *desired.Pipeline
	// home is where a plugin's settings may be.
	home *cluster.Target
	// reads says nothing until hasRun is set.
	reads  source.ReadLog
	hasRun atomic.Bool

	// turn guards the rest.
	turn  schedule.Lock
	calls int64
	last  Generation
}

// Generation is a set's children at one moment. It is never changed.
type Generation struct {
	// Wanted is empty if Err says why the generators gave nothing.
	Wanted []Wanted
	Err    error

	config   *Config
	madeAt   time.Time
	children []generate.Child
	// commits holds the commit of each revision that was read.
	commits map[render.Place]string
	// unreachable is set if Err comes from outside those commits.
	unreachable bool
	// version moves whenever the result does, and sequence with every call.
	version, sequence int64
}

// NewGenerator returns a generator that has not run yet.
func NewGenerator(pipeline *desired.Pipeline, home *cluster.Target) *Generator {
	return &Generator{pipeline: pipeline, home: home, turn: schedule.NewLock()}
}

// Generate returns the set's children. Below the level latest it looks for no change in the generators' inputs.
func (g *Generator) Generate(ctx context.Context, config *Config, req schedule.Request) Generation {
	if err := g.turn.LockContext(ctx); err != nil {
		return Generation{Err: err}
	}
	defer g.turn.Unlock()

	if g.outdated(ctx, config, req) {
		progress.Report(ctx, "generating %s", config.Name())
		now := g.run(g.reads.Begin(ctx), config, req.At)
		if ctx.Err() != nil {
			return Generation{Err: context.Cause(ctx)}
		}
		if now.Err == nil {
			g.reads.Settle(nil, nil)
		}
		g.hasRun.Store(true)
		now.version = g.last.version
		if !sameResult(g.last, now) {
			now.version++
		}
		g.last = now
	}
	g.calls++
	g.last.sequence = g.calls
	return g.last
}

func sameResult(a, b Generation) bool {
	sameError := fmt.Sprint(a.Err) == fmt.Sprint(b.Err)
	sameChildren := reflect.DeepEqual(a.children, b.children)
	return a.config == b.config && sameError && sameChildren && maps.Equal(a.commits, b.commits)
}

func (g *Generator) outdated(ctx context.Context, config *Config, req schedule.Request) bool {
	last := g.last
	if config != last.config {
		return true
	}
	if req.Level != model.Latest {
		return false
	}
	// The half second keeps a poll that comes a little early from being skipped.
	age, every := time.Since(last.madeAt)+time.Second/2, config.pluginInterval()
	retry := last.Err != nil && (last.unreachable || age > retryAfter)
	return req.Hard || retry || every > 0 && age >= every || g.refsMoved(ctx, req.At)
}

// refsMoved reports whether a revision that the generators read now means another commit, or cannot be resolved.
func (g *Generator) refsMoved(ctx context.Context, asked time.Time) bool {
	for place, commit := range g.last.commits {
		ref := sourceOf(place)
		now, err := g.resolver(asked).ResolveBase(ctx, ref.RepoURL, ref.TargetRevision)
		if err != nil || now != commit {
			return true
		}
	}
	return false
}

func (g *Generator) resolver(asked time.Time) inputs.Resolver {
	return inputs.Resolver{Git: g.pipeline.Git, Sources: g.pipeline.Sources, Asked: asked, Generating: true}
}

func (g *Generator) run(ctx context.Context, config *Config, asked time.Time) Generation {
	made := Generation{config: config, madeAt: time.Now(), Err: cmp.Or(config.Problems.Err(), config.targetsErr())}
	if made.Err != nil {
		return made
	}

	// A generator's repository is read as a remote base of this application would be.
	app := &api.App{Project: api.DefaultProject, Sources: []api.SourceRef{{}}}
	if config.Parent == "" || config.Lineage.Local {
		app.Sources[0].RepoURL.Scheme = "file"
	}
	resolver := g.resolver(asked)
	resolver.App, resolver.Settings = app, config.Settings

	job := generate.Job{
		Set: config.Name(), Spec: config.Spec.GenerationSpec,
		Clusters: config.Targets.Clusters(), StepLabels: config.stepLabels(),
	}
	made.Err = resolver.With(ctx, nil, func(in *inputs.Set) (err error) {
		ask := func(name string, request []byte) ([]byte, error) {
			return plugin{name: name, config: config, home: g.home}.ask(ctx, request)
		}
		made.children, err = g.pipeline.Renderer.Generate(ctx, generatorInputs{Set: in, ask: ask}, job)
		made.commits, made.unreachable = in.Bases, in.Unreachable
		return err
	})
	made.Wanted = config.check(made.children)
	return made
}

// generatorInputs adds the plugins to what a render may consult.
type generatorInputs struct {
	*inputs.Set
	ask func(name string, request []byte) ([]byte, error)
}

func (in generatorInputs) Plugin(name string, request []byte) ([]byte, error) {
	reply, err := in.ask(name, request)
	if err != nil {
		in.Unreachable = true
		return nil, fmt.Errorf("the plugin %s: %w", name, err)
	}
	return reply, nil
}

func sourceOf(place render.Place) api.SourceRef {
	repo, _ := api.ParseRepoURL(place.URL) // It has been read, so it parses.
	return api.SourceRef{RepoURL: repo, TargetRevision: place.Ref}
}

// revisions holds the commit of each ref that was read, by SourceRef.Follows.
func (g Generation) revisions() map[string]string {
	revisions := map[string]string{}
	for place, commit := range g.commits {
		revisions[sourceOf(place).Follows()] = commit
	}
	return revisions
}

// commit is the revision that the generators read, if there is just one.
func (g Generation) commit() (c model.Commit) {
	if commits := slices.Compact(slices.Sorted(maps.Values(g.commits))); len(commits) == 1 {
		c.SHA = commits[0]
	}
	return c
}

package appset

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/world"
	"github.com/reckon-cd/reckon/store/model"
)

// Config is a set's definition, with what the node's configuration has for it. It is never changed, only replaced.
type Config struct {
	*argocd.ApplicationSet
	Settings api.Settings
	Projects api.Projects
	Targets  api.Targets
	// ConfigMaps and Secrets are conf.d's, for plugin generators.
	ConfigMaps, Secrets argocd.Values
	// Origin and Leaving are those of a set that an application renders.
	Origin  string
	Leaving *app.Departure
}

// NewConfig gives a set what it needs of conf.d.
func NewConfig(set *argocd.ApplicationSet, settings api.Settings, objects *config.Objects) *Config {
	return &Config{
		ApplicationSet: set, Settings: settings, Projects: objects.Projects, Targets: objects.Targets,
		ConfigMaps: objects.ConfigMaps, Secrets: objects.Secrets,
	}
}

// requeue is the shortest requeueAfterSeconds among generators of a kind, or zero.
func (c *Config) requeue(kind string, usual time.Duration) (shortest time.Duration) {
	argocd.Each(c.Spec.Generators, func(g argocd.Generator) {
		its, shared := g.Kind()
		after := usual
		if shared.RequeueAfterSeconds != nil {
			after = time.Duration(*shared.RequeueAfterSeconds) * time.Second
		}
		if its == kind && after > 0 {
			shortest = min(cmp.Or(shortest, after), after)
		}
	})
	return shortest
}

// doubtTargets returns an error if a generator would read the labels of a target that has a mistake.
func (c *Config) doubtTargets() (err error) {
	argocd.Each(c.Spec.Generators, func(g argocd.Generator) {
		for _, target := range c.Targets {
			if g.Clusters != nil {
				err = cmp.Or(err, target.Problems.Err())
			}
		}
	})
	return err
}

func (c *Config) stepLabels() (keys []string) {
	for _, step := range c.Spec.Strategy.Steps() {
		for _, e := range step.MatchExpressions {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

func (c *Config) pluginsEvery() time.Duration { return c.requeue("plugin", 30*time.Minute) }

// Poll is when the generators' inputs are looked at. By default that is with the
// children, so that they all share one listing of refs.
func (c *Config) Poll() schedule.Schedule {
	poll := c.Settings.Schedules.Git
	if every := c.requeue("git", 0); !c.Schedules.Git.IsZero() {
		poll = c.Schedules.Git
	} else if every > 0 {
		poll = schedule.Every(every)
	}
	if every := c.pluginsEvery(); every > 0 && every < poll.Interval(time.Now()) {
		return schedule.Every(every)
	}
	return poll
}

// Tools is what a generation works with.
type Tools struct {
	Sources  *source.Sources
	Renderer *render.Renderer
	Target   *cluster.Target
}

// Generation is a set's children at one moment.
type Generation struct {
	Children []generate.Child
	// places holds the commit of each revision that was read.
	places map[render.Place]string
	// passing is set if it failed for a reason outside those.
	passing bool
}

// Generate runs a set's generators and templates.
func (t Tools) Generate(ctx context.Context, config *Config, asked time.Time) (g Generation, err error) {
	if err := cmp.Or(config.Problems.Err(), config.doubtTargets()); err != nil {
		return g, err
	}
	// A generator's repository stands where a remote base would.
	stand := &api.App{Project: api.DefaultProject, Sources: []api.SourceRef{{}}}
	if config.Parent == "" || config.Lineage.Local {
		stand.Sources[0].RepoURL.Scheme = "file"
	}
	reach := world.Reach{Sources: t.Sources, App: stand, Settings: config.Settings, Asked: asked, Generating: true}
	err = reach.With(ctx, nil, func(w *world.World) (err error) {
		g.Children, err = t.Renderer.Generate(ctx, plugins{w, func(configMap string, request []byte) ([]byte, error) {
			reply, err := t.askPlugin(ctx, config, configMap, request)
			if w.Unreachable = w.Unreachable || err != nil; err != nil {
				err = fmt.Errorf("the plugin %s: %w", configMap, err)
			}
			return reply, err
		}}, generate.Job{Set: config.Name(), Recipe: config.Spec.Recipe, Clusters: config.Targets.Clusters(), StepLabels: config.stepLabels()})
		g.places, g.passing = w.Places, w.Unreachable || ctx.Err() != nil
		return err
	})
	return g, err
}

// moved reports whether a revision that the generators read now means another commit, or cannot be told.
func (t Tools) moved(ctx context.Context, g Generation, asked time.Time) bool {
	for place, commit := range g.places {
		u, _ := api.ParseRepoURL(place.URL) // It has been read.
		if now, err := (world.Reach{Sources: t.Sources, Asked: asked, Generating: true}).ResolveBase(ctx, u, place.Ref); err != nil || now != commit {
			return true
		}
	}
	return false
}

func (g Generation) revisions() map[string]string {
	revisions := map[string]string{}
	for place, commit := range g.places {
		u, _ := api.ParseRepoURL(place.URL)
		revisions[api.SourceRef{RepoURL: u, TargetRevision: place.Ref}.Follows()] = commit
	}
	return revisions
}

type plugins struct {
	*world.World
	ask func(configMap string, request []byte) ([]byte, error)
}

func (p plugins) Plugin(configMap string, request []byte) ([]byte, error) {
	return p.ask(configMap, request)
}

func (t Tools) askPlugin(ctx context.Context, config *Config, name string, request []byte) ([]byte, error) {
	settings, trusted := config.ConfigMaps[name]
	namespace := cmp.Or(config.Metadata.Namespace, "argocd")
	// A ConfigMap in the cluster may have come from git, so it gets no Secret of the node's.
	values := func(kind, name string) (map[string]string, error) {
		if trusted {
			return config.Secrets[name], nil
		}
		conn, err := t.Target.Connect(ctx, schedule.Since{Asked: time.Now()})
		if err != nil {
			return nil, err
		}
		return conn.Values(ctx, model.ResourceKey{Kind: kind, Namespace: namespace, Name: name})
	}
	if !trusted {
		var err error
		if settings, err = values("ConfigMap", name); settings["baseUrl"] == "" {
			return nil, cmp.Or(err, fmt.Errorf("no ConfigMap of that name has a baseUrl; add one to conf.d, or to the namespace %s", namespace))
		}
	}
	token := settings["token"]
	if reference, ok := strings.CutPrefix(token, "$"); ok {
		secret, key, named := strings.Cut(reference, ":")
		if !named {
			secret, key = "argocd-secret", reference
		}
		keys, err := values("Secret", secret)
		if token = strings.TrimSpace(keys[key]); token == "" {
			return nil, cmp.Or(err, fmt.Errorf("the Secret %s has no key %s; add it beside the ConfigMap", secret, key))
		}
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	seconds, _ := strconv.Atoi(settings["requestTimeout"])
	ctx, cancel := context.WithTimeout(ctx, time.Duration(cmp.Or(max(seconds, 0), 30))*time.Second)
	defer cancel()
	caller := cluster.Caller{Target: t.Target, Namespace: namespace, Allowed: config.Settings.Allows, Trusted: trusted, Guarded: token != ""}
	reply, err := caller.Call(ctx, http.MethodPost, strings.TrimSuffix(settings["baseUrl"], "/")+"/api/v1/getparams.execute", header, request)
	if err == nil && reply.Status/100 != 2 {
		err = fmt.Errorf("it answered %d %s; check its token and its log", reply.Status, http.StatusText(reply.Status))
	}
	return reply.Body, err
}

package appset

import (
	"cmp"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Config is a set's definition, with what the node's configuration has for it. It is never changed, only replaced.
type Config struct {
	*argocd.ApplicationSet
	Settings api.Settings
	Projects api.Projects
	Targets  api.Targets
	// ConfigMaps and Secrets are conf.d's, for plugin generators.
	ConfigMaps, Secrets argocd.Values

	// The rest is for a set that an application renders, as in api.AppConfig.
	Digest  string
	Removal *api.Removal
}

// NewConfig gives a set what it needs of conf.d.
func NewConfig(set *argocd.ApplicationSet, settings api.Settings, objects *config.Objects) *Config {
	return &Config{
		ApplicationSet: set, Settings: settings, Projects: objects.Projects, Targets: objects.Targets,
		ConfigMaps: objects.ConfigMaps, Secrets: objects.Secrets,
	}
}

func (c *Config) rolling() bool { return len(c.Spec.Strategy.Steps()) > 0 }

// Poll is when the generators' inputs are looked at. By default that is with the
// children, so that they all share one listing of refs.
func (c *Config) Poll() schedule.Schedule {
	poll := c.Settings.Schedules.Git
	if !c.Schedules.Git.IsZero() {
		poll = c.Schedules.Git
	} else if every := c.requeueAfter("git", 0); every > 0 {
		poll = schedule.Every(every)
	}
	if every := c.pluginInterval(); every > 0 && every < poll.Interval(time.Now()) {
		return schedule.Every(every)
	}
	return poll
}

// pluginInterval is how often the plugin generators are asked, or zero if there are none.
func (c *Config) pluginInterval() time.Duration { return c.requeueAfter("plugin", 30*time.Minute) }

// requeueAfter is the shortest requeueAfterSeconds among the generators of a kind, or zero.
func (c *Config) requeueAfter(kind string, fallback time.Duration) (shortest time.Duration) {
	argocd.Each(c.Spec.Generators, func(g argocd.Generator) {
		itsKind, shared := g.Kind()
		after := fallback
		if shared.RequeueAfterSeconds != nil {
			after = time.Duration(*shared.RequeueAfterSeconds) * time.Second
		}
		if itsKind == kind && after > 0 {
			shortest = min(cmp.Or(shortest, after), after)
		}
	})
	return shortest
}

// targetsErr returns an error if a generator would read the labels of a target that has a mistake.
func (c *Config) targetsErr() (err error) {
	argocd.Each(c.Spec.Generators, func(g argocd.Generator) {
		if g.Clusters == nil {
			return
		}
		for _, target := range c.Targets {
			err = cmp.Or(err, target.Problems.Err())
		}
	})
	return err
}

// stepLabels lists the labels by which the steps of a rollout pick their children.
func (c *Config) stepLabels() (keys []string) {
	for _, step := range c.Spec.Strategy.Steps() {
		for _, e := range step.MatchExpressions {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

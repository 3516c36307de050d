package manager

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/store/model"
)

// reloadRetries paces the attempts after a reload that has failed, as on a full disk.
var reloadRetries = backoff.Policy{First: time.Second, Longest: 10 * time.Second}

// storedConfig is what the state folder has been told of the configuration. Each part is nil until it has been.
type storedConfig struct {
	files      config.Files
	apps, sets []string
	canaries   []model.CanaryKey
}

// changes is what a reload has started or given a new configuration.
type changes struct {
	apps []*reconciler.Reconciler
	// moved lists those of the applications that have another target.
	moved []*reconciler.Reconciler
	sets  []*appset.Set
}

// Reload reads the configuration again, and acts on what has changed in it. A
// mistake there is logged, and leaves the last good definition in force.
func (m *Manager) Reload(ctx context.Context) error {
	m.reloading.Lock()
	defer m.reloading.Unlock()

	// What has been started must run even if the rest of the reload fails.
	var changed changes
	err := m.reload(ctx, &changed)
	m.poll(changed)
	m.oneShot.Load().runChanged(changed)
	schedule.Signal(m.statusChanged)

	if m.retry != nil {
		m.retry.Stop()
	}
	if err == nil {
		m.failedReloads = 0
		return nil
	}
	m.failedReloads++
	m.retry = time.AfterFunc(backoff.Jitter(reloadRetries.After(m.failedReloads)), m.reloadSoon)
	return err
}

// childrenChanged is told of each change of a stored child, and never blocks.
func (m *Manager) childrenChanged() {
	m.reloadSoon()
	for _, set := range m.current.Load().sets {
		set.ChildrenChanged()
	}
}

// reloadSoon never blocks.
func (m *Manager) reloadSoon() { m.reloads.Add(schedule.Wake()) }

func (m *Manager) serveReloads() {
	trouble := logonce.New(m.log, slog.LevelError, "reload failed")
	m.reloads.Start(m.lifetime, func(ctx context.Context, _ schedule.Request) error { return m.Reload(ctx) }, trouble)
}

func (m *Manager) reload(ctx context.Context, changed *changes) error {
	before := m.current.Load()
	settings, objects := m.readConfig()
	if !sameAccess(before, settings, objects) {
		m.pipeline.Sources.Configure(objects.Credentials, settings)
		changed.apps, changed.sets = before.allApps(), before.allSets()
	}

	targetChanges, err := m.targets.Configure(objects.Targets, cmp.Or(m.options.Kubeconfig, settings.Kubeconfig))
	m.pollWithNewCredentials(targetChanges.NewCredentials, changed)
	if err != nil {
		return err
	}
	err = m.upsyncs.Configure(ctx, objects, m.targets, settings.Watch)
	m.update(func(r *running) { r.feeds = m.upsyncs.Feeds() })
	if err != nil {
		return err
	}

	defined, err := m.define(ctx, objects, settings)
	if err != nil {
		return err
	}
	if err := m.updateApps(ctx, defined.apps, changed); err != nil {
		return err
	}
	if err := m.updateSets(ctx, defined.sets, changed); err != nil {
		return err
	}
	if err := m.updateCanaries(ctx, defined.canaries); err != nil {
		return err
	}
	if err := m.removeTargets(targetChanges.Undefined); err != nil {
		return err
	}
	return m.saveGoodFiles(objects, before.objects != nil)
}

// readConfig puts what the configuration folder now says into force.
func (m *Manager) readConfig() (api.Settings, *config.Objects) {
	before, dir := m.current.Load(), m.options.ConfigDir
	settings, problems := config.LoadSettings(dir)
	if _, err := os.Stat(dir); err != nil || problems.Err() != nil {
		settings = before.settings
	}
	dropped, droppedErr := m.adoptDropped(settings)
	objects := before.objects
	if objects == nil {
		m.stored.files = m.readGoodFiles()
		objects = &config.Objects{Good: m.stored.files, DroppedFile: m.dir.DroppedApps()}
	}
	objects = objects.ForSite(settings.Site).Reload(dir)
	settings = config.Complete(settings, objects)

	problems = slices.Concat(problems, objects.Problems)
	m.logProblems(problems, before.problems, objects.Apps)
	m.update(func(r *running) {
		if !reflect.DeepEqual(settings, r.settings) {
			r.settingsReplaced = make(chan struct{})
		}
		r.settings, r.objects, r.problems = settings, objects, problems
	})
	if m.current.Load().settingsReplaced != before.settingsReplaced {
		close(before.settingsReplaced)
	}
	m.reportLeftOut(dropped, droppedErr)
	m.reportUnserved(settings)
	return settings, objects
}

// sameAccess reports whether the sources are reached and trusted as they were before.
func sameAccess(before *running, settings api.Settings, objects *config.Objects) bool {
	return before.objects != nil &&
		reflect.DeepEqual(objects.Credentials, before.objects.Credentials) &&
		reflect.DeepEqual(settings.Trust, before.settings.Trust) &&
		slices.Equal(settings.IgnoreIndexDigests, before.settings.IgnoreIndexDigests) &&
		slices.Equal(settings.Mirrors, before.settings.Mirrors) &&
		settings.Offline == before.settings.Offline
}

func (m *Manager) pollWithNewCredentials(all []*targets.Target, changed *changes) {
	for _, t := range all {
		t.Request(schedule.Now(model.Recent))
		onTarget := m.current.Load().appsWhere(func(app *reconciler.Reconciler) bool {
			return app.Target() == t.Cluster
		})
		changed.apps = append(changed.apps, onTarget...)
	}
}

// logProblems logs each problem once, but for those that an application's status will show.
func (m *Manager) logProblems(problems, logged api.Problems, apps []*api.App) {
	for _, problem := range problems {
		shown := slices.ContainsFunc(apps, func(app *api.App) bool { return slices.Contains(app.Problems, problem) })
		switch {
		case shown || slices.Contains(logged, problem):
		case problem.Severity == api.Error:
			m.log.Error("configuration", "problem", problem.String())
		default:
			m.log.Warn("configuration", "problem", problem.String())
		}
	}
}

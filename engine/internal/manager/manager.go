// Package manager holds a state folder, and starts and stops all that the configuration
// defines: reconcilers, sets, canaries, heartbeats and upsync feeds. It also carries out operators' commands.
//
// The daemon and a one-shot command use it alike. Open starts everything passive. The
// daemon then calls Run, and a command raises only what it needs; see oneshot.go.
package manager

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/reconciler"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/engine/internal/targets"
	"github.com/reckon-cd/reckon/engine/internal/upsync"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// stopGrace is how long a running sync may go on once it is told to stop.
const stopGrace = 5 * time.Second

// Options says where a node keeps its things.
type Options struct {
	// ConfigDir and StateDir are absolute.
	ConfigDir, StateDir string
	// Kubeconfig overrides the setting.
	Kubeconfig string
	Version    string
	Log        *slog.Logger
	// Models is nil except in the simulation.
	Models *Models
}

// Models take the place of all that is outside the process.
type Models struct {
	Git      inputs.Git
	Cluster  http.RoundTripper
	Renderer *render.Renderer
}

// Manager is an open state folder with all that runs on it. It is safe for concurrent use.
type Manager struct {
	options  Options
	dir      statedir.Dir
	log      *slog.Logger
	lock     io.Closer
	openedAt time.Time

	store      *store.Store
	pipeline   *desired.Pipeline
	claims     *claims.Registry
	children   children.Tree
	targets    *targets.Registry
	images     images.Store
	metrics    *monitor.Metrics
	conditions nodeConditions
	activity   schedule.Activity
	lanes      schedule.Lanes[reconciler.Lane]

	// lifetime ends with Close, and with it the goroutines in background.
	lifetime    context.Context //nolint:containedctx // It is the manager's lifetime, not a call's.
	endLifetime context.CancelFunc
	background  sync.WaitGroup
	// reloads takes the requests that a change of the children or the targets makes.
	reloads *schedule.Queue
	// statusChanged is signalled when a status may have changed,
	// and backupDue while the backup lacks what an operator has done.
	statusChanged, backupDue chan struct{}
	backupTrouble            *logonce.Logger

	// diskLock is held by an import or by the collector, so that neither takes away what the other builds on.
	// It is taken before reloading.
	diskLock schedule.Lock
	// collectDue is signalled when something on disk may no longer be needed.
	collectDue     chan struct{}
	collectTrouble *logonce.Logger

	// current is what runs now. ticker is nil before Run, and oneShot unless a command is being seen through.
	current atomic.Pointer[running]
	ticker  atomic.Pointer[schedule.Ticker]
	oneShot atomic.Pointer[oneShot]

	// reloading is held while anything is started or stopped, and guards the rest.
	reloading schedule.Lock
	upsyncs   *upsync.Registry
	stored    storedConfig
	// departures holds when each application left conf.d, until the collector no longer waits for its return.
	departures map[string]time.Time
	// failedReloads counts those that have failed in a row, and retry makes the next. It may be nil.
	failedReloads int
	retry         *time.Timer
}

// Open takes the state folder and loads the configuration. The error wraps
// statedir.ErrBusy if another process has the folder.
func Open(ctx context.Context, options Options) (*Manager, error) {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	m := &Manager{
		options: options, dir: statedir.Dir(options.StateDir), log: options.Log, openedAt: time.Now(),
		claims: claims.NewRegistry(), metrics: monitor.NewMetrics(), reloading: schedule.NewLock(),
		statusChanged: make(chan struct{}, 1), backupDue: make(chan struct{}, 1),
		backupTrouble: logonce.New(options.Log, slog.LevelWarn, "automatic backup"),
		diskLock:      schedule.NewLock(), collectDue: make(chan struct{}, 1), departures: map[string]time.Time{},
		collectTrouble: logonce.New(options.Log, slog.LevelWarn, "the collector"),
	}
	m.images = images.Store(m.dir.Images())
	m.reloads = schedule.NewQueue(&m.activity)
	m.current.Store(&running{settings: settings, settingsReplaced: make(chan struct{})})

	var err error
	if m.lock, err = m.dir.Lock(); err != nil {
		return nil, err
	}
	if err := m.openState(ctx); err != nil {
		return nil, errors.Join(err, m.lock.Close())
	}
	m.lifetime, m.endLifetime = context.WithCancel(context.WithoutCancel(ctx))
	if err := m.Reload(ctx); err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	m.serveReloads()
	return m, nil
}

func (m *Manager) openState(ctx context.Context) error {
	key, err := secrets.LoadKey(m.dir.Key())
	if err != nil {
		return err
	}
	definitions, err := children.Open(m.dir.Private("children"), key, m.childrenChanged)
	if err != nil {
		return err
	}
	if m.store, err = openDatabase(ctx, m.dir, m.log); err != nil {
		return err
	}
	m.dir.Sweep()
	m.reportDamage(definitions.Damaged())

	targetOptions := targets.Options{
		Store: m.store, Log: m.log, KubeconfigRequest: m.dir.KubeconfigRequest(), Changed: m.reloadSoon,
	}
	if m.options.Models != nil {
		targetOptions.Transport = m.options.Models.Cluster
	}
	if m.targets, err = targets.Open(ctx, targetOptions); err != nil {
		return errors.Join(err, m.store.Close())
	}

	m.children = children.Tree{Store: definitions, Board: children.NewBoard(), Inventories: m.store}
	m.pipeline = m.newPipeline(key)
	m.upsyncs = upsync.NewRegistry(m.store, key, m.log)
	return nil
}

func (m *Manager) reportDamage(all []children.Damage) {
	const message = "its stored definition was damaged, and the next sync of its parent makes it again"
	for _, damage := range all {
		m.log.Warn(message, "child", damage.File, "cause", damage.Err)
		event := model.Notice{Type: model.CacheDamaged, Subject: damage.File, Message: message}
		if err := m.store.AddNotice(event); err != nil {
			m.log.Error("the damage is not in the history", "child", damage.File, "error", err)
		}
	}
}

func (m *Manager) newPipeline(key *secrets.Key) *desired.Pipeline {
	sources := source.New(m.dir.Private(""), source.DefaultDeadlines)
	sources.OnChartStored(m.collectSoon)
	p := &desired.Pipeline{
		Git: inputs.Mirrors(sources), Sources: sources, Renderer: render.New(m.options.Version, render.DefaultLimits),
		Plugins: plugin.NewHost(m.dir.Scratch()), Secrets: resolve.New(m.targets.Home()),
		Key: key, Log: m.log, CacheDir: m.dir.ManifestCache(), AddNotice: m.store.AddNotice,
	}
	if models := m.options.Models; models != nil {
		p.Git, p.Renderer = models.Git, models.Renderer
	}
	return p
}

// Close stops all that runs, and releases the state folder.
func (m *Manager) Close(ctx context.Context) error {
	m.endLifetime()
	m.reloads.Stop()
	m.background.Wait()
	m.reloading.Lock()
	defer m.reloading.Unlock()

	now := m.current.Load()
	for _, c := range now.canaries {
		c.Stop()
	}
	for _, set := range now.sets {
		set.Stop()
	}
	m.upsyncs.Stop()
	for _, t := range m.targets.All() {
		t.Stop()
	}
	err := stopReconcilers(ctx, now.allApps(), stopGrace)

	m.pipeline.Secrets.Close()
	m.targets.Close()
	m.pipeline.Renderer.Close()
	m.pipeline.Sources.Close()
	if len(m.backupDue) > 0 {
		m.backUp(context.WithoutCancel(ctx), true)
	}
	return errors.Join(err, m.store.Close(), m.lock.Close())
}

// Store is the node's database.
func (m *Manager) Store() *store.Store { return m.store }

// Metrics holds the node's counters.
func (m *Manager) Metrics() *monitor.Metrics { return m.metrics }

// Pipeline is what loads the applications.
func (m *Manager) Pipeline() *desired.Pipeline { return m.pipeline }

// StatusChanged is signalled when the status of an application may have changed.
func (m *Manager) StatusChanged() <-chan struct{} { return m.statusChanged }

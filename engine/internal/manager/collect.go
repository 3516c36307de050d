package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/podlogs"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// The collector holds rule 15: it finds out what the node needs, and has each store on disk remove the rest.
// Where it cannot find out, it removes nothing.

const (
	// collectInterval is the longest time between two collections in a daemon.
	collectInterval = time.Hour
	// collectRetry is the time until the next one after one that has failed or held back.
	collectRetry = 5 * time.Minute
	// collectDelay lets the loads that follow a start or a change say what they need.
	collectDelay = 5 * time.Second
	// returnGrace is how long nothing is collected after an application has left conf.d without 'reckon app remove'.
	// Its file may only have been moved away, and on a node that is cut off nothing could be fetched again.
	returnGrace = time.Hour
)

// collectSoon never blocks.
func (m *Manager) collectSoon() { schedule.Signal(m.collectDue) }

// KeepCollecting collects after the start, after each change that may have left something over, and every so often.
func (m *Manager) KeepCollecting(ctx context.Context) {
	for backoff.Sleep(ctx, collectDelay) == nil {
		pause := collectInterval
		if m.collect(ctx) != nil {
			pause = collectRetry
		}
		select {
		case <-ctx.Done():
		case <-m.collectDue:
		case <-time.After(pause):
		}
	}
}

// errHeldBack starts the reason for which the collector could not tell what is needed.
var errHeldBack = errors.New("the collector has held back")

// collect logs its error. A caller may ignore it, since it spoils nothing else.
func (m *Manager) collect(ctx context.Context) error {
	if err := m.diskLock.LockContext(ctx); err != nil {
		return err
	}
	defer m.diskLock.Unlock()
	err := m.collectLocked(ctx)
	m.reportCollection(ctx, err)
	return err
}

func (m *Manager) reportCollection(ctx context.Context, err error) {
	if errors.Is(err, errHeldBack) {
		m.log.Debug(err.Error())
		return
	}
	m.collectTrouble.Report(ctx, err)
}

func (m *Manager) logs() podlogs.Folder {
	return podlogs.Folder{Dir: m.dir.Logs(), Key: m.pipeline.Key}
}

// collectLogs runs with the history's retention.
func (m *Manager) collectLogs(ctx context.Context) error {
	if !m.current.Load().settings.History.Logs {
		return m.logs().RemoveAll()
	}
	return m.logs().Sweep(func(id string) (bool, error) { return m.store.HasCause(ctx, id) })
}

// collectLocked needs diskLock to be held.
func (m *Manager) collectLocked(ctx context.Context) error {
	progress.Report(ctx, "removing what is no longer needed")
	now, leftRunning, err := m.collectRenders(ctx)
	if err != nil {
		return err
	}
	needs, err := m.needsOf(ctx, now)
	if err != nil {
		return err
	}
	return errors.Join(
		m.pipeline.Sources.CollectImports(needs),
		m.pipeline.Sources.CollectFetched(needs),
		m.collectImages(ctx, now, leftRunning),
	)
}

// checkAllAreKnown says why the configuration may be hiding an application. reloading must be held.
func (m *Manager) checkAllAreKnown(now *running) error {
	for name, at := range m.departures {
		if now.apps[name] == nil && time.Since(at) < returnGrace {
			return fmt.Errorf("%w, since %s has only just left conf.d, and may come back", errHeldBack, name)
		}
	}
	clear(m.departures)
	// A command that was given the wrong --config finds no folder there.
	if _, err := os.Stat(m.options.ConfigDir); err != nil || m.failedReloads > 0 || now.problems.Err() != nil {
		return fmt.Errorf("%w, since the configuration cannot be read in full; see 'reckon validate'", errHeldBack)
	}
	return nil
}

// endReturnGrace ends the wait for the return of the applications that pass a test.
func (m *Manager) endReturnGrace(isGone func(name string) bool) {
	m.reloading.Lock()
	defer m.reloading.Unlock()
	maps.DeleteFunc(m.departures, func(name string, _ time.Time) bool { return isGone(name) })
}

// collectRenders removes those of the applications that are no longer managed. It returns what runs, and the images
// of the unmanaged applications whose objects are still in the cluster.
func (m *Manager) collectRenders(ctx context.Context) (now *running, leftRunning []string, err error) {
	// No application may start between being found absent and losing its renders.
	m.reloading.Lock()
	defer m.reloading.Unlock()
	now = m.current.Load()
	if err := m.checkAllAreKnown(now); err != nil {
		return nil, nil, err
	}

	cached, err := m.pipeline.Cached()
	for _, name := range cached {
		if now.apps[name] == nil {
			named, problem := m.forgetRenders(ctx, name)
			leftRunning, err = append(leftRunning, named...), errors.Join(err, problem)
		}
	}
	return now, leftRunning, err
}

// forgetRenders keeps an unmanaged application's applied render while its objects are in the cluster and that render
// is of use: for the hooks of a later 'app remove --cascade', or to tell which held images its pods need.
func (m *Manager) forgetRenders(ctx context.Context, name string) (named []string, err error) {
	remembered, err := m.store.LoadApp(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, m.pipeline.Forget(name)
	}
	if err != nil {
		return nil, err
	}
	state := remembered.State
	if !state.Collected {
		// Should the application come back, it must not take the missing renders for damage.
		state.Collected = true
		if err := m.store.SaveApp(name, model.AppChange{State: state}); err != nil {
			return nil, err
		}
	}
	inventory, err := m.store.Inventory(ctx, name, cmp.Or(state.Target, api.DefaultTarget))
	if err != nil {
		return nil, err
	}
	if len(inventory) == 0 || state.AppliedRevision.ID == "" {
		return nil, m.pipeline.Forget(name)
	}

	applied, err := m.pipeline.NewLoader(name, nil).Open(state.AppliedRevision.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, m.pipeline.Forget(name)
	}
	if err != nil {
		return nil, err
	}
	certain, mentioned, err := applied.Reader().Images()
	if err != nil {
		return nil, err
	}
	named = slices.Concat(certain, mentioned)
	holdsImages, err := m.images.HoldsAny(named)
	if err != nil {
		return nil, err
	}
	if holdsImages || applied.HasHookIn(syncer.RemovalStages) {
		return named, m.pipeline.Forget(name, applied.ID)
	}
	return nil, m.pipeline.Forget(name)
}

func (m *Manager) needsOf(ctx context.Context, now *running) (source.Needs, error) {
	const unknown = "%w until the daemon has loaded %s, and so knows what that reads"
	needs := source.Needs{Since: time.Now(), Applications: now.appNames()}
	for _, app := range now.apps {
		reads, hasRendered, known := app.Reads()
		if !known {
			return needs, fmt.Errorf(unknown, errHeldBack, app.Name())
		}
		if !hasRendered {
			needs.Unrendered = append(needs.Unrendered, app.Name())
		}
		needs.Reads = append(needs.Reads, reads...)
		needs.Sources = append(needs.Sources, app.Config().App.Sources...)
		needs.Positions = append(needs.Positions, app.Positions()...)
		needs.Positions = append(needs.Positions, app.AppliedPositions()...)
	}
	for name, set := range now.sets {
		reads, known := set.Reads()
		if !known {
			return needs, fmt.Errorf(unknown, errHeldBack, name)
		}
		needs.Reads = append(needs.Reads, reads...)
	}

	recorded, err := m.store.Names(ctx)
	needs.Removed = slices.DeleteFunc(recorded, func(name string) bool { return now.apps[name] != nil })
	return needs, err
}

func (m *Manager) collectImages(ctx context.Context, now *running, leftRunning []string) error {
	receipts, err := m.pipeline.Sources.Receipts()
	if err != nil || len(receipts) == 0 {
		return err
	}
	needs := images.Needs{
		OfBundles: map[string]int64{},
		InUse:     func() ([]string, error) { return m.imagesInUse(ctx, now, leftRunning) },
	}
	for _, r := range receipts {
		maps.Copy(needs.OfBundles, r.ImageContent)
		needs.Revisions = append(needs.Revisions, r.Manifest.Revisions()...)
	}
	for _, app := range now.apps {
		needs.Revisions = append(needs.Revisions, app.KeptRevisions()...)
	}
	return m.images.Collect(needs)
}

func (m *Manager) imagesInUse(ctx context.Context, now *running, leftRunning []string) ([]string, error) {
	inUse, err := m.imagesOfPods(ctx)
	if err != nil {
		return nil, fmt.Errorf("no image is removed until it is known which ones run: %w", err)
	}
	for _, app := range now.apps {
		kept, err := app.KeptImages()
		if err != nil {
			return nil, fmt.Errorf("no image is removed until it is known which ones %s needs: %w", app.Name(), err)
		}
		inUse = append(inUse, kept...)
	}
	return slices.Concat(inUse, leftRunning, now.settings.Images.Extra), nil
}

func (m *Manager) imagesOfPods(ctx context.Context) ([]string, error) {
	// A command must not wait long for a cluster that it does not otherwise need.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	since := schedule.After(time.Now())
	conn, err := m.targets.Home().Connect(ctx, since)
	if err != nil {
		return nil, err
	}
	found, err := conn.Images(ctx, since)
	return found.Wanted, err
}

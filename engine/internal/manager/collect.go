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
	"github.com/reckon-cd/reckon/engine/internal/podlogs"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store"
)

// The collector holds rule 15: it finds out what the node needs, and has each store on disk remove the rest.
// Where it cannot find out, it removes nothing.

const (
	// collectInterval is the longest time between two collections in a daemon.
	collectInterval = time.Hour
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
		m.collect(ctx)
		select {
		case <-ctx.Done():
		case <-m.collectDue:
		case <-time.After(collectInterval):
		}
	}
}

// collectForOperator is for a command that asks for room, or says that an application is gone for good.
func (m *Manager) collectForOperator(ctx context.Context) {
	m.departedAt.Store(nil)
	m.collect(ctx)
}

// collect logs its failure, since that spoils nothing for the caller.
func (m *Manager) collect(ctx context.Context) {
	if m.diskTurn.LockContext(ctx) != nil {
		return
	}
	defer m.diskTurn.Unlock()
	m.collectLocked(ctx)
}

// collectLocked needs diskTurn to be held.
func (m *Manager) collectLocked(ctx context.Context) {
	progress.Report(ctx, "removing what is no longer needed")
	m.collectTrouble.Report(ctx, m.collectForApplications(ctx))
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

func (m *Manager) collectForApplications(ctx context.Context) error {
	// No application may start between being found absent and losing its renders.
	m.reloading.Lock()
	now := m.current.Load()
	if !m.knowsAllApplications(now) {
		m.reloading.Unlock()
		return nil
	}
	leftRunning, rendersErr := m.collectRenders(ctx, now)
	m.reloading.Unlock()

	needs, err := m.needsOf(ctx, now)
	if err != nil {
		return errors.Join(rendersErr, err)
	}
	errs := []error{rendersErr, m.pipeline.Sources.CollectImports(needs)}
	if reads, known := readsOf(now); known {
		needs.Reads = reads
		errs = append(errs, m.pipeline.Sources.CollectFetched(needs))
	}
	if rendersErr == nil {
		errs = append(errs, m.collectImages(ctx, now, leftRunning))
	}
	return errors.Join(errs...)
}

// knowsAllApplications is false while the configuration may be hiding one. reloading must be held.
func (m *Manager) knowsAllApplications(now *running) bool {
	if departed := m.departedAt.Load(); departed != nil && time.Since(*departed) < returnGrace {
		return false
	}
	// A command that was given the wrong --config finds no folder there.
	_, err := os.Stat(m.options.ConfigDir)
	return err == nil && m.failedReloads == 0 && now.problems.Err() == nil
}

// collectRenders removes those of the applications that are no longer managed. It returns the images of the ones
// whose objects are still in the cluster.
func (m *Manager) collectRenders(ctx context.Context, now *running) (leftRunning []string, err error) {
	cached, err := m.pipeline.Cached()
	for _, name := range cached {
		if now.apps[name] == nil {
			images, problem := m.forgetRenders(ctx, name)
			leftRunning, err = append(leftRunning, images...), errors.Join(err, problem)
		}
	}
	return leftRunning, err
}

// forgetRenders keeps an unmanaged application's applied render while its objects are in the cluster and that render
// is of use: for the hooks of a later 'app remove --cascade', or to tell which held images its pods need.
func (m *Manager) forgetRenders(ctx context.Context, name string) (images []string, err error) {
	remembered, err := m.store.LoadApp(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, m.pipeline.Forget(name)
	}
	if err != nil {
		return nil, err
	}
	state := remembered.State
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
	images = slices.Concat(certain, mentioned)
	holdsImages, err := m.images.HoldsAny(images)
	if err != nil {
		return nil, err
	}
	if holdsImages || applied.HasHookIn(syncer.RemovalStages) {
		return images, m.pipeline.Forget(name, applied.ID)
	}
	return nil, m.pipeline.Forget(name)
}

func (m *Manager) needsOf(ctx context.Context, now *running) (needs source.Needs, err error) {
	known, err := m.store.Names(ctx)
	needs.Removed = slices.DeleteFunc(known, func(name string) bool { return now.apps[name] != nil })
	needs.Applications = now.appNames()
	for _, app := range now.apps {
		needs.Sources = append(needs.Sources, app.Config().App.Sources...)
		needs.Positions = slices.Concat(needs.Positions, app.Positions(), app.AppliedPositions())
	}
	return needs, err
}

// readsOf lists the git mirrors and charts that are read. known is false if an application or a set cannot say yet.
func readsOf(now *running) (all []string, known bool) {
	for _, app := range now.apps {
		reads, known := app.Reads()
		if !known {
			return nil, false
		}
		all = append(all, reads...)
	}
	for _, set := range now.sets {
		reads, known := set.Reads()
		if !known {
			return nil, false
		}
		all = append(all, reads...)
	}
	return all, true
}

func (m *Manager) collectImages(ctx context.Context, now *running, leftRunning []string) error {
	receipts, err := m.pipeline.Sources.Receipts()
	if err != nil || len(receipts) == 0 {
		return err
	}
	ofBundles := map[string]int64{}
	for _, r := range receipts {
		maps.Copy(ofBundles, r.Manifest.ImageContent())
	}

	return m.images.Collect(ofBundles, func() ([]string, error) {
		inUse, err := m.imagesOfPods(ctx)
		if err != nil {
			return nil, fmt.Errorf("no image is removed until it is known which ones run: %w", err)
		}
		for _, app := range now.apps {
			images, err := app.KeptImages()
			if err != nil {
				return nil, fmt.Errorf("no image is removed until it is known which ones %s needs: %w", app.Name(), err)
			}
			inUse = append(inUse, images...)
		}
		return slices.Concat(inUse, leftRunning, now.settings.Images.Extra), nil
	})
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

package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store/model"
)

// Reload reads the configuration again, and acts on what has changed in it. A
// mistake there is logged, and leaves the last good definition in force.
func (n *Node) Reload(ctx context.Context) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	err := n.reload(ctx)
	if err != nil {
		schedule.Signal(n.unfinished)
	}
	return err
}

func (n *Node) reload(ctx context.Context) error {
	before, first := n.objects, n.objects == nil
	if first {
		before = &config.Objects{Good: n.recallGood()}
	}
	settings, problems := config.LoadSettings(n.options.ConfigDir)
	if _, err := os.Stat(n.options.ConfigDir); problems.Err() != nil || err != nil {
		settings = n.settings
	}
	objects := before.Reload(n.options.ConfigDir)
	settings = config.Complete(settings, objects)
	n.report(slices.Concat(problems, objects.Problems), objects)

	sameFiles := maps.EqualFunc(objects.Good, before.Good, bytes.Equal) && !n.unsaved
	sameAccess := !first && reflect.DeepEqual(objects.Credentials, before.Credentials) && settings.Offline == n.settings.Offline &&
		reflect.DeepEqual(settings.Trust, n.settings.Trust)
	if !sameAccess {
		n.shared.Sources.Configure(objects.Credentials, settings)
	}
	rekeyed, undefined, err := n.enrolTargets(ctx, objects, settings)
	if err != nil {
		return err
	}
	all, err := n.definitions(ctx, objects, settings)
	if err != nil {
		return err
	}
	changed, moved, err := n.enrol(ctx, all.apps)
	if err != nil {
		return err
	}
	changedSets, err := n.enrolSets(ctx, all.sets)
	if err == nil {
		err = n.enrolCanaries(ctx, all.canaries)
	}
	if err == nil {
		err = n.dropTargets(undefined)
	}
	if err != nil {
		return err
	}
	if !sameAccess {
		changed, changedSets = n.shared.Roster.All(), slices.Collect(maps.Values(n.sets))
	}
	for _, m := range rekeyed {
		m.Queue().Add(schedule.Now(model.Recent))
		changed = append(changed, slices.DeleteFunc(n.shared.Roster.All(), func(a *app.App) bool { return a.Target != m.Target })...)
	}
	if !reflect.DeepEqual(settings, n.settings) {
		close(n.resettled)
		n.resettled = make(chan struct{})
	}
	schedule.Signal(n.shared.Changed)
	n.settings, n.objects = settings, objects
	n.follow(changed, changedSets)
	if n.errand != nil {
		n.errand.setOff(slices.DeleteFunc(changedSets, func(set *appset.Set) bool { return set.Config().Parent == "" }))
		n.runOnce(slices.DeleteFunc(changed, func(a *app.App) bool { return a.Config().Parent == "" && !slices.Contains(moved, a.Name()) }))
	}
	if sameFiles {
		return nil
	}
	if !first {
		n.shared.Log.Info("configuration reloaded", "applications", len(objects.Apps))
	}
	err = n.saveGood(objects.Good)
	n.unsaved = err != nil
	return err
}

// enrol makes the roster match the configuration, and returns who is new or changed, and who of those has moved.
func (n *Node) enrol(ctx context.Context, configs []*app.Config) (changed []*app.App, moved []string, err error) {
	roster, names := n.shared.Roster, []string{}
	var left []*app.App
	for _, config := range configs {
		names = append(names, config.Name)
		if a := roster.Get(config.Name); a != nil && !a.Suits(config) {
			left, moved = append(left, a), append(moved, a.Name())
		}
	}
	gone := slices.DeleteFunc(roster.All(), func(a *app.App) bool { return slices.Contains(names, a.Name()) })
	// A sync on a target that has been left is not worth waiting for.
	err = errors.Join(n.retire(ctx, left, 0), n.retire(ctx, gone, stopGrace))
	for _, a := range gone {
		roster.Remove(a)
		n.shared.Log.Info("no longer managed", "app", a.Name())
	}
	if n.names == nil || !slices.Equal(names, n.names) {
		err = errors.Join(err, n.shared.Store.SetManaged(names))
	}
	if err != nil {
		return nil, nil, err
	}
	n.names = names
	for _, config := range configs {
		if old := roster.Get(config.Name); old == nil || !old.Suits(config) {
			a, err := app.New(ctx, n.shared, config)
			if err != nil {
				return nil, nil, err
			}
			roster.Add(a)
			changed = append(changed, a)
		}
	}
	// Only now, so that one which is told to leave sees who may want its objects.
	for _, config := range configs {
		if a := roster.Get(config.Name); !reflect.DeepEqual(a.Config(), config) {
			a.Configure(config)
			changed = append(changed, a)
		}
	}
	return changed, moved, nil
}

// report logs each problem once, but for those that an application's state will show.
func (n *Node) report(problems api.Problems, objects *config.Objects) {
	for _, problem := range problems {
		shown := slices.ContainsFunc(objects.Apps, func(a *api.App) bool { return slices.Contains(a.Problems, problem) })
		switch {
		case shown || slices.Contains(n.problems, problem):
		case problem.Severity == api.Error:
			n.shared.Log.Error("configuration", "problem", problem.String())
		default:
			n.shared.Log.Warn("configuration", "problem", problem.String())
		}
	}
	n.problems = problems
}

// goodFile holds each configuration file as it last parsed, so that one broken
// before a reboot has still not been removed after it.
func (n *Node) goodFile() string { return statedir.Dir(n.options.StateDir).Private("config") }

func (n *Node) saveGood(files config.Files) error {
	data, err := json.Marshal(files)
	if err != nil {
		return err
	}
	return durable.WriteFile(n.goodFile(), n.shared.Key.Seal(data), 0o600)
}

func (n *Node) recallGood() (files config.Files) {
	data, err := os.ReadFile(n.goodFile())
	if err == nil {
		data, err = n.shared.Key.Open(data)
	}
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		n.shared.Log.Warn("the copy of the last good configuration is unreadable", "error", err)
	}
	return files
}

// followChanges reloads after each change of the children or the targets, and again
// after a reload that has failed, as on a full disk, until ctx ends.
func (n *Node) followChanges(ctx context.Context) {
	var again <-chan time.Time
	for complaint := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-n.unfinished:
			again = time.After(schedule.Jitter(2 * time.Second))
			continue
		case <-again:
		case <-n.shared.Children.Changed():
		case <-n.shared.Fleet.Changed():
		}
		err := n.Reload(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != complaint {
			n.shared.Log.Error("reload failed", "error", err)
		}
		complaint = fmt.Sprint(err)
	}
}

package simulation

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/manager"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// events holds all that a seed can draw. One that is listed twice comes twice as often.
var events = []func(*site){
	(*site).addObject, (*site).changeObject, (*site).dropObject,
	(*site).moveObject, (*site).moveObject, (*site).moveObject, (*site).moveTwice,
	(*site).moveToNewChild, (*site).moveToNewChild, (*site).removeChild,
	(*site).breakFolder, (*site).mendFolders, (*site).disturbGit, (*site).mendGit,
	(*site).rebootCluster, (*site).editByHand, (*site).runCommand, (*site).restart,
}

func (s *site) newName(prefix string) string {
	s.names++
	return prefix + strconv.Itoa(s.names)
}

func (s *site) someApp() string { return pick(s, s.layout.appNames()...) }

// someObject adds one first if there is none.
func (s *site) someObject() string {
	if len(s.layout.objects) == 0 {
		s.addObject()
	}
	return pick(s, s.layout.objectNames()...)
}

func (s *site) addObject() {
	name, app := s.newName("object"), s.someApp()
	s.note("a commit adds %s to %s", name, app)
	s.layout.objects[name] = placed{App: app, Value: "1"}
	s.push(mainURL)
}

func (s *site) changeObject() {
	name, value := s.someObject(), s.newName("")
	s.note("a commit sets %s to %s", name, value)
	s.layout.objects[name] = placed{App: s.layout.objects[name].App, Value: value}
	s.push(mainURL)
}

func (s *site) dropObject() {
	name := s.someObject()
	s.note("a commit drops %s", name)
	delete(s.layout.objects, name)
	s.push(mainURL)
}

func (s *site) moveObject() {
	app := s.someApp()
	s.move(s.someObject(), app)
	s.push(repositoryOf(app))
}

// moveTwice moves an object on, or back, when only the application that had it is sure to know of the first move.
func (s *site) moveTwice() {
	name, first := s.someObject(), s.someApp()
	origin := s.layout.objects[name].App
	s.move(name, first)
	s.push(repositoryOf(first))
	s.startCommand("refresh", origin)
	s.pause(pick(s, 0, 2*time.Millisecond, time.Second))

	second := pick(s, origin, s.someApp())
	s.move(name, second)
	s.push(repositoryOf(second))
	s.startCommand("refresh", pick(s, first, s.someApp()))
}

func (s *site) move(name, to string) {
	o := s.layout.objects[name]
	s.note("a commit moves %s from %s to %s", name, o.App, to)
	s.layout.objects[name] = placed{App: to, Value: o.Value}

	// Rule 12 asks another repository's applications only once, so it covers one such move at a time.
	crosses := repositoryOf(o.App) != repositoryOf(to)
	atRest := s.cluster.configMaps()[name].App == o.App
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.crossing[name] || crosses && (!atRest || s.gitDisturbed || len(s.layout.broken) > 0) {
		s.unprovable[name] = true
	}
	s.crossing[name] = s.crossing[name] || crosses
}

// doubtCrossings notes that an application may not be able to say what it wants.
func (s *site) doubtCrossings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, crossing := range s.crossing {
		s.unprovable[name] = s.unprovable[name] || crossing
	}
}

func (s *site) moveToNewChild() {
	name, app := s.someObject(), s.newName(pick(s, "child-", "shop-"))
	s.layout.apps[app] = pick(s, 0, 1)
	s.move(name, app)
	s.push(mainURL)
}

// removeChild takes a child out of git, in one commit with the moves and drops of its objects.
func (s *site) removeChild() {
	permanent := func(app string) bool { return !isChild(app) || app == "shop-0" }
	children := slices.DeleteFunc(s.layout.appNames(), permanent)
	if len(children) == 0 {
		return
	}
	child := pick(s, children...)
	s.note("a commit removes %s", child)
	delete(s.layout.apps, child)
	delete(s.layout.broken, child)

	heir := s.someApp()
	for _, name := range s.layout.objectNames() {
		switch {
		case s.layout.objects[name].App != child:
		case pick(s, true, true, false):
			s.move(name, heir)
		default:
			delete(s.layout.objects, name)
		}
	}
	s.push(repositoryOf(heir))
}

func (s *site) breakFolder() {
	app := pick(s, append(s.layout.appNames(), "root")...)
	s.note("a commit breaks %s", app)
	s.doubtCrossings()
	s.layout.broken[app] = true
	s.push(mainURL)
}

func (s *site) mendFolders() {
	s.note("a commit mends %v", slices.Sorted(maps.Keys(s.layout.broken)))
	clear(s.layout.broken)
	s.push(mainURL)
}

func (s *site) disturbGit() {
	url, isDown, delay := pick(s, mainURL, otherURL), pick(s, true, false), pick(s, 0, 3*time.Second, 50*time.Second)
	s.note("%s is down: %t, and takes %s", url, isDown, delay)
	s.doubtCrossings()
	s.gitDisturbed = true
	s.git[url].setFault(isDown, delay)
}

func (s *site) mendGit() {
	s.note("the repositories answer")
	for _, r := range s.git {
		r.setFault(false, 0)
	}
	// An answer that is on its way may yet come too late.
	s.pause(time.Minute)
	s.gitDisturbed = false
}

// rebootCluster may start reckon too just as the API server's port opens, as a reboot of the node does.
func (s *site) rebootCluster() {
	s.note("the cluster goes down")
	s.cluster.setAvailability(down)
	withNode := pick(s, true, false)
	if withNode {
		s.close()
	}
	s.pause(pick(s, time.Second, 90*time.Second))

	s.note("the cluster boots, with reckon: %t", withNode)
	s.cluster.setAvailability(booting)
	if withNode {
		s.start()
	}
	s.pause(pick(s, 200*time.Millisecond, 30*time.Second))
	s.note("the cluster is up")
	s.cluster.setAvailability(up)
}

func (s *site) editByHand() {
	name := s.someObject()
	s.note("someone edits or deletes %s", name)
	pick(s,
		func() { s.cluster.editByHand(name) },
		func() { s.cluster.deleteByHand(configMap(name)) },
		s.deletePassword,
	)()
}

// The password is in the cluster and in the cache. A seed takes away only one of the two, since nothing else has it.
func (s *site) deletePassword() {
	if !s.chartCacheDamaged {
		s.passwordDeleted = true
		s.cluster.deleteByHand(objectID{resource: "secrets", name: "password"})
	}
}

// commands holds what an operator may do to an application.
var commands = map[string]func(ctx context.Context, m *manager.Manager, app string) error{
	"refresh": func(ctx context.Context, m *manager.Manager, app string) error {
		return errorOf(m.Refresh(ctx, control.Refresh{App: app, Level: model.Latest, Hard: true}))
	},
	"sync": func(ctx context.Context, m *manager.Manager, app string) error {
		return errorOf(m.Sync(ctx, control.Sync{App: app, Timeout: time.Minute}))
	},
	"sync --prune": func(ctx context.Context, m *manager.Manager, app string) error {
		return errorOf(m.Sync(ctx, control.Sync{App: app, Prune: true, Timeout: time.Minute}))
	},
	"suspend": func(ctx context.Context, m *manager.Manager, app string) error {
		return errorOf(m.Suspend(ctx, control.Suspend{App: app, For: 2 * time.Minute}))
	},
}

func (s *site) runCommand() {
	app := pick(s, append(s.layout.appNames(), "root", "chart")...)
	s.startCommand(pick(s, slices.Sorted(maps.Keys(commands))...), app)
}

// startCommand gives one as an operator would, who then waits while other things happen.
func (s *site) startCommand(name, app string) {
	ctx, m := s.commandContext, s.manager
	s.note("reckon %s %s", name, app)
	s.commands.Go(func() { s.noteResult(fmt.Sprint("reckon ", name, " ", app), commands[name](ctx, m, app)) })
}

func errorOf[T any](_ T, err error) error { return err }

// restart may make a one-shot run before the daemon comes back.
func (s *site) restart() {
	s.note("reckon stops")
	s.close()
	s.pause(pick(s, time.Second, time.Minute))
	if pick(s, true, false, false) {
		s.damageCache(pick(s, "chart", "chart", "east", "root"))
	}
	if pick(s, true, false) {
		s.note("reckon daemon --once")
		s.open()
		s.noteResult("reckon daemon --once", errorOf(s.manager.Once(s.t.Context(), 2*time.Minute)))
		s.close()
	}
	s.note("reckon starts")
	s.start()
}

// damageCache cuts one file of an application's manifest cache short, as a power cut may.
func (s *site) damageCache(app string) {
	if app == "chart" && s.passwordDeleted {
		return
	}
	s.chartCacheDamaged = s.chartCacheDamaged || app == "chart"
	dir := filepath.Join(statedir.Dir(s.options.StateDir).ManifestCache(), app)
	name := pick(s, check.Must(os.ReadDir(dir))(s.t)...).Name()
	s.note("the cached file %s of %s is cut short", name, app)
	check.OK(s.t, os.Truncate(filepath.Join(dir, name), 5))
}

// noteResult lets a command fail, as any may amid the faults.
func (s *site) noteResult(command string, err error) { s.note("%s ends: %v", command, err) }

// pause lets time pass. The odd nanoseconds keep an event from falling on the very instant of a poll.
func (s *site) pause(d time.Duration) { time.Sleep(d + time.Duration(1+s.random.IntN(999))) }

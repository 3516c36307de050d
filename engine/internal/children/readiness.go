package children

import (
	"maps"
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// SetReadiness notes how ready an application is under a configuration, and wakes those to whom a change matters.
func (b *Board) SetReadiness(config *api.AppConfig, now api.Readiness) {
	name := config.App.Name
	b.mu.Lock()
	old, known := b.readiness[name]
	changed := !known || old.NotReady != now.NotReady || old.Pending != now.Pending
	moved := changed || !maps.Equal(old.Revisions, now.Revisions)
	redefined := !reflect.DeepEqual(old.Definitions, now.Definitions)
	var waiting []Member
	if b.members[name].Config == config && (moved || redefined) {
		b.readiness[name] = now
		waiting = b.appsWhere(func(app *api.App) bool {
			waitsForChild := changed && app.Name == config.App.Parent && app.ReadyWhen == api.WhenRolledOut
			waitsForParent := redefined && app.Parent == name && app.Flux != nil
			return waitsForChild || waitsForParent || moved && slices.Contains(app.Awaits(), name)
		})
	}
	b.mu.Unlock()
	for _, m := range waiting {
		m.Wake()
	}
}

// appsWhere lists the members that are applications and pass a test. The lock must be held.
func (b *Board) appsWhere(test func(*api.App) bool) (members []Member) {
	for _, m := range b.members {
		if m.Config != nil && test(m.Config.App) {
			members = append(members, m)
		}
	}
	return members
}

// NotifyValuesWritten tells the applications whose renders read one of some objects that a sync has written it.
func (b *Board) NotifyValuesWritten(keys []model.ResourceKey) {
	isWritten := func(ref api.ValuesRef) bool { return slices.Contains(keys, ref.Object) }
	b.mu.Lock()
	readers := b.appsWhere(func(app *api.App) bool { return slices.ContainsFunc(app.Flux.ValuesRefs(), isWritten) })
	b.mu.Unlock()
	for _, m := range readers {
		m.ValuesWritten()
	}
}

// Readiness says how ready an application is. Its configuration is nil if it is not managed.
func (t Tree) Readiness(name string) (api.Readiness, *api.AppConfig) {
	t.Board.mu.Lock()
	config := t.Board.members[name].Config
	readiness, known := t.Board.readiness[name]
	t.Board.mu.Unlock()

	child, isChild := t.Store.Get(name)
	switch {
	case config == nil && !isChild:
		return api.Readiness{NotReady: "does not exist"}, nil
	case !known || isChild && t.Store.Digest(child) != config.Digest:
		unsettled := api.Definitions{Unsettled: true}
		return api.Readiness{NotReady: "has not been compared yet", Pending: true, Definitions: unsettled}, config
	}
	return readiness, config
}

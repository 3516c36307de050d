package live

import (
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// lastSyncedRender reads the render of the last sync that succeeded, when it is first asked for an object.
// It is safe for concurrent use.
//
// A render that cannot be read must not stop syncs, since only a sync replaces it. So it causes a warning.
type lastSyncedRender struct {
	// open is nil if there has been no such sync.
	open func() (*desired.Manifests, error)

	mu        sync.Mutex
	manifests *desired.Manifests
	reader    desired.Reader
	err       error
}

// find returns an object of the render. It returns nil if there is none, or if failure says why it is not known.
func (l *lastSyncedRender) find(key model.ResourceKey) (object *manifest.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.load() {
		return nil
	}
	if i := slices.IndexFunc(l.manifests.Objects, func(o desired.Object) bool { return o.Is(key) }); i >= 0 {
		object, l.err = l.reader.Read(l.manifests.Objects[i])
	}
	return object
}

// load opens the render if that has not been tried, and reports whether it can be read. The caller holds mu.
func (l *lastSyncedRender) load() bool {
	if l.open != nil && l.manifests == nil && l.err == nil {
		l.manifests, l.err = l.open()
		if l.err == nil {
			l.reader = l.manifests.Reader()
		}
	}
	return l.manifests != nil && l.err == nil
}

// failure returns the error that reading the render has met. With check, it opens a render that nobody has asked for.
func (l *lastSyncedRender) failure(check bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if check {
		l.load()
	}
	return l.err
}

// lastSyncedWarnings says if the render is lost. The warning lasts while it is, as do the verdicts made without it.
func (obs *Observation) lastSyncedWarnings() []model.Condition {
	err := obs.client.lastSynced.failure(obs.Known.lastSyncedLost)
	obs.Known.lastSyncedLost = err != nil
	if err == nil {
		return nil
	}
	const message = "the render of the last sync cannot be read, so a field that git has dropped since " +
		"stays if someone has edited it: "
	return []model.Condition{{Type: model.RenderWarning, Message: model.Clip(message + err.Error())}}
}

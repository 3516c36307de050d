package app

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/health"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// staleness says how far the stored copy of a sighting lags.
type staleness int

const (
	saved staleness = iota
	// moved: only the resource version differs, which is not worth a write until shutdown.
	moved
	altered
	forgotten
)

// sighting is what was last seen of one live object.
type sighting struct {
	model.Observed
	// readAt is when the read or write that showed it began; zero if recalled.
	readAt time.Time
	stale  staleness
}

type sightings map[model.ResourceKey]*sighting

func recall(observed map[model.ResourceKey]*model.Observed) sightings {
	all := make(sightings, len(observed))
	for key, o := range observed {
		all[key] = &sighting{Observed: *o}
	}
	return all
}

// last returns an object's sighting, or nil.
func (all sightings) last(key model.ResourceKey) *sighting {
	if s := all[key]; s != nil && s.stale != forgotten {
		return s
	}
	return nil
}

func (all sightings) note(key model.ResourceKey, now *sighting) {
	old := all.last(key)
	if now == nil || now == old {
		return
	}
	now.stale = altered
	if old != nil {
		but := old.Observed
		if but.ResourceVersion = now.ResourceVersion; reflect.DeepEqual(but, now.Observed) {
			now.stale = max(old.stale, moved)
		}
	}
	all[key] = now
}

func (all sightings) forgetAllBut(keep func(model.ResourceKey) bool) {
	for key, s := range all {
		if !keep(key) {
			s.stale = forgotten
		}
	}
}

// doubtAll has each object read and judged again.
func (all sightings) doubtAll() {
	for key, s := range all {
		if s.stale != forgotten && s.Exists() {
			again := &sighting{Observed: s.Observed, stale: altered}
			again.ResourceVersion, again.Verdicts = "", nil
			all[key] = again
		}
	}
}

// unsaved returns the sightings that lag at least so far, in the store's form.
func (all sightings) unsaved(atLeast staleness) (changes map[model.ResourceKey]*model.Observed) {
	for key, s := range all {
		if s.stale < atLeast {
			continue
		}
		if changes == nil {
			changes = map[model.ResourceKey]*model.Observed{}
		}
		if changes[key] = &s.Observed; s.stale == forgotten {
			changes[key] = nil
		}
	}
	return changes
}

func (all sightings) markSaved(changes map[model.ResourceKey]*model.Observed) {
	for key, observed := range changes {
		if observed == nil {
			delete(all, key)
		} else {
			all[key].stale, all[key].Replaced = saved, false
		}
	}
}

// sight sums up a live object, which is nil if absent. The earlier verdicts
// hold for as long as only its status and bookkeeping change.
func (conn site) sight(live *manifest.Object, readAt time.Time, earlier *sighting) *sighting {
	if live == nil {
		return &sighting{Observed: model.Observed{Health: model.Missing}, readAt: readAt}
	}
	a := conn.app
	content, _ := json.Marshal(compare.Content(live, nil)) // It came from JSON.
	result, failure := health.Of(live), error(nil)
	kind := live.GroupVersionKind()
	if key := (model.ResourceKey{Group: kind.Group, Kind: kind.Kind, Namespace: live.GetNamespace()}); !key.IsChild() && !conn.runsCanary(key) {
		if script := conn.config.Custom.HealthOf(kind.Group, kind.Kind); script != nil {
			result, failure = health.Scripted(live, script.Lua, script.OpenLibs)
		}
	}
	if result.Message != "" {
		result.Message = secrets.Redact(result.Message, secrets.Values(live))
	}
	s := &sighting{readAt: readAt, Observed: model.Observed{
		LiveVersion: cluster.VersionOf(live), Content: a.Key.Hash(content),
		Health: result.Health, Message: Clip(result.Message),
		IgnoreHealth: manifest.IgnoresHealth(live),
		MarkedFor:    conn.MarkedFor(live), PruneOption: pruneOption(live),
		Deleting: live.GetDeletionTimestamp() != nil, HasOwner: len(live.GetOwnerReferences()) > 0,
		ScriptFailed: failure != nil, PruneLast: manifest.OptionsOf(live, api.SyncOptions{}).PruneLast,
		Extraneous: manifest.IsExtraneous(live),
		Untracked:  manifest.Annotation(live, manifest.UntrackedAnnotation) != "",
	}}
	s.Wave, _ = manifest.WaveOf(live)
	if earlier != nil && earlier.UID == s.UID && s.MarkedFor == "" {
		s.Concealed = earlier.Concealed
	}
	if earlier != nil && earlier.UID == s.UID && earlier.Content == s.Content {
		s.Verdicts, s.DriftState = earlier.Verdicts, earlier.DriftState
	}
	return s
}

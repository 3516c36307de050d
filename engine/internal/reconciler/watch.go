package reconciler

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/store/model"
)

// watchState is what the application has asked of the cluster's watches, and what they have said.
type watchState struct {
	interests []cluster.Interest
	// reported holds the versions that no observation has looked into yet.
	reported map[model.ResourceKey]model.LiveVersion
}

func (w *watchState) takeReported() map[model.ResourceKey]model.LiveVersion {
	taken := w.reported
	w.reported = nil
	return taken
}

// restoreReported gives back what a discarded observation had taken. Newer reports win.
func (w *watchState) restoreReported(taken map[model.ResourceKey]model.LiveVersion) {
	if len(taken) > 0 {
		maps.Copy(taken, w.reported)
		w.reported = taken
	}
}

// watchObjects keeps the watches on the objects that a comparison has looked at.
func (r *Reconciler) watchObjects(s *decisionInput) {
	watching := r.loop.mode == Continuous && r.config.Settings.Watch
	if watching && s.target == nil {
		// The watches will say when the cluster is back.
		return
	}

	var interests []cluster.Interest
	// The first sync is about to give most of the objects a label, and so another watch.
	awaitsFirstSync := r.automates() && r.memory.state.AppliedRevision.ID == ""
	if watching && !awaitsFirstSync {
		interests = r.interestsIn(s.target.live)
	}
	if slices.Equal(interests, r.compares.watch.interests) {
		return
	}
	r.compares.watch.interests = interests
	r.target.Watch(r.name, interests, func(key model.ResourceKey, version model.LiveVersion) {
		r.inbox.post(objectChanged{key: key, version: version})
	})
}

// interestsIn lists those of a comparison's objects that a list or a watch of the cluster can show.
func (r *Reconciler) interestsIn(c *live.Comparison) []cluster.Interest {
	items := c.Items()
	interests := make([]cluster.Interest, 0, len(items))
	for _, it := range items {
		if it.Served() && !live.IsInternal(it.Ref()) {
			interests = append(interests, r.memory.known.Interest(it))
		}
	}
	if watched := r.compares.watch.interests; slices.Equal(interests, watched) {
		// One copy serves both the watches and the baseline.
		return watched
	}
	return interests
}

// objectChanged is a report from a watch.
type objectChanged struct {
	key     model.ResourceKey
	version model.LiveVersion
}

func (m objectChanged) deliver(r *Reconciler) {
	watch := &r.compares.watch
	if watch.reported == nil {
		watch.reported = map[model.ResourceKey]model.LiveVersion{}
	}
	watch.reported[m.key] = m.version
	woken{}.deliver(r)
}

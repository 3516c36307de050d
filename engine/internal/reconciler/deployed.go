package reconciler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/store/model"
)

// The history keeps the manifests that syncs have deployed, for 'reckon render --at'. A sync that applies a whole
// revision hands over all of it as it ends. One that waits, fails or is partial hands over what it has written.

const manifestsNotKept = "the history lacks the manifests of a sync"

// noteDeployed has a whole render recorded as deployed.
func (m *memory) noteDeployed(c *live.Comparison) error {
	deployment := model.Deployment{Objects: map[model.ResourceKey][]byte{}, Whole: true}
	m.state.ManifestsRecorded = false
	for _, it := range slices.Concat(c.Wanted, c.Hooks) {
		manifest, err := c.MaskedManifest(it)
		if err != nil {
			return err
		}
		// Several hooks may have the same generateName.
		key := it.Key
		key.Name = cmp.Or(it.Key.Name, it.GenerateName)
		for n := 2; it.Key.Name == "" && deployment.Objects[key] != nil; n++ {
			key.Name = fmt.Sprint(it.GenerateName, n)
		}
		deployment.Objects[key] = manifest
	}
	m.deployed = append(m.deployed, deployment)
	m.state.ManifestsRecorded = true
	return nil
}

// noteWritten has the objects that a sync has written since the last call recorded as deployed.
func (m *memory) noteWritten(s *runningSync) error {
	if len(s.written) == 0 {
		return nil
	}
	c, deployment := s.input.live, model.Deployment{Objects: map[model.ResourceKey][]byte{}}
	for _, it := range c.Items() {
		if !s.written[it.Key] {
			continue
		}
		deployment.Objects[it.Key] = nil
		if it.IsExtra() {
			continue
		}
		manifest, err := c.MaskedManifest(it)
		if err != nil {
			return err
		}
		deployment.Objects[it.Key] = manifest
	}
	m.deployed = append(m.deployed, deployment)
	clear(s.written)
	return nil
}

// catchUpOnManifests records the manifests of the applied revision if no sync has recorded them.
// That is so after an upgrade from a release that kept none.
func (r *Reconciler) catchUpOnManifests(s *decisionInput) {
	state := r.memory.state
	if state.ManifestsRecorded || !state.Complete || s.applied == nil || r.config.Removal != nil {
		return
	}
	// After a failure, the next comparison tries again.
	r.history.manifestTrouble.Report(r.loop.jobContext, r.memory.noteDeployed(s.applied.live))
}

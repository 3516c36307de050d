package live

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/store/model"
)

// Checked is the last look at the object of a health check. Err is why it could not be read.
type Checked struct {
	Key  model.ResourceKey
	Live *Entry
	Err  error
}

// Check looks at objects that need not be the application's own. last is the result of the check before.
func (obs *Observation) Check(ctx context.Context, c *Comparison, refs []api.ObjectRef, last []Checked) []Checked {
	checked := make([]Checked, len(refs))
	for i, ref := range refs {
		it := obs.locateOne(ctx, &desired.Manifests{}, desired.Object{Key: ref.Key, Version: ref.Version})
		if own := slices.IndexFunc(c.Wanted, func(w *Item) bool { return w.Key == it.Key }); own >= 0 {
			it = c.Wanted[own]
		} else if it.Err == nil {
			var earlier *Entry
			if i < len(last) && last[i].Key == it.Key {
				earlier = last[i].Live
			}
			it.Live, it.Err = obs.lookAt(ctx, it, earlier)
		}
		checked[i] = Checked{Key: it.Key, Live: it.Live, Err: it.Err}
	}
	return checked
}

// lookAt reads an object, unless it was Healthy and a shared list shows no change. earlier may be nil.
func (obs *Observation) lookAt(ctx context.Context, it *Item, earlier *Entry) (*Entry, error) {
	if !it.Served() {
		return obs.client.Summarize(nil, time.Time{}, nil), nil
	}
	if earlier != nil && earlier.Health == model.Healthy {
		// If the list fails, the read below says why.
		listed, _, err := obs.client.Listed(ctx, cluster.Interest{Ref: it.Ref()}, obs.request.Since)
		if err == nil && listed == earlier.LiveVersion {
			return earlier, nil
		}
	}
	readAt := time.Now()
	current, err := obs.client.Get(ctx, it.Ref())
	if err != nil {
		return nil, err
	}
	return obs.client.Summarize(current, readAt, nil), nil
}

package live

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Drift is an out-of-band change that an observation has found.
type Drift struct {
	Key model.ResourceKey
	model.Deviation
	// Repeated is set if it only gives new values to one that was found before.
	Repeated bool
}

// note puts an item's entry in the cache, and lists what has drifted since the one before.
func (obs *Observation) note(it *Item) {
	earlier := obs.Known.Cache.Get(it.Key)
	if it.Live == earlier {
		return
	}
	if !it.Exists() && !it.IsExtra() {
		it.Live.DriftState = afterVanishing(earlier)
	}

	var before []model.Deviation
	if earlier != nil {
		before = earlier.Open
	}
	for _, d := range it.Live.Open {
		known := slices.ContainsFunc(before, func(old model.Deviation) bool {
			return old.Type == d.Type && reflect.DeepEqual(old.Fields, d.Fields)
		})
		if !known {
			repeated := slices.ContainsFunc(before, func(old model.Deviation) bool { return sameDrift(old, d) })
			obs.Drifts = append(obs.Drifts, Drift{Key: it.Key, Deviation: d, Repeated: repeated})
		}
	}
	obs.Known.Cache.Put(it.Key, it.Live)
}

// sameDrift reports whether two deviations are by one manager to the same fields.
func sameDrift(a, b model.Deviation) bool {
	return a.Type == b.Type && a.Manager == b.Manager && SamePaths(a.Fields, b.Fields)
}

// SamePaths reports whether two differences are in the same fields, whatever their values.
func SamePaths(a, b []model.FieldDiff) bool {
	return slices.EqualFunc(a, b, func(x, y model.FieldDiff) bool { return x.Path == y.Path })
}

func onlyValuesDiffer(before, after []model.Deviation) bool {
	return slices.EqualFunc(before, after, sameDrift) && !reflect.DeepEqual(before, after)
}

// afterVanishing returns the drift state of a wanted object that is absent.
func afterVanishing(earlier *Entry) model.DriftState {
	switch {
	case earlier == nil:
		return model.DriftState{}
	case !earlier.Exists():
		return earlier.DriftState
	case earlier.Ended == model.Dropped && len(earlier.Open) == 0:
		// It went while git did not have it.
		return model.DriftState{}
	}
	return model.DriftState{Open: []model.Deviation{{Type: model.DriftDeleted}}, Ended: model.Overtaken}
}

// followDrift brings an object's drift state up to date after a dry run. earlier may be nil.
func (obs *Observation) followDrift(
	ctx context.Context, it *Item, want, current *manifest.Object, earlier *Entry,
) error {
	if IsInternal(it.Ref()) {
		// Only its parent writes it.
		return nil
	}
	if earlier == nil {
		earlier = &Entry{}
	}
	seen := obs.describe(ctx, it, want, current, earlier)

	rejected := it.Verdict().Rejection != ""
	before, judged := earlier.Verdicts.For(it.Hash)
	switch {
	case !seen.Changed || seen.First && !earlier.Exists():
	case rejected || before.Rejection != "":
		seen.Before, seen.After = before.Fields, seen.Owners.Latest(seen.Now)
	case judged || !earlier.Exists():
		seen.Before, seen.After = before.Fields, seen.Now
	default:
		if err := obs.compareWithFormer(ctx, it, current, earlier, &seen); err != nil {
			return err
		}
	}

	ending := model.Accepted
	if seen.Changed {
		ending = model.Reverted
	}
	it.Live.DriftState = compare.NextDriftState(earlier.DriftState, seen, ending)
	it.Live.Replaced = earlier.Replaced || earlier.Exists() && earlier.UID != it.Live.UID && !earlier.Deleting
	return nil
}

func (obs *Observation) describe(
	ctx context.Context, it *Item, want, current *manifest.Object, earlier *Entry,
) compare.Observation {
	mask := obs.observer.Key.Mask
	seen := compare.Observation{
		Owners:  compare.OwnersOf(current, mask),
		Desired: compare.Content(want, mask),
		Now:     it.Verdict().Fields,
		First:   !earlier.Exists() && len(earlier.Open) == 0,
		Changed: earlier.Content != it.Live.Content,
	}
	seen.Former = seen.Desired
	if it.Verdict().Rejection != "" {
		seen.Now = seen.Owners.Declared(seen.Desired)
	}
	if at := current.GetDeletionTimestamp(); at != nil && !seen.First && earlier.Ended != model.Dropped {
		seen.Deleting = model.TimeOf(at.Time)
	}

	if !seen.First && earlier.UID != it.Live.UID {
		// It was deleted and made again, and the server's defaults are no addition of its maker's.
		pristine := obs.client.Conn.DryRunCreate(ctx, it.Ref(), want)
		if pristine == nil {
			seen.First = true
		} else {
			seen.Pristine = compare.Content(pristine, mask)
		}
	}
	return seen
}

// compareWithFormer is for an object that moved while git did. It asks the
// server about the version of git that the object was last compared with.
func (obs *Observation) compareWithFormer(
	ctx context.Context, it *Item, current *manifest.Object, earlier *Entry, seen *compare.Observation,
) error {
	seen.After = seen.Owners.Latest(seen.Now)
	for _, data := range obs.former() {
		before, judged := earlier.Verdicts.For(obs.observer.Key.Hash(data))
		if !judged || before.Rejection != "" {
			continue
		}
		want, err := desired.Parse(data)
		if err != nil || want.GroupVersionKind() != it.Kind() {
			return err
		}
		after, _, err := obs.judge(ctx, it, want, current)
		if err == nil && after.Rejection == "" {
			seen.Former = compare.Content(want, obs.observer.Key.Mask)
			seen.Before, seen.After = before.Fields, after.Fields
		}
		return err
	}
	return nil
}

// readFormer returns a function that reads the objects of some renders, once.
func readFormer(renders []*desired.Manifests) func() [][]byte {
	return sync.OnceValue(func() (objects [][]byte) {
		for _, m := range renders {
			// Without one that is no longer kept, drift is put down to the object's last writer.
			if all, err := m.Reader().All(); err == nil {
				objects = append(objects, all...)
			}
		}
		return objects
	})
}

// SettleDrift ends the drift that a commit has made moot, where no dry run was needed to see that.
func (obs *Observation) SettleDrift(c *Comparison) {
	isChange := func(d model.Deviation) bool { return d.Type == model.DriftChanged }
	for _, it := range c.Items() {
		if it.Live == nil || obs.request.Writing[it.Key] {
			continue
		}
		settled := it.Live.DriftState
		switch {
		case it.IsExtra() && settled.Ended != model.Dropped:
			settled = model.DriftState{Foreign: settled.Foreign, Ended: model.Dropped}
		case !it.IsExtra() && settled.Ended == model.Dropped:
			settled.Ended = ""
		case it.Exists() && it.Verdict().Matches() && slices.ContainsFunc(settled.Open, isChange):
			settled.Open = slices.DeleteFunc(slices.Clone(settled.Open), isChange)
			settled.Pending, settled.Ended = nil, model.Accepted
		default:
			continue
		}
		entry := *it.Live
		entry.DriftState = settled
		it.Live = &entry
		obs.Known.Cache.Put(it.Key, it.Live)
	}
}

// AfterWrite returns the entry of an object that an apply has returned, which needs no
// dry run to show that it matches. ending is how the drift that the write undid has ended.
func (c Client) AfterWrite(it *Item, want, written *manifest.Object, at time.Time, ending model.Resolution) *Entry {
	entry := c.Summarize(written, at, nil)
	entry.Verdicts = model.Verdicts{{Hash: it.Hash}}
	if earlier := it.Live; earlier != nil && (earlier.Exists() || len(earlier.Open) > 0) {
		content := compare.Content(want, c.Key.Mask)
		owners := compare.OwnersOf(written, c.Key.Mask)
		seen := compare.Observation{Owners: owners, Desired: content, Former: content, Changed: true}
		entry.DriftState = compare.NextDriftState(earlier.DriftState, seen, ending)
	}
	return entry
}

// ChangedBy names the manager that changed the object out of band, if that is known. e may be nil.
func (e *Entry) ChangedBy() string {
	if e == nil {
		return ""
	}
	for _, d := range e.Open {
		if d.Type == model.DriftChanged && d.Manager != "" {
			return d.Manager
		}
	}
	return ""
}

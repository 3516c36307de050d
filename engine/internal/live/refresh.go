package live

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Parallel is how many of one application's objects are worked on at once.
const Parallel = 8

// refresh gives each item its live entry, and notes that in the cache.
func (obs *Observation) refresh(ctx context.Context, reader desired.Reader, items []*Item) {
	var work errgroup.Group
	work.SetLimit(Parallel)
	for _, it := range items {
		if it.Err == nil {
			it.Live, it.Err = obs.fromList(ctx, it)
		}
		if it.Err == nil && (it.Live == nil || obs.needsVerdict(it)) {
			work.Go(func() error {
				it.Err = panics.Call(func() error { return obs.examine(ctx, reader, it) })
				return nil
			})
		}
	}
	_ = work.Wait() // Each error is its item's.

	for _, it := range items {
		if it.Err != nil {
			it.Live = nil
		} else if !obs.request.Writing[it.Key] {
			// The sync itself says how it has left an object.
			obs.note(it)
		}
	}
}

// fromList returns what is known of an object without reading it, or nil if it must be read.
func (obs *Observation) fromList(ctx context.Context, it *Item) (*Entry, error) {
	if !it.Served() {
		return obs.client.Summarize(nil, time.Time{}, nil), nil
	}
	last, interest := obs.Known.Cache.Get(it.Key), obs.Known.Interest(it)
	listed, listedAt, err := obs.client.Listed(ctx, interest, obs.request.Since)
	reported, isReported := obs.request.Reported[it.Key]

	switch {
	case errors.Is(err, cluster.ErrUnlistable):
		return nil, nil
	case err != nil:
		return nil, err
	case last != nil && last.Exists() && last.Format != summaryFormat:
		// Another release has summed it up. The verdicts of its dry runs still hold.
		return nil, nil
	case last != nil && isReported && reported != last.LiveVersion:
		return nil, nil
	case last != nil && last.standsAgainst(listed, listedAt):
		return last, nil
	case listed.UID == "" && !interest.Labelled && !listedAt.Before(obs.request.Trigger.At):
		// A new list with no selector is as good as a look-up by name.
		return obs.client.Summarize(nil, listedAt, nil), nil
	}
	return nil, nil
}

func (obs *Observation) needsVerdict(it *Item) bool {
	if it.IsExtra() || !it.Exists() {
		return false
	}
	trigger := obs.request.Trigger
	verdict, judged := it.Live.Verdicts.For(it.Hash)
	mayHaveLifted := verdict.Transient && !trigger.Woken && !it.ReadSince(trigger.At)
	return !judged || trigger.Hard || mayHaveLifted
}

// examine reads an object and, if need be, has the API server judge it.
func (obs *Observation) examine(ctx context.Context, reader desired.Reader, it *Item) error {
	const attempts = 3
	earlier := obs.Known.Cache.Get(it.Key)
	mustJudge := it.Live != nil

	for attempt := 1; ; attempt++ {
		readAt := time.Now()
		current, err := obs.client.Get(ctx, it.Ref())
		if err != nil {
			return err
		}
		it.Live = obs.client.Summarize(current, readAt, earlier)
		if current == nil || !mustJudge && !obs.needsVerdict(it) {
			return nil
		}

		want, err := reader.Read(it.Object)
		if err != nil {
			return err
		}
		verdict, judged, err := obs.judge(ctx, it, want, current)
		if err != nil {
			return err
		}
		// If the object moved in between, the two states are not comparable.
		if judged == it.Live.LiveVersion || attempt == attempts {
			it.Live.Verdicts = obs.withVerdict(it.Live.Verdicts, it.Hash, verdict)
			return obs.followDrift(ctx, it, want, current, earlier)
		}
	}
}

// judge dry-runs an object, and says which live version the answer is about.
func (obs *Observation) judge(
	ctx context.Context, it *Item, want, current *manifest.Object,
) (verdict model.Verdict, about model.LiveVersion, err error) {
	if err := obs.client.Prepare(ctx, it.Ref(), want, current); err != nil {
		return verdict, about, err
	}
	adopting := obs.Known.Inventory.Entry(it.Key).UID != string(current.GetUID())
	takeover := obs.client.NewTakeover(it.Ref(), want, adopting)
	prediction, err := obs.client.Predict(ctx, it.Ref(), want, current, takeover)
	would := prediction.Object
	var diagnosis Diagnosis
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		// If the server cannot say, the rejection stands as it is.
		diagnosis, _ = obs.client.Diagnose(ctx, it.Ref(), want, current, takeover, rejection)
	}

	// A place that is secret on either side is masked on both.
	secrets.Conceal(current, slices.Concat(secrets.FieldsOf(want), it.Live.Concealed)...)
	secrets.Conceal(want, secrets.FieldsOf(current)...)
	if it.Live.MarkedFor == "" {
		it.Live.Concealed = secrets.FieldsOf(current)
	}
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		verdict = model.Verdict{Rejection: Redact(rejection, want, current), Transient: rejection.Transient}
		if diagnosis.Clearable {
			verdict.Rejection += "; a sync removes the old fields that cause this"
		}
		return verdict, cluster.VersionOf(current), nil
	}
	if err != nil {
		return verdict, about, errors.New("dry-run " + it.Key.String() + ": " + Redact(err, want, current))
	}
	secrets.Conceal(would, secrets.FieldsOf(current)...)

	mask := obs.observer.Key.Mask
	verdict.Fields = compare.Fields(compare.Content(would, mask), compare.Content(current, mask))
	verdict.NeedsTakeover = prediction.NeedsTakeover
	return verdict, cluster.VersionOf(would), nil
}

// withVerdict adds a verdict to those that a render in use can still ask for.
func (obs *Observation) withVerdict(old model.Verdicts, hash string, v model.Verdict) model.Verdicts {
	isUnused := func(v model.HashedVerdict) bool {
		return !slices.ContainsFunc(obs.request.InUse, func(m *desired.Manifests) bool {
			return slices.ContainsFunc(m.Objects, func(o desired.Object) bool { return o.Hash == v.Hash })
		})
	}
	return slices.DeleteFunc(slices.Clone(old), isUnused).With(hash, v)
}

package app

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// parallel is how many of one application's objects are worked on at once.
const parallel = 8

// item is one object in one comparison: desired, or left over in the inventory.
type item struct {
	// entry has no hash for a leftover.
	entry
	// resource is zero if the cluster does not serve the kind.
	resource schema.GroupVersionResource
	// undefined is set if the render does not define that kind either.
	undefined bool
	// live is nil when err says why it is not known.
	live *sighting
	err  error
	// rival is another application that wants the object.
	rival claim
	// tried is set once a sync's step has run, and absorbed once what it saw has been taken in.
	tried, absorbed bool
}

// forbiddenError is why the project does not allow an object.
type forbiddenError string

func (e forbiddenError) Error() string { return string(e) }

func (it *item) forbidden() bool {
	_, is := errors.AsType[forbiddenError](it.err)
	return is
}

func (it *item) ref() cluster.Ref       { return cluster.Ref{Key: it.key, Resource: it.resource} }
func (it *item) served() bool           { return it.resource.Resource != "" }
func (it *item) exists() bool           { return it.live != nil && it.live.Exists() }
func (it *item) verdict() model.Verdict { return it.live.Verdicts[it.hash] }

// observer brings items up to date with the cluster.
type observer struct {
	*App
	conn    site
	req     schedule.Request
	since   schedule.Since
	objects objects
	former  func() [][]byte
	// news holds the versions that watches have reported.
	news map[model.ResourceKey]model.LiveVersion
}

// observe reads an object in full only if a list shows that it has moved, and
// dry-runs it only if its content or its desired state has.
func (o *observer) observe(ctx context.Context, items []*item) {
	var work errgroup.Group
	work.SetLimit(parallel)
	for _, it := range items {
		if it.err != nil {
			continue
		}
		if it.live, it.err = o.recognise(ctx, it); it.err == nil && (it.live == nil || o.needsVerdict(it)) {
			work.Go(func() error {
				defer o.contain(&it.err)
				it.err = o.examine(ctx, it)
				return nil
			})
		}
	}
	_ = work.Wait()
	for _, it := range items {
		if it.err != nil {
			it.live = nil
		} else if !o.writing(it.key) {
			// What a sync does is no drift, and the sync says itself how it left the object.
			o.remember(it)
		}
	}
}

func (o *observer) remember(it *item) {
	earlier := o.sightings.last(it.key)
	if it.live == earlier {
		return
	}
	if !it.exists() && it.hash != "" {
		it.live.DriftState = vanished(earlier)
	}
	o.logDrift(it.key, earlier, it.live)
	o.sightings.note(it.key, it.live)
}

func (a *App) interest(it *item) cluster.Interest {
	_, labelled := a.inventory.owned[it.key]
	if last := a.sightings.last(it.key); last != nil {
		labelled = last.MarkedFor != ""
	}
	return cluster.Interest{Ref: it.ref(), Labelled: labelled}
}

// recognise returns what is known of an object without reading it, or nil if it must be read.
func (o *observer) recognise(ctx context.Context, it *item) (*sighting, error) {
	if !it.served() {
		return o.conn.sight(nil, time.Time{}, nil), nil
	}
	last, interest := o.sightings.last(it.key), o.interest(it)
	version, listedAt, err := o.conn.Listed(ctx, interest, o.since)
	reported, hasNews := o.news[it.key]
	switch {
	case errors.Is(err, cluster.ErrUnlistable):
		return nil, nil
	case err != nil:
		return nil, err
	case last != nil && hasNews && reported != last.LiveVersion:
		return nil, nil
	case last != nil && (version == last.LiveVersion || listedAt.Before(last.readAt)):
		return last, nil
	case version.UID == "" && !interest.Labelled && !listedAt.Before(o.req.At):
		// A new list with no selector is as good as a look-up by name.
		return o.conn.sight(nil, listedAt, nil), nil
	}
	return nil, nil
}

func (o *observer) needsVerdict(it *item) bool {
	if it.hash == "" || !it.exists() {
		return false
	}
	verdict, judged := it.live.Verdicts[it.hash]
	return !judged || o.req.Hard || verdict.Transient && !o.req.Woken && it.live.readAt.Before(o.req.At)
}

// examine reads an object and, if need be, has the API server judge it.
func (o *observer) examine(ctx context.Context, it *item) error {
	const attempts = 3
	retrial := it.live != nil
	for attempt := 1; ; attempt++ {
		readAt := time.Now()
		live, err := o.conn.Get(ctx, it.ref())
		if err != nil {
			return err
		}
		it.live = o.conn.sight(live, readAt, o.sightings.last(it.key))
		if live == nil || !retrial && !o.needsVerdict(it) {
			return nil
		}
		want, err := o.objects(it.entry)
		if err != nil {
			return err
		}
		verdict, judged, err := o.judge(ctx, it, want, live)
		if err != nil {
			return err
		}
		// If the object moved in between, the two states are not comparable.
		if judged == it.live.LiveVersion || attempt == attempts {
			it.live.Verdicts = o.withVerdict(it.live.Verdicts, it.hash, verdict)
			return o.trace(ctx, it, want, live, o.sightings.last(it.key))
		}
	}
}

// judge dry-runs an object, and says which live version the answer is about.
func (o *observer) judge(ctx context.Context, it *item, want, live *manifest.Object) (model.Verdict, model.LiveVersion, error) {
	if err := o.conn.prepare(ctx, it.ref(), want, live); err != nil {
		return model.Verdict{}, model.LiveVersion{}, err
	}
	would, err := o.conn.DryRun(ctx, it.ref(), want, o.name)
	// A place that is secret on either side is masked on both.
	secrets.Conceal(live, slices.Concat(secrets.FieldsOf(want), it.live.Concealed)...)
	if secrets.Conceal(want, secrets.FieldsOf(live)...); err == nil {
		secrets.Conceal(would, secrets.FieldsOf(live)...)
	}
	if it.live.MarkedFor == "" {
		it.live.Concealed = secrets.FieldsOf(live)
	}
	if rejection, ok := errors.AsType[*cluster.Rejection](err); ok {
		return model.Verdict{Rejection: redact(rejection, want, live), Transient: rejection.Transient}, cluster.VersionOf(live), nil
	} else if err != nil {
		return model.Verdict{}, model.LiveVersion{}, errors.New("dry-run " + it.key.String() + ": " + redact(err, want, live))
	}
	fields := compare.Fields(compare.Content(would, o.Key.Mask), compare.Content(live, o.Key.Mask))
	if o.inventory.owned[it.key].UID != string(live.GetUID()) {
		fields = append(fields, compare.OwnersOf(live, o.Key.Mask).Leftovers(compare.Content(want, o.Key.Mask), !o.conn.options(want).KeepClientSideFields)...)
	}
	return model.Verdict{Fields: fields}, cluster.VersionOf(would), nil
}

// withVerdict adds a verdict to those that a render in use can still ask for.
func (a *App) withVerdict(old map[string]model.Verdict, hash string, verdict model.Verdict) map[string]model.Verdict {
	verdicts := map[string]model.Verdict{}
	maps.Copy(verdicts, old)
	maps.DeleteFunc(verdicts, func(hash string, _ model.Verdict) bool {
		for _, d := range a.renders {
			if slices.ContainsFunc(d.entries, func(e entry) bool { return e.hash == hash }) {
				return false
			}
		}
		return true
	})
	verdicts[hash] = verdict
	return verdicts
}

// redact words an error about objects without their secret values.
func redact(err error, objects ...*manifest.Object) string {
	var values []string
	for _, o := range objects {
		values = append(values, secrets.Values(o)...)
	}
	return Clip(secrets.Redact(err.Error(), values))
}

// Clip bounds a message, since the API server may quote a whole object.
func Clip(message string) string {
	const head, tail = 1200, 300
	if len(message) > head+tail {
		message = message[:head] + " [...] " + message[len(message)-tail:]
	}
	return strings.ToValidUTF8(message, "")
}

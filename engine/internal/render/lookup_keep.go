package render

import (
	"context"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// A chart may make some objects only while lookup misses one of its own, the guard:
//
//	{{ if not (lookup "v1" "Secret" .Release.Namespace "key") }} the Secrets key and tls {{ end }}
//
// Once they are deployed, the chart no longer renders them. They would be pruned for being there, and then be made
// again with new values. So a probe hides the guard, and what only that probe renders is put back.

// MadeOnce is what a render has learned of such objects. It is stored with gob, and names objects by jobRun.idOf.
type MadeOnce struct {
	// Objects are those that were put back.
	Objects []string
	// Guards are the chart's own objects that its lookups found.
	Guards []string
}

// Previous is an application's previous render.
type Previous struct {
	// Objects have had their placeholders replaced.
	Objects  [][]byte
	MadeOnce MadeOnce
}

// keepMadeOnce puts back the application's objects that the chart renders only while lookup misses its own objects.
func (j *jobRun) keepMadeOnce(ctx context.Context) error {
	var dropped, stillRendered []*manifest.Object
	for _, live := range j.rec.lookedUp {
		isRendered := j.renders(live)
		switch {
		case j.owns(live) && !isRendered:
			dropped = append(dropped, live)
		case j.owns(live):
			stillRendered = append(stillRendered, live)
		case !isRendered:
			continue
		}
		j.output.MadeOnce.Guards = append(j.output.MadeOnce.Guards, j.idOf(live))
	}

	// The first probe hides as little as it can, so that the objects are as near as possible to what is true now.
	isDropped := func(live *manifest.Object) bool { return j.owns(live) && !j.renders(live) }
	if err := j.keepGuardedBy(ctx, dropped, hiding(isDropped)); err != nil {
		return err
	}
	return j.keepGuardedBy(ctx, stillRendered, hiding(j.owns))
}

func (j *jobRun) owns(live *manifest.Object) bool {
	return manifest.Annotation(live, manifest.AppAnnotation) == j.job.App
}

// keepGuardedBy puts back the objects that the chart renders only in a view which hides some guards. Their generated
// fields come from the cluster, and all else from the chart, so that they follow git and are healed.
func (j *jobRun) keepGuardedBy(ctx context.Context, guards []*manifest.Object, view lookupView) error {
	if len(guards) == 0 {
		return nil
	}
	hidden, err := j.probe(ctx, j.job, view)
	if err != nil {
		return err
	}
	if hidden.failed {
		return j.keepUnrendered(guards)
	}
	missing := j.missingAmong(hidden.objects)
	if len(missing) == 0 {
		return nil
	}

	later, err := j.probe(ctx, j.job.Later(), view)
	if err != nil {
		return err
	}
	if later.failed {
		return j.keepUnrendered(guards)
	}
	again := j.byID(later.objects)
	// An object whose very name is generated cannot be found in the cluster.
	missing = slices.DeleteFunc(missing, func(o *manifest.Object) bool { return again[j.idOf(o)] == nil })
	kept, earlier, err := j.ownAmong(missing)
	if err != nil || len(kept) == 0 {
		return err
	}

	if err := hidden.concealLookedUp(ctx); err != nil {
		return err
	}
	if err := j.keepGeneratedFields(kept, again, earlier); err != nil {
		return err
	}
	for _, o := range kept {
		j.putBack(o, slices.Index(hidden.objects, o), hidden.output.Pending)
	}
	j.dependOn(hidden)
	return nil
}

// missingAmong returns those of some objects that the run lacks. It leaves out hooks, which are never pruned and would
// run again if they were put back.
func (j *jobRun) missingAmong(objects []*manifest.Object) []*manifest.Object {
	rendered := j.byID(j.objects)
	return slices.DeleteFunc(slices.Clone(objects), func(o *manifest.Object) bool {
		return rendered[j.idOf(o)] != nil || manifest.HookOf(o) != nil
	})
}

// ownAmong returns those of some objects that are the application's, and the latest state of each by its id.
// One that has been deleted is still the application's if the previous render has it.
func (j *jobRun) ownAmong(objects []*manifest.Object) ([]*manifest.Object, map[string]*manifest.Object, error) {
	previous, _, err := j.previous()
	if err != nil {
		return nil, nil, err
	}

	var own []*manifest.Object
	states := j.byID(previous)
	for _, o := range objects {
		live, err := j.findLive(o)
		if err != nil {
			return nil, nil, err
		}
		if live != nil {
			states[j.idOf(o)] = live
		}
		isAnothers := live != nil && !j.owns(live)
		if isAnothers || states[j.idOf(o)] == nil {
			continue
		}
		own = append(own, o)
		j.rec.record(j.questionFor(o))
	}
	return own, states, nil
}

// dependOn makes the run depend on what a probe has asked of the cluster, once it has objects from that probe.
func (j *jobRun) dependOn(probe *jobRun) {
	for _, in := range probe.rec.recorded {
		if in.Op.asksCluster() {
			j.rec.record(question{Op: in.Op, Place: in.Place, Path: in.Path})
		}
	}
	j.output.Random = j.output.Random || probe.output.Random
}

// keepUnrendered is for a chart that fails once its guards are hidden, as one does whose first password has been taken
// out of its values. An error is never absence, so whatever may have been made once stays as the cluster has it.
func (j *jobRun) keepUnrendered(guards []*manifest.Object) error {
	previous, known, err := j.previous()
	if err != nil {
		return err
	}
	// A render from before a guard existed could not tell the objects that are made once from the others.
	isNew := func(guard *manifest.Object) bool { return !slices.Contains(known.Guards, j.idOf(guard)) }
	anyMayBe := slices.ContainsFunc(guards, isNew)
	candidates := slices.DeleteFunc(j.missingAmong(previous), func(o *manifest.Object) bool {
		return !anyMayBe && !slices.Contains(known.Objects, j.idOf(o))
	})
	kept, states, err := j.ownAmong(candidates)
	if err != nil {
		return err
	}

	for _, o := range kept {
		j.putBack(withLiveValues(o, states[j.idOf(o)]), slices.Index(previous, o), nil)
		j.warnOfUnrendered(o)
	}
	for _, guard := range guards {
		// A controller may copy the application's mark to what it makes, as a Deployment's does to a ReplicaSet.
		isDerived := len(guard.GetOwnerReferences()) > 0
		if !j.renders(guard) && !isDerived && manifest.HookOf(guard) == nil && guard.GetDeletionTimestamp() == nil {
			j.putBack(asManifest(guard), len(j.objects), nil)
			j.warnOfUnrendered(guard)
		}
	}
	return nil
}

func (j *jobRun) warnOfUnrendered(o *manifest.Object) {
	const format = "%s %s stays as the cluster has it, since the chart may make it only once and now fails as a " +
		"first install; see why with 'helm template'"
	warning := model.Condition{Type: model.RenderWarning, Message: fmt.Sprintf(format, o.GetKind(), o.GetName())}
	if len(j.output.Conditions) < maxWarnings {
		j.output.Conditions = append(j.output.Conditions, warning)
	}
}

// putBack adds an object at the position that it has in another render, which leaves the render's id as it was.
// pending is that of the other render. The object has its placeholders replaced only if it would have there.
func (j *jobRun) putBack(o *manifest.Object, position int, pending []Pending) {
	j.output.MadeOnce.Objects = append(j.output.MadeOnce.Objects, j.idOf(o))

	source := slices.IndexFunc(pending, func(p Pending) bool { return p.First <= position && position < p.End })
	switch {
	case source >= 0:
		own := &j.output.Pending[source]
		position = min(own.First+position-pending[source].First, own.End)
		own.End++
		for i := source + 1; i < len(j.output.Pending); i++ {
			j.output.Pending[i].First++
			j.output.Pending[i].End++
		}
	case len(j.output.Pending) > 0 || position > len(j.objects):
		position = len(j.objects)
	}
	j.objects = slices.Insert(j.objects, position, o)
}

package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// work is what makes the cluster match a state, in order.
type work struct {
	// objects are the canary's own. The entries are those among them by which traffic comes in.
	objects []shape.Object
	entries []model.ResourceKey
	// restored are the target and its configuration as the primary has them, while it takes over again.
	restored []shape.Object
	// replicas is the target's, or negative if they are to stay.
	replicas int64
	// tidy is set when what the canary has made and no longer needs may go.
	tidy bool
}

// made adds the work's objects to a list.
func (w work) made(before []model.MadeObject) []model.MadeObject {
	for _, o := range w.objects {
		if !slices.Contains(before, o.MadeObject) {
			before = append(slices.Clone(before), o.MadeObject)
		}
	}
	return before
}

func (t *tick) plan(ctx context.Context, d machine.Decision) (w work, err error) {
	s, c := d.State, t.config.Canary
	if w.replicas = -1; d.Gone {
		return work{replicas: -1, tidy: true}, nil
	}
	held, err := t.held(ctx, s.Primary)
	if err != nil {
		return w, err
	}
	if held.Scaler == nil {
		held.Scaler = t.version.Scaler
	}
	count := t.count()
	copies, err := t.copies(ctx, held)
	w.objects = slices.Concat(shape.Configs(c, held, copies), shape.Primary(c, held, s.Primary, count, copies, t.primary))
	if err := cmp.Or(err, t.checkNames(ctx, w.objects)); err != nil {
		return w, err
	}
	service := func(nameSuffix, podSuffix string, v shape.Version) {
		live, problem := t.get(ctx, c.Key("", "Service", c.Service.Name+nameSuffix), "v1")
		w.objects, err = append(w.objects, shape.Service(c, v, nameSuffix, podSuffix, live)), cmp.Or(err, problem)
	}
	service("-primary", "-primary", held)
	service("-canary", "", map[bool]shape.Version{true: held, false: t.version}[t.config.Leaving])
	handedBack := t.config.Leaving && !s.Switched
	if s.Switched || handedBack {
		service("", map[bool]string{true: "-primary"}[s.Switched], held)
		w.entries = append(w.entries, c.Key("", "Service", c.Service.Name))
	}
	if key, _ := c.Route(); key.Kind != "" && (c.Provider != flagger.Nginx || t.ingress != nil) && (!t.config.Leaving || t.route != nil) {
		route, problem := shape.Route(c, s.Traffic, handedBack, t.ingress)
		if problem != nil && !t.config.Leaving {
			return w, fault{model.InvalidSpecError, problem}
		} else if problem == nil && (s.Switched || handedBack) {
			w.objects = append(w.objects, route)
		}
		if c.Provider != flagger.Nginx {
			w.entries = append(w.entries, key)
		}
	}
	if !handedBack {
		w.entries = nil
	}
	for _, o := range w.objects {
		if why := t.config.Project.Forbids(o.ResourceKey, false); why != "" && !t.config.Leaving {
			return w, faultf(model.InvalidSpecError, "%s", why)
		}
	}
	t.planTarget(&w, s, held, count)
	w.tidy = t.primaryReady && shape.Held(t.primary) == s.Primary && !t.config.Leaving
	return w, err
}

// copies names the primary's copy of each ConfigMap and Secret. Two primaries cannot share one, since each has its own version.
func (t *tick) copies(ctx context.Context, held shape.Version) (map[string]string, error) {
	names := map[string]string{}
	for id := range held.Configs {
		usual, own := shape.CopyKeys(t.config.Canary, id)
		live, err := t.get(ctx, usual, "v1")
		if err != nil {
			return nil, err
		}
		if names[id] = usual.Name; shape.AnothersCopy(t.config.Canary, live) || slices.Contains(t.state.Made, model.MadeObject{ResourceKey: own, Version: "v1"}) {
			names[id] = own.Name
		}
	}
	return names, nil
}

// checkNames keeps the canary from writing over an object that is in git.
func (t *tick) checkNames(ctx context.Context, objects []shape.Object) error {
	for _, o := range objects {
		if owner, err := t.Store.Owner(ctx, t.config.Target.Name(), o.ResourceKey); err != nil || owner != "" && !t.config.Leaving {
			return cmp.Or(err, faultf(model.InvalidSpecError, "it would write over %s of the application %s; rename that", o.ResourceKey, owner))
		}
	}
	return nil
}

func (t *tick) planTarget(w *work, s model.CanaryState, held shape.Version, count int64) {
	c := t.config.Canary
	if t.config.Leaving && t.versions.id(t.version) != s.Primary {
		target := shape.Object{MadeObject: model.MadeObject{ResourceKey: c.Target(), Version: "v1"}, Spec: map[string]any{"template": held.Template}}
		w.restored = append(shape.Configs(c, held, nil), target)
	}
	scaled := c.AutoscalerRef.Name != "" || c.TargetRef.Kind == "DaemonSet"
	switch parked := shape.Parked(t.target); {
	case s.Phase == model.Initializing:
	case !s.Awake && !parked:
		w.replicas = 0
	case s.Awake && parked && scaled && !t.config.Leaving:
		w.replicas = max(shape.Number(&manifest.Object{Object: t.version.Scaler}, "minReplicas"), 1)
	case s.Awake && (parked || !scaled && shape.Number(t.target, "spec", "replicas") != count):
		w.replicas = count
	}
}

// count is how many replicas the primary is to have: git's, unless an autoscaler decides.
func (t *tick) count() int64 {
	inGit, _ := strconv.ParseInt(manifest.Annotation(t.target, manifest.ReplicasAnnotation), 10, 32)
	now := shape.Number(t.primary, "spec", "replicas")
	if t.config.AutoscalerRef.Name != "" && now > 0 {
		return now
	}
	return max(cmp.Or(inGit, now, shape.Number(t.target, "spec", "replicas")), 1)
}

// held returns a version that the state names. One that is lost is read back from the cluster.
func (t *tick) held(ctx context.Context, id string) (shape.Version, error) {
	v, err := t.versions.get(id)
	switch {
	case err == nil:
		return v, nil
	case t.versions.id(t.version) == id:
		return t.version, t.versions.put(t.version)
	case t.primary != nil && shape.Held(t.primary) == id:
		return shape.VersionOfPrimary(t.primary, t.configs(ctx))
	}
	return v, fmt.Errorf("the promoted version is lost; check the target, and run 'reckon canaries promote %s'", t.config.Name)
}

func (t *tick) write(ctx context.Context, w work) error {
	for _, o := range slices.Concat(w.objects, w.restored) {
		if err := t.put(ctx, o, slices.Contains(w.entries, o.ResourceKey)); err != nil {
			return fmt.Errorf("write %s: %w", o.ResourceKey, err)
		}
	}
	// Only now, with the traffic where it belongs, may the target lose its pods.
	if w.replicas >= 0 {
		ref, err := t.locate(ctx, t.config.Canary.Target(), "v1")
		if err == nil {
			err = t.conn.PatchAs(ctx, ref, manifest.CanaryManager, shape.Scale(t.target, w.replicas))
		}
		if err != nil {
			return fmt.Errorf("scale %s: %w", ref.Key, err)
		}
	}
	next := t.state
	for _, old := range t.state.Made {
		wanted := slices.ContainsFunc(w.objects, func(o shape.Object) bool { return o.MadeObject == old })
		if w.tidy && !wanted {
			if err := t.remove(ctx, old); err != nil {
				return fmt.Errorf("delete %s: %w", old.ResourceKey, err)
			}
			next.Made = slices.DeleteFunc(slices.Clone(next.Made), func(o model.MadeObject) bool { return o == old })
		}
	}
	return t.save(next, nil)
}

// put writes an object if it is not as it should be. A bequeathed one outlives the canary, and goes with the target.
func (t *tick) put(ctx context.Context, o shape.Object, bequeathed bool) error {
	ref, err := t.locate(ctx, o.ResourceKey, o.Version)
	if err != nil {
		return err
	}
	return t.conn.Rewrite(ctx, ref, manifest.CanaryManager, func(live *manifest.Object) *manifest.Object {
		next := o.Onto(live, t.Key.Hash)
		if next != nil && bequeathed && t.conn.MarkedFor(next) == "" {
			next.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "apps/v1", Kind: t.target.GetKind(), Name: t.target.GetName(), UID: t.target.GetUID()}})
		} else if next != nil && t.config.Canary.Target() != o.ResourceKey {
			// Flagger's would take the object with a Canary that is deleted from the cluster.
			next.SetOwnerReferences(slices.DeleteFunc(next.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return owner.Kind == "Canary" || t.target != nil && owner.UID == t.target.GetUID()
			}))
		}
		return next
	})
}

// remove deletes an object that the canary has written, unless an application or the target now has it.
func (t *tick) remove(ctx context.Context, o model.MadeObject) error {
	ref, err := t.locate(ctx, o.ResourceKey, o.Version)
	if err != nil || ref.Resource.Empty() {
		return err
	}
	return t.conn.Delete(ctx, ref, "background", func(live *manifest.Object) bool {
		return t.conn.MarkedFor(live) != "" || len(live.GetOwnerReferences()) > 0 || !shape.Written(live) || shape.AnothersCopy(t.config.Canary, live)
	})
}

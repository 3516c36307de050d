package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// keepReplicas leaves the target's replicas as they are.
const keepReplicas = -1

// work is what makes the cluster match a state, in order.
type work struct {
	// objects are the canary's own.
	objects []shape.Object
	// handedOver names those by which traffic comes in, once they are to outlive the canary.
	handedOver []model.ResourceKey
	// restored are the target and its configuration as the primary has them, while it takes over again.
	restored []shape.Object
	// replicas is the target's.
	replicas int64
	// tidy is set when what the canary has made and no longer needs may go.
	tidy bool
}

// addTo adds the work's objects to a list of those that the canary has made.
func (w work) addTo(made []model.CreatedObject) []model.CreatedObject {
	made = slices.Clone(made)
	for _, o := range w.objects {
		if !slices.Contains(made, o.CreatedObject) {
			made = append(made, o.CreatedObject)
		}
	}
	return made
}

// plan reads what more it needs to know, and writes nothing to the cluster.
func (t *tick) plan(ctx context.Context, d machine.Decision) (work, error) {
	if d.Gone {
		return work{replicas: keepReplicas, tidy: true}, nil
	}
	state := d.State
	promoted, err := t.promotedVersion(ctx, state.Primary)
	if err != nil {
		return work{}, err
	}
	if promoted.Scaler == nil {
		promoted.Scaler = t.version.Scaler
	}

	w := work{replicas: t.targetReplicas(state)}
	if err := t.planPrimary(ctx, &w, state, promoted); err != nil {
		return work{}, err
	}
	if err := t.planServices(ctx, &w, state, promoted); err != nil {
		return work{}, err
	}
	if err := t.planRoute(&w, state); err != nil {
		return work{}, err
	}

	if t.config.Removed {
		t.planHandBack(&w, state, promoted)
		return w, nil
	}
	w.tidy = t.primaryReady && shape.PrimaryVersion(t.primary) == state.Primary
	for _, o := range w.objects {
		if why := t.config.Project.Forbids(o.ResourceKey, false); why != "" {
			return work{}, faultf(model.InvalidSpecError, "%s", why)
		}
	}
	return w, nil
}

// promotedVersion returns the version with an id. One that is lost is read back from the cluster.
func (t *tick) promotedVersion(ctx context.Context, id string) (shape.Version, error) {
	v, err := t.versions.get(id)
	switch {
	case err == nil:
		return v, nil
	case t.versions.id(t.version) == id:
		return t.version, t.versions.put(t.version)
	case t.primary != nil && shape.PrimaryVersion(t.primary) == id:
		return shape.VersionOfPrimary(t.primary, t.configReader(ctx))
	}
	const format = "the promoted version is lost; check the target, and run 'reckon canaries promote %s'"
	return v, fmt.Errorf(format, t.spec.Name)
}

func (t *tick) planPrimary(ctx context.Context, w *work, state model.CanaryState, promoted shape.Version) error {
	copies, err := t.copyNames(ctx, promoted)
	if err != nil {
		return err
	}
	w.objects = slices.Concat(
		shape.Configs(t.spec, promoted, copies),
		shape.Primary(t.spec, promoted, state.Primary, t.primaryReplicas(), copies, t.primary),
	)

	// The canary must not write over an object that is in git.
	for _, o := range w.objects {
		owner, err := t.deps.Store.Owner(ctx, t.config.Target.Name(), o.ResourceKey)
		if err != nil {
			return err
		}
		if owner != "" && !t.config.Removed {
			const format = "it would write over %s of the application %s; rename that"
			return faultf(model.InvalidSpecError, format, o.ResourceKey, owner)
		}
	}
	return nil
}

// copyNames names the primary's copy of each ConfigMap and Secret.
// Two primaries cannot share one, since each has its own version.
func (t *tick) copyNames(ctx context.Context, promoted shape.Version) (map[string]string, error) {
	names := map[string]string{}
	for id := range promoted.Configs {
		usual, own := shape.CopyKeys(t.spec, id)
		live, err := t.get(ctx, usual, "v1")
		if err != nil {
			return nil, err
		}
		names[id] = usual.Name
		madeOwn := slices.Contains(t.state.Created, model.CreatedObject{ResourceKey: own, Version: "v1"})
		if madeOwn || shape.IsOtherTargetsCopy(t.spec, live) {
			names[id] = own.Name
		}
	}
	return names, nil
}

// handsBack reports whether the traffic of a removed canary has gone back to its target.
func (t *tick) handsBack(state model.CanaryState) bool { return t.config.Removed && !state.Switched }

func (t *tick) planServices(ctx context.Context, w *work, state model.CanaryState, promoted shape.Version) error {
	type service struct {
		nameSuffix, podSuffix string
		version               shape.Version
	}
	candidate := t.version
	if t.config.Removed {
		candidate = promoted
	}
	services := []service{{"-primary", "-primary", promoted}, {"-canary", "", candidate}}
	switch {
	case state.Switched:
		services = append(services, service{"", "-primary", promoted})
	case t.handsBack(state):
		services = append(services, service{"", "", promoted})
		w.handedOver = append(w.handedOver, t.spec.Key("", "Service", t.spec.Service.Name))
	}

	for _, s := range services {
		live, err := t.get(ctx, t.spec.Key("", "Service", t.spec.Service.Name+s.nameSuffix), "v1")
		if err != nil {
			return err
		}
		w.objects = append(w.objects, shape.Service(t.spec, s.version, s.nameSuffix, s.podSuffix, live))
	}
	return nil
}

func (t *tick) planRoute(w *work, state model.CanaryState) error {
	key, _ := t.spec.Route()
	isNginx, handsBack := t.spec.Provider == flagger.Nginx, t.handsBack(state)
	if key.Kind == "" || isNginx && t.ingress == nil || t.config.Removed && t.route == nil {
		return nil
	}

	route, err := shape.Route(t.spec, state.Traffic, handsBack, t.ingress)
	if err != nil && !t.config.Removed {
		return faultError{kind: model.InvalidSpecError, error: err}
	}
	if err == nil && (state.Switched || handsBack) {
		w.objects = append(w.objects, route)
	}
	// With NGINX the traffic comes in by the application's own Ingress.
	if handsBack && !isNginx {
		w.handedOver = append(w.handedOver, key)
	}
	return nil
}

// planHandBack gives the target of a removed canary the promoted version.
func (t *tick) planHandBack(w *work, state model.CanaryState, promoted shape.Version) {
	if t.versions.id(t.version) == state.Primary {
		return
	}
	target := shape.Object{
		CreatedObject: model.CreatedObject{ResourceKey: t.spec.Target(), Version: "v1"},
		Spec:          map[string]any{"template": promoted.Template},
	}
	w.restored = append(shape.Configs(t.spec, promoted, nil), target)
}

// targetReplicas parks the target while no run needs it, and wakes it for one.
func (t *tick) targetReplicas(state model.CanaryState) int64 {
	autoscaled := t.spec.AutoscalerRef.Name != "" || t.spec.TargetRef.Kind == "DaemonSet"
	switch parked := shape.Parked(t.target); {
	case state.Phase == model.Initializing, !state.ScaledUp && parked:
		return keepReplicas
	case !state.ScaledUp:
		return 0
	case parked && autoscaled && !t.config.Removed:
		return max(shape.Number(&manifest.Object{Object: t.version.Scaler}, "minReplicas"), 1)
	case parked, !autoscaled && shape.Number(t.target, "spec", "replicas") != t.primaryReplicas():
		return t.primaryReplicas()
	}
	return keepReplicas
}

// primaryReplicas is git's number, unless an autoscaler decides.
func (t *tick) primaryReplicas() int64 {
	now := shape.Number(t.primary, "spec", "replicas")
	if t.spec.AutoscalerRef.Name != "" && now > 0 {
		return now
	}
	// Git may give no number, and the annotation is then missing.
	inGit, _ := strconv.ParseInt(manifest.Annotation(t.target, manifest.ReplicasAnnotation), 10, 32)
	return max(cmp.Or(inGit, now, shape.Number(t.target, "spec", "replicas")), 1)
}

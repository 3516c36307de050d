package plan

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// kindOrder is the order in which the kinds of one wave are applied. Other kinds come after these.
var kindOrder = []string{
	"Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
	"ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	"CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service",
	"DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
	"StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
}

// Steps lists, in order, what makes the cluster match. An object that matches has no step.
func Steps(objects []Object, prunes []Extra, hooks []Hook) []model.Step {
	steps := []model.Step{}
	lastWave := 0
	for _, o := range objects {
		lastWave = max(lastWave, o.Wave)
		if action := actionFor(o); action != "" {
			steps = append(steps, newStep(o.Key, action, model.SyncStage, o.Wave))
		}
	}
	for _, h := range hooks {
		steps = append(steps, newStep(h.Key, model.RunHook, h.Stage, h.Wave))
		if h.Stage == model.SyncStage {
			lastWave = max(lastWave, h.Wave)
		}
	}
	hoist(steps, objects)
	steps = append(steps, pruneSteps(prunes, steps, lastWave)...)

	slices.SortStableFunc(steps, func(a, b model.Step) int {
		return cmp.Or(
			positionOf(a).compare(positionOf(b)),
			tier(a)-tier(b),
			cmp.Compare(a.Kind, b.Kind),
			a.Compare(b.ResourceKey),
		)
	})
	return steps
}

func newStep(key model.ResourceKey, action model.Action, stage model.Stage, wave int) model.Step {
	return model.Step{ResourceKey: key, Stage: stage, Wave: wave, Action: action, Result: model.Pending}
}

func actionFor(o Object) model.Action {
	switch {
	case o.Contested:
		return ""
	case o.Absent:
		return model.Create
	case o.Differs || o.Unknown:
		return model.Update
	case !o.Adopted:
		return model.Adopt
	}
	return ""
}

// pruneSteps mirrors the waves of the prunes among themselves, so that what came last goes first.
func pruneSteps(prunes []Extra, applies []model.Step, lastWave int) (steps []model.Step) {
	var waves []int
	for _, extra := range prunes {
		waves = append(waves, extra.Wave)
		lastWave = max(lastWave, extra.Wave)
	}
	waves = slices.Compact(slices.Sorted(slices.Values(waves)))

	for _, extra := range prunes {
		wave := waves[len(waves)-1-slices.Index(waves, extra.Wave)]
		if extra.Last {
			wave = lastWave + 1
		}
		// A child is pruned after its siblings are written, since one may be about to take its objects over.
		for _, apply := range applies {
			if extra.Key.IsChildKind() && apply.IsChildKind() && apply.Action != model.Adopt {
				wave = max(wave, apply.Wave)
			}
		}
		steps = append(steps, newStep(extra.Key, model.Prune, model.SyncStage, wave))
	}
	return steps
}

// hoist moves each Namespace and CustomResourceDefinition up to the wave of its first user.
func hoist(steps []model.Step, objects []Object) {
	defines := map[model.ResourceKey]model.ResourceKey{}
	for _, o := range objects {
		if o.Defines.Kind != "" {
			defines[o.Key] = o.Defines
		}
	}
	for i := range steps {
		step := &steps[i]
		kind, isDefinition := defines[step.ResourceKey]
		isNamespace := step.Kind == "Namespace" && step.Group == ""
		if step.Action == model.RunHook || !isDefinition && !isNamespace {
			continue
		}
		for _, user := range steps {
			uses := isNamespace && user.Namespace == step.Name || user.Kind == kind.Kind && user.Group == kind.Group
			if uses && positionOf(user).compare(positionOf(*step)) < 0 {
				step.Stage, step.Wave = user.Stage, user.Wave
			}
		}
	}
}

// position is a wave of a stage.
type position struct{ stage, wave int }

var stageOrder = map[model.Stage]int{
	model.PreSync: -1, model.PreDelete: -1, model.PostSync: 1, model.PostDelete: 1, model.SyncFail: 2,
}

func positionOf(s model.Step) position { return position{stageOrder[s.Stage], s.Wave} }

func (p position) compare(other position) int {
	return cmp.Or(p.stage-other.stage, cmp.Compare(p.wave, other.wave))
}

// tier numbers the groups of a wave's steps that may run side by side. Prunes
// come first, in the opposite order of kinds, since what they hold may be needed.
func tier(step model.Step) int {
	rank := slices.Index(kindOrder, step.Kind)
	if rank < 0 {
		rank = len(kindOrder)
	}
	switch {
	case step.Action != model.Prune:
		return rank
	case step.IsChildKind():
		return rank + 1
	}
	return -1 - rank
}

// Wave is the part of a sync between two waits.
type Wave struct {
	// Tiers holds the positions of its steps, in the groups that may run side by side.
	Tiers [][]int
	// Gated is set when the sync must wait here for hooks to end, prunes to go, and
	// the objects in Watch to be Healthy.
	Gated bool
	Watch []model.ResourceKey
}

// Waves cuts ordered steps into waves. The objects in watch gate their waves whether or not they have a step.
func Waves(steps []model.Step, watch []Object) []Wave {
	var positions []position
	waves := map[position]*Wave{}
	at := func(p position) *Wave {
		if waves[p] == nil {
			positions = append(positions, p)
			waves[p] = &Wave{}
		}
		return waves[p]
	}

	lastChange := position{stage: -2}
	for i, step := range steps {
		w := at(positionOf(step))
		if len(w.Tiers) == 0 || tier(steps[i-1]) != tier(step) {
			w.Tiers = append(w.Tiers, nil)
		}
		w.Tiers[len(w.Tiers)-1] = append(w.Tiers[len(w.Tiers)-1], i)
		w.Gated = w.Gated || step.Action == model.RunHook
		if step.Action != model.Adopt {
			lastChange = positionOf(step)
		}
	}
	for _, o := range watch {
		if w := at(position{wave: o.Wave}); !o.Contested {
			w.Watch = append(w.Watch, o.Key)
		}
	}

	slices.SortFunc(positions, position.compare)
	var ordered []Wave
	for _, p := range positions {
		w := *waves[p]
		w.Gated = w.Gated || p.compare(lastChange) < 0
		if w.Gated || len(w.Tiers) > 0 {
			ordered = append(ordered, w)
		}
	}
	return ordered
}

// WaitsForHealth reports whether a sync waits at its gated waves. A heal does
// not, so that one sick object keeps no other from being healed.
func (d Decision) WaitsForHealth() bool { return d.FullSync || d.Removal || d.Trigger == model.Manual }

// MayGoOn reports whether a sync that has begun may start its next wave under the project's sync windows.
func MayGoOn(trigger model.Trigger, window api.Block) bool {
	byHand := trigger == model.Manual || trigger == model.Rollback
	return window.Reason == "" || window.Overrun || byHand && window.Manual
}

package plan

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// kindOrder is Argo CD's. Other kinds come after these.
var kindOrder = []string{
	"Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
	"ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	"CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service",
	"DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
	"StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
}

// Hook is one run of a hook.
type Hook struct {
	Key   model.ResourceKey
	Stage model.Stage
	Wave  int
}

// Extra is an object to prune. Last puts it after every other wave.
type Extra struct {
	Key  model.ResourceKey
	Wave int
	Last bool
}

// Steps lists, in order, what makes the cluster match: changed objects only.
func Steps(objects []Object, prune []Extra, hooks []Hook) []model.Step {
	steps := []model.Step{}
	add := func(key model.ResourceKey, action model.Action, stage model.Stage, wave int) {
		steps = append(steps, model.Step{ResourceKey: key, Stage: stage, Wave: wave, Action: action, Result: model.Pending})
	}
	last := 0
	for _, o := range objects {
		switch last = max(last, o.Wave); {
		case o.Contested:
		case o.Absent:
			add(o.Key, model.Create, model.SyncStage, o.Wave)
		case o.Differs || o.Unknown:
			add(o.Key, model.Update, model.SyncStage, o.Wave)
		case !o.Adopted:
			add(o.Key, model.Adopt, model.SyncStage, o.Wave)
		}
	}
	for _, h := range hooks {
		if add(h.Key, model.RunHook, h.Stage, h.Wave); h.Stage == model.SyncStage {
			last = max(last, h.Wave)
		}
	}
	hoist(steps, objects)

	// What came last goes first, so the waves are mirrored among themselves.
	var waves []int
	for _, extra := range prune {
		waves, last = append(waves, extra.Wave), max(last, extra.Wave)
	}
	waves = slices.Compact(slices.Sorted(slices.Values(waves)))
	for _, extra := range prune {
		wave := waves[len(waves)-1-slices.Index(waves, extra.Wave)]
		if extra.Last {
			wave = last + 1
		}
		for _, step := range steps {
			if isApplication(extra.Key) && isApplication(step.ResourceKey) && step.Action == model.Create {
				wave = max(wave, step.Wave)
			}
		}
		add(extra.Key, model.Prune, model.SyncStage, wave)
	}
	slices.SortStableFunc(steps, func(a, b model.Step) int {
		return cmp.Or(placeOf(a).compare(placeOf(b)), tier(a)-tier(b), cmp.Compare(a.Kind, b.Kind), a.Compare(b.ResourceKey))
	})
	return steps
}

// hoist moves each Namespace and definition up to the wave of its first user.
func hoist(steps []model.Step, objects []Object) {
	defines := map[model.ResourceKey]model.ResourceKey{}
	for _, o := range objects {
		if o.Defines.Kind != "" {
			defines[o.Key] = o.Defines
		}
	}
	for i := range steps {
		s, kind := &steps[i], defines[steps[i].ResourceKey]
		isNamespace := s.Kind == "Namespace" && s.Group == ""
		for j := 0; (isNamespace || kind.Kind != "") && s.Action != model.RunHook && j < len(steps); j++ {
			user := steps[j]
			if uses := isNamespace && user.Namespace == s.Name || user.Kind == kind.Kind && user.Group == kind.Group; uses && placeOf(user).compare(placeOf(*s)) < 0 {
				s.Stage, s.Wave = user.Stage, user.Wave
			}
		}
	}
}

// isApplication picks the kinds that are pruned only after their successors have
// been made, since a new one may be an old one renamed, and take its objects over.
func isApplication(key model.ResourceKey) bool {
	return key.Group == "argoproj.io" && (key.Kind == "Application" || key.Kind == "ApplicationSet")
}

// place is a wave of a stage.
type place struct{ stage, wave int }

var stageOrder = map[model.Stage]int{model.PreSync: -1, model.PreDelete: -1, model.PostSync: 1, model.PostDelete: 1, model.SyncFail: 2}

func placeOf(s model.Step) place { return place{stageOrder[s.Stage], s.Wave} }

func (p place) compare(other place) int {
	return cmp.Or(p.stage-other.stage, cmp.Compare(p.wave, other.wave))
}

// tier numbers the groups of a wave's steps that may run side by side. Prunes
// come first, in the opposite order of kinds, since what they hold may be needed.
func tier(step model.Step) int {
	rank := slices.Index(kindOrder, step.Kind)
	if rank < 0 {
		rank = len(kindOrder)
	}
	if step.Action == model.Prune && isApplication(step.ResourceKey) {
		return rank + 1
	} else if step.Action == model.Prune {
		return -1 - rank
	}
	return rank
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

// Waves cuts ordered steps into waves. The objects in watch gate their waves
// whether or not they change, so a sync that is redone waits where the first did.
func Waves(steps []model.Step, watch []Object) []Wave {
	var places []place
	waves := map[place]*Wave{}
	at := func(p place) *Wave {
		if waves[p] == nil {
			places, waves[p] = append(places, p), &Wave{}
		}
		return waves[p]
	}
	lastChange := place{stage: -2}
	for i, step := range steps {
		w := at(placeOf(step))
		if n := len(w.Tiers); n == 0 || tier(steps[i-1]) != tier(step) {
			w.Tiers = append(w.Tiers, nil)
		}
		w.Tiers[len(w.Tiers)-1], w.Gated = append(w.Tiers[len(w.Tiers)-1], i), w.Gated || step.Action == model.RunHook
		if step.Action != model.Adopt {
			lastChange = placeOf(step)
		}
	}
	for _, o := range watch {
		if w := at(place{0, o.Wave}); !o.Contested {
			w.Watch = append(w.Watch, o.Key)
		}
	}
	slices.SortFunc(places, place.compare)
	var ordered []Wave
	for _, p := range places {
		w := *waves[p]
		if w.Gated = w.Gated || p.compare(lastChange) < 0; w.Gated || len(w.Tiers) > 0 {
			ordered = append(ordered, w)
		}
	}
	return ordered
}

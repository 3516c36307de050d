package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Hook says when an object runs as a hook, and when it is deleted.
type Hook struct {
	// Stages is empty for a hook that never runs.
	Stages []model.Stage
	// HelmEvents lists those that Helm would run it at, such as pre-install.
	HelmEvents []string
	// IsTest is set for a test that is to follow each install and upgrade.
	IsTest bool
	// DeleteBefore deletes the object from an earlier run before the hook runs again.
	DeleteBefore bool
	// DeleteOnSuccess and DeleteOnFailure delete the object when the whole sync ends that way.
	DeleteOnSuccess, DeleteOnFailure bool
}

// RoleAnnotation is written by the render of a Flux object. It overrules the annotations of tools that Flux is not.
const RoleAnnotation = "reckon/role"

// The values of RoleAnnotation.
const (
	// RoleObject is an ordinary object in no wave, and RoleSkipped one that is neither applied nor pruned.
	RoleObject  = "object"
	RoleSkipped = "skipped"
	// RoleHook is a hook by Helm's annotations alone, and RoleTest one of Helm's tests, which runs last.
	RoleHook = "hook"
	RoleTest = "test"
)

// testWave is added to the weight of a test. It is more than any chart gives a hook.
const testWave = 1_000_000

var helmStages = map[string]model.Stage{
	"pre-install":  model.PreSync,
	"pre-upgrade":  model.PreSync,
	"post-install": model.PostSync,
	"post-upgrade": model.PostSync,
	"pre-delete":   model.PreDelete,
	"post-delete":  model.PostDelete,
}

// HookOf reads Argo CD's and Helm's hook annotations. It returns nil for an ordinary object.
func HookOf(o *Object) *Hook {
	argo := ListAnnotation(o, ArgoPrefix+"hook")
	helm := helmList(o, "helm.sh/hook")
	switch Annotation(o, RoleAnnotation) {
	case RoleObject:
		return nil
	case RoleSkipped:
		return &Hook{}
	case RoleHook:
		argo = nil
	case RoleTest:
		argo, helm = nil, []string{"post-install", "post-upgrade"}
	}
	isHelmHook := len(helm) > 0 && !slices.Equal(helm, []string{"crd-install"})
	if len(argo) == 0 && !isHelmHook {
		return nil
	}

	policies := slices.Concat(
		ListAnnotation(o, ArgoPrefix+"hook-delete-policy"),
		helmList(o, "helm.sh/hook-delete-policy"),
	)
	hasPolicy := func(argoName, helmName string) bool {
		return slices.Contains(policies, argoName) || slices.Contains(policies, helmName)
	}
	h := &Hook{
		Stages:          hookStages(argo, helm),
		HelmEvents:      helm,
		IsTest:          Annotation(o, RoleAnnotation) == RoleTest,
		DeleteBefore:    hasPolicy("BeforeHookCreation", "before-hook-creation"),
		DeleteOnSuccess: hasPolicy("HookSucceeded", "hook-succeeded"),
		DeleteOnFailure: hasPolicy("HookFailed", "hook-failed"),
	}
	if !h.DeleteOnSuccess && !h.DeleteOnFailure {
		h.DeleteBefore = true
	}
	return h
}

// RunsAt reports whether Helm runs the hook in a stage of an action, which is install or upgrade.
func (h *Hook) RunsAt(action string, stage model.Stage) bool {
	return slices.ContainsFunc(h.HelmEvents, func(event string) bool {
		return strings.HasSuffix(event, "-"+action) && helmStages[event] == stage
	})
}

// IsHelmHook reports whether Helm takes an object for a hook.
func IsHelmHook(o *Object) bool { return len(helmList(o, "helm.sh/hook")) > 0 }

// IsHelmTest reports whether 'helm test' runs an object.
func IsHelmTest(o *Object) bool {
	events := helmList(o, "helm.sh/hook")
	return slices.Contains(events, "test") || slices.Contains(events, "test-success")
}

// IsInstallOnlyHook reports whether Helm makes an object at an install, and leaves it alone at an upgrade.
func IsInstallOnlyHook(o *Object) bool {
	events := helmList(o, "helm.sh/hook")
	runsAt := func(action string) bool {
		return slices.Contains(events, "pre-"+action) || slices.Contains(events, "post-"+action)
	}
	return runsAt("install") && !runsAt("upgrade")
}

// helmList reads one of Helm's hook annotations, in which Helm ignores case.
func helmList(o *Object, name string) []string {
	items := ListAnnotation(o, name)
	for i, item := range items {
		items[i] = strings.ToLower(item)
	}
	return items
}

// hookStages returns the stages that Argo CD's annotation names. If that names none and does not say Skip, it returns
// the stages that Helm's annotation names.
func hookStages(argo, helm []string) []model.Stage {
	var fromArgo, fromHelm []model.Stage
	for _, stage := range model.Stages {
		if slices.Contains(argo, string(stage)) {
			fromArgo = append(fromArgo, stage)
		}
		if slices.ContainsFunc(helm, func(name string) bool { return helmStages[name] == stage }) {
			fromHelm = append(fromHelm, stage)
		}
	}
	if len(fromArgo) > 0 || slices.Contains(argo, "Skip") {
		return fromArgo
	}
	return fromHelm
}

// WaveOf returns an object's sync wave, or else its Helm hook weight, or else zero. An annotation that is not a whole
// number is skipped, and valid is then false.
func WaveOf(o *Object) (wave int, valid bool) {
	names, offset := []string{ArgoPrefix + "sync-wave", "helm.sh/hook-weight"}, 0
	switch Annotation(o, RoleAnnotation) {
	case RoleObject, RoleSkipped:
		return 0, true
	case RoleHook:
		names = names[1:]
	case RoleTest:
		names, offset = names[1:], testWave
	}

	valid = true
	for _, name := range names {
		text := strings.TrimSpace(Annotation(o, name))
		if text == "" {
			continue
		}
		if number, err := strconv.ParseInt(text, 10, 32); err == nil {
			return offset + int(number), valid
		}
		valid = false
	}
	return offset, valid
}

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
	// DeleteBefore deletes the object from an earlier run before the hook runs again.
	DeleteBefore bool
	// DeleteOnSuccess and DeleteOnFailure delete the object when the whole sync ends that way.
	DeleteOnSuccess, DeleteOnFailure bool
}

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
		DeleteBefore:    hasPolicy("BeforeHookCreation", "before-hook-creation"),
		DeleteOnSuccess: hasPolicy("HookSucceeded", "hook-succeeded"),
		DeleteOnFailure: hasPolicy("HookFailed", "hook-failed"),
	}
	if !h.DeleteOnSuccess && !h.DeleteOnFailure {
		h.DeleteBefore = true
	}
	return h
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
	valid = true
	for _, name := range []string{ArgoPrefix + "sync-wave", "helm.sh/hook-weight"} {
		text := strings.TrimSpace(Annotation(o, name))
		if text == "" {
			continue
		}
		if number, err := strconv.ParseInt(text, 10, 32); err == nil {
			return int(number), valid
		}
		valid = false
	}
	return 0, valid
}

package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Hook says when an object runs as a hook, and when it is deleted. With no stage it never runs.
type Hook struct {
	Stages []model.Stage
	// DeleteBefore is for an earlier run's object. The others act when the whole sync ends that way.
	DeleteBefore, DeleteOnSuccess, DeleteOnFailure bool
}

var helmStages = map[string]model.Stage{
	"pre-install": model.PreSync, "pre-upgrade": model.PreSync, "post-install": model.PostSync, "post-upgrade": model.PostSync,
	"pre-delete": model.PreDelete, "post-delete": model.PostDelete,
}

// HookOf reads Argo CD's and Helm's annotations. It returns nil for an ordinary object.
func HookOf(o *Object) *Hook {
	argo, helm := ListAnnotation(o, ArgoPrefix+"hook"), ListAnnotation(o, "helm.sh/hook")
	if len(argo) == 0 && (len(helm) == 0 || slices.Equal(helm, []string{"crd-install"})) {
		return nil
	}
	h := &Hook{}
	own := slices.ContainsFunc(argo, func(name string) bool { return name == "Skip" || slices.Contains(model.Stages, model.Stage(name)) })
	for _, stage := range model.Stages {
		if slices.Contains(argo, string(stage)) || !own && slices.ContainsFunc(helm, func(name string) bool { return helmStages[name] == stage }) {
			h.Stages = append(h.Stages, stage)
		}
	}
	policies := slices.Concat(ListAnnotation(o, ArgoPrefix+"hook-delete-policy"), ListAnnotation(o, "helm.sh/hook-delete-policy"))
	has := func(argo, helm string) bool {
		return slices.Contains(policies, argo) || slices.Contains(policies, helm)
	}
	h.DeleteOnSuccess, h.DeleteOnFailure = has("HookSucceeded", "hook-succeeded"), has("HookFailed", "hook-failed")
	h.DeleteBefore = has("BeforeHookCreation", "before-hook-creation") || !h.DeleteOnSuccess && !h.DeleteOnFailure
	return h
}

// WaveOf returns an object's sync wave. One that is not valid counts as none.
func WaveOf(o *Object) (wave int, valid bool) {
	valid = true
	for _, name := range []string{ArgoPrefix + "sync-wave", "helm.sh/hook-weight"} {
		if text := strings.TrimSpace(Annotation(o, name)); text != "" {
			if wave, err := strconv.ParseInt(text, 10, 32); err == nil {
				return int(wave), valid
			}
			valid = false
		}
	}
	return 0, valid
}

package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// FluxMark is a label or an annotation with which an object tells Flux how to treat it.
type FluxMark struct{ Key, Value string }

// These start the names of the labels and annotations of Flux's kustomize-controller and helm-controller.
const (
	FluxPrefix     = "kustomize.toolkit.fluxcd.io/"
	FluxHelmPrefix = "helm.toolkit.fluxcd.io/"
)

// The marks.
var (
	FluxNoPrune     = FluxMark{FluxPrefix + "prune", "disabled"}
	FluxForce       = FluxMark{FluxPrefix + "force", "enabled"}
	FluxCreateOnly  = FluxMark{FluxPrefix + "ssa", "IfNotPresent"}
	FluxMerge       = FluxMark{FluxPrefix + "ssa", "Merge"}
	FluxNoDecrypt   = FluxMark{FluxPrefix + "decrypt", "Disabled"}
	FluxAllowsDrift = FluxMark{FluxHelmPrefix + "driftDetection", "disabled"}

	fluxHandsOff = []FluxMark{{FluxPrefix + "reconcile", "disabled"}, {FluxPrefix + "ssa", "Ignore"}}
)

func (m FluxMark) String() string { return m.Key + ": " + m.Value }

// On reports whether an object has the mark, in any case.
func (m FluxMark) On(o *Object) bool {
	label, _, _ := unstructured.NestedString(o.Object, "metadata", "labels", m.Key)
	isValue := func(text string) bool { return strings.EqualFold(strings.TrimSpace(text), m.Value) }
	return isValue(Annotation(o, m.Key)) || isValue(label)
}

// SkipsSubstitution reports whether an object opts out of that. Unlike the other marks, this one is in lower case only.
func SkipsSubstitution(o *Object) bool {
	const key = FluxPrefix + "substitute"
	return o.GetLabels()[key] == "disabled" || Annotation(o, key) == "disabled"
}

// HandsOffMark returns the mark with which an object tells Flux neither to apply nor to prune it, or "".
func HandsOffMark(o *Object) string {
	for _, mark := range fluxHandsOff {
		if mark.On(o) {
			return mark.String()
		}
	}
	return ""
}

// IsHandsOffMark reports whether a text is one that HandsOffMark returns.
func IsHandsOffMark(text string) bool {
	return slices.ContainsFunc(fluxHandsOff, func(mark FluxMark) bool { return mark.String() == text })
}

// Selects reports whether a Kustomize target chooses an object, which is in a namespace. A nil target chooses all.
// Its error is a mistake in the target, whatever the object.
func Selects(target *api.PatchTarget, o *Object, namespace string) (bool, error) {
	if target == nil {
		return true, nil
	}
	gvk, selected := o.GroupVersionKind(), true
	for _, test := range [][2]string{
		{target.Group, gvk.Group}, {target.Version, gvk.Version}, {target.Kind, gvk.Kind},
		{target.Name, o.GetName()}, {target.Namespace, namespace},
	} {
		matches, err := regexp.MatchString("^(?:"+cmp.Or(test[0], ".*")+")$", test[1])
		if err != nil {
			return false, err
		}
		selected = selected && matches
	}

	byLabels, labelErr := labels.Parse(target.LabelSelector)
	byAnnotations, annotationErr := labels.Parse(target.AnnotationSelector)
	if err := cmp.Or(labelErr, annotationErr); err != nil {
		return false, err
	}
	hasMetadata := byLabels.Matches(labels.Set(o.GetLabels())) && byAnnotations.Matches(labels.Set(o.GetAnnotations()))
	return selected && hasMetadata, nil
}

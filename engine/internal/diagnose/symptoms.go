// Package diagnose finds out why an object is not Healthy, from its pods, their volume claims, and warning events.
//
// An Examiner reads those, the pure rules of this file and pod.go turn them into symptoms, and a
// Tracker folds the symptoms of one examination after another into the causes that the history keeps.
package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// mostSymptoms bounds those of one object.
const mostSymptoms = 5

// Symptom is a cause as one look at the cluster has found it.
type Symptom struct {
	model.Cause
	// Restarts counts those of the container.
	Restarts int32
	// Running is set if the container runs again after the crash that the symptom is about.
	// JustStarted is set if it has been doing so for less than SteadyAfter.
	Running, JustStarted bool
	// Log is nil unless one has just been read. Its secret values are masked.
	Log *string
	// LogFailed is set if Log only says why there is none.
	LogFailed bool

	// detail tells apart two troubles of one container that have the same reason. It is the same in each repeat.
	detail string
	// logRef has no Pod if the trouble has no log. output is what the command of a probe or a hook has printed.
	logRef cluster.LogRef
	output string
}

// containerRun identifies one run of a container.
type containerRun struct {
	pod      string
	restarts int32
}

func (s Symptom) run() containerRun { return containerRun{pod: s.Pod, restarts: s.Restarts} }

// isOver reports whether the symptom is a crash from which the container has recovered.
func (s Symptom) isOver() bool { return s.Running && !s.JustStarted }

// evidence is what has been read about one object.
type evidence struct {
	now    time.Time
	object *manifest.Object
	pods   []corev1.Pod
	// claims holds the volume claims that are not bound, by name.
	claims   map[string]types.UID
	warnings []corev1.Event
}

// symptoms lists what is wrong, without repeats. It prefers the pods' own troubles to warnings about the object.
func (e evidence) symptoms() []Symptom {
	var found []Symptom
	if e.object.GetKind() == "PersistentVolumeClaim" {
		return []Symptom{e.unboundClaim(e.object.GetName(), e.object.GetUID())}
	}
	if message := e.replicaFailure(); message != "" {
		found = append(found, symptomOf(model.ReasonRefused, message))
	}

	found = append(found, e.stuckSymptoms()...)
	pods := e.currentPods()
	for _, pod := range pods {
		found = append(found, e.podSymptoms(pod)...)
	}
	// While a pod is starting, a warning about its owner is most likely from before.
	if len(found) == 0 && !slices.ContainsFunc(pods, isStarting) {
		if event := e.lastWarning(e.object.GetUID(), isOfWholeObject); event != nil {
			found = append(found, symptomOf(event.Reason, event.Message))
		}
	}
	return distinct(found)
}

// symptomOf returns a symptom whose message comes from the cluster.
func symptomOf(reason, message string) Symptom {
	return Symptom{Cause: model.Cause{Reason: reason, Message: message}, detail: varying.ReplaceAllString(message, "")}
}

// varying matches what differs between the repeats of a message: UIDs, the random end of a pod's name, and numbers.
var varying = regexp.MustCompile(`[0-9a-f-]{32,}|-[bcdfghj-np-tv-xz2-9]{5}\b|\d+`)

func distinct(symptoms []Symptom) (kept []Symptom) {
	// A container that is down says more than another pod's that runs again.
	rank := func(s Symptom) int {
		if s.Running {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(symptoms, func(a, b Symptom) int { return rank(a) - rank(b) })
	for _, s := range symptoms {
		isRepeat := slices.ContainsFunc(kept, func(k Symptom) bool { return k.identity() == s.identity() })
		if !isRepeat && len(kept) < mostSymptoms {
			kept = append(kept, s)
		}
	}
	return kept
}

// identity is the same for two symptoms of one object that are the same trouble.
func (s Symptom) identity() string {
	return strings.Join([]string{s.Container, s.Reason, s.detail}, "\x00")
}

// replicaFailure returns why a Deployment or a ReplicaSet cannot create its pods, or "".
func (e evidence) replicaFailure() string {
	conditions, _, _ := unstructured.NestedSlice(e.object.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if condition["type"] == "ReplicaFailure" && condition["status"] == "True" {
			return fmt.Sprint(condition["message"])
		}
	}
	return ""
}

// currentPods returns the pods that can explain the object's health, newest first.
func (e evidence) currentPods() []corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(e.pods), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})

	// A pod that was evicted stays for weeks beside the one that has replaced it.
	isReplaced := func(pod corev1.Pod) bool { return isLongLived(pod) && hasEnded(pod) }
	if living := slices.DeleteFunc(slices.Clone(pods), isReplaced); len(living) > 0 {
		pods = living
	}
	// So do the pods of a CronJob's earlier runs.
	lastSuccess := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	if lastSuccess >= 0 && e.object.GetKind() == "CronJob" {
		pods = pods[:lastSuccess]
	}
	return pods
}

func (e evidence) unboundClaim(name string, uid types.UID) Symptom {
	message := fmt.Sprintf("the volume claim %s is not bound", name)
	if event := e.lastWarning(uid, anyEvent); event != nil {
		message += ": " + event.Message
	}
	s := symptomOf(model.ReasonUnboundClaim, message)
	s.detail += name
	return s
}

func anyEvent(corev1.Event) bool { return true }

// isOfWholeObject leaves out the events of a pod's containers. Those may quote what a command has printed.
func isOfWholeObject(event corev1.Event) bool { return event.InvolvedObject.FieldPath == "" }

// lastWarning returns the newest warning about an object that passes a test, or nil.
func (e evidence) lastWarning(about types.UID, test func(corev1.Event) bool) (last *corev1.Event) {
	for i, event := range e.warnings {
		if event.InvolvedObject.UID == about && test(event) && (last == nil || !timeOf(event).Before(timeOf(*last))) {
			last = &e.warnings[i]
		}
	}
	return last
}

// timeOf is when an event last happened. The two APIs for events keep that in different fields.
func timeOf(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

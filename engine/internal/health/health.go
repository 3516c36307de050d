// Package health says whether a live object works. It is pure: it reads the
// object and nothing else.
package health

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
	"github.com/reckon-cd/reckon/store/model"
)

// Result is a health, and the reason for any but Healthy.
type Result struct {
	Health  model.Health
	Message string
}

var healthy = Result{Health: model.Healthy}

func is(health model.Health, format string, values ...any) Result {
	return Result{health, strings.TrimSuffix(fmt.Sprintf(format, values...), ": ")}
}

// rules is keyed by Kind.group.
var rules = map[string]func(fields) Result{
	"Deployment.apps":                     deployment,
	"StatefulSet.apps":                    statefulSet,
	"DaemonSet.apps":                      daemonSet,
	"ReplicaSet.apps":                     replicaSet,
	"Pod":                                 pod,
	"Job.batch":                           job,
	"CronJob.batch":                       cronJob,
	"Service":                             service,
	"Ingress.networking.k8s.io":           loadBalanced,
	"Ingress.extensions":                  loadBalanced,
	"PersistentVolumeClaim":               claim,
	"HorizontalPodAutoscaler.autoscaling": autoscaler,
	"PodDisruptionBudget.policy":          disruptionBudget,
	"APIService.apiregistration.k8s.io":   apiService,
	"Application.argoproj.io":             application,
	"ApplicationSet.argoproj.io":          application,
	"Canary.flagger.app":                  canary,
	"Workflow.argoproj.io":                workflow,

	"CustomResourceDefinition.apiextensions.k8s.io": definition,
}

// Of returns the health of a live object.
func Of(o *manifest.Object) Result {
	if o.GetDeletionTimestamp() != nil {
		return is(model.Progressing, "being deleted")
	}
	if rule, ok := rules[o.GroupVersionKind().GroupKind().String()]; ok {
		return rule(o.Object)
	}
	return conventional(o.Object)
}

// Scripted returns the health that a Lua script gives an object. One that returns nil has no objection.
func Scripted(o *manifest.Object, source string, openLibs bool) (Result, error) {
	if o.GetDeletionTimestamp() != nil {
		return Of(o), nil
	}
	status, message, ok, err := script.Health(source, openLibs, o.Object)
	switch {
	case err != nil:
		return is(model.HealthUnknown, "its health script failed: %v", err), err
	case !ok:
		return healthy, nil
	case !slices.Contains(model.Healths, model.Health(status)):
		return is(model.HealthUnknown, "its health script returned the status %q", status), nil
	}
	return Result{model.Health(status), message}, nil
}

func application(o fields) Result {
	if health := model.Health(o.text("status", "health", "status")); slices.Contains(model.Healths, health) {
		return Result{health, o.text("status", "health", "message")}
	}
	return healthy
}

// canary reads the health that reckon gives one of its own, or else Flagger's phase.
func canary(o fields) Result {
	switch phase := model.CanaryPhase(o.text("status", "phase")); {
	case o.text("status", "health", "status") != "":
		return application(o)
	case phase == model.RolledBack:
		return is(model.Degraded, "its last run failed")
	case phase.Idle():
		return healthy
	default:
		return is(model.Progressing, "%s", phase)
	}
}

// conventional reads the conditions that most controllers have agreed on.
func conventional(o fields) Result {
	ready, stalled := o.condition("Ready"), o.condition("Stalled")
	_, reports := o.number("status", "observedGeneration")
	generation, _ := o.number("metadata", "generation")
	readyAt, stamped := ready.number("observedGeneration")
	switch {
	case reports && o.stale(), stamped && readyAt < generation:
		return waitingForController
	case stalled.isTrue():
		return is(model.Degraded, "stalled: %s", stalled.why())
	case o.condition("Reconciling").isTrue():
		return is(model.Progressing, "reconciling: %s", o.condition("Reconciling").why())
	case ready != nil && !ready.isTrue():
		return is(model.Progressing, "not ready: %s", ready.why())
	}
	return healthy
}

var waitingForController = is(model.Progressing, "its controller has not yet seen the last change")

// fields is an object, or a part of one. What is absent reads as zero.
type fields map[string]any

func (f fields) get(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	return value
}

func (f fields) text(path ...string) string {
	text, _ := f.get(path...).(string)
	return text
}

func (f fields) flag(path ...string) bool { return f.get(path...) == true }

func (f fields) number(path ...string) (int64, bool) {
	n, ok := f.get(path...).(int64)
	return n, ok
}

// count reads a counter of the status.
func (f fields) count(name string) int64 {
	n, _ := f.number("status", name)
	return n
}

func (f fields) list(path ...string) (items []fields) {
	values, _ := f.get(path...).([]any)
	for _, value := range values {
		if item, ok := value.(map[string]any); ok {
			items = append(items, item)
		}
	}
	return items
}

func (f fields) stale() bool {
	generation, _ := f.number("metadata", "generation")
	return generation > f.count("observedGeneration")
}

// condition returns the status condition of a type, or nil.
func (f fields) condition(kind string) fields {
	return findCondition(f.list("status", "conditions"), kind)
}

func findCondition(conditions []fields, kind string) fields {
	for _, c := range conditions {
		if c.text("type") == kind {
			return c
		}
	}
	return nil
}

func (f fields) isTrue() bool { return f.text("status") == "True" }

// why is a condition's or a container state's own explanation.
func (f fields) why() string {
	if message := f.text("message"); message != "" {
		return message
	}
	return f.text("reason")
}

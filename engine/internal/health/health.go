// Package health says whether a live object works. It is pure: it reads the object and nothing else.
package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
	"github.com/reckon-cd/reckon/store/model"
)

// Result is an object's health, and the reason if it is not Healthy.
type Result struct {
	Health  model.Health
	Message string
}

var healthy = Result{Health: model.Healthy}

func progressing(format string, values ...any) Result {
	return result(model.Progressing, format, values...)
}
func degraded(format string, values ...any) Result { return result(model.Degraded, format, values...) }
func suspended(format string, values ...any) Result {
	return result(model.Suspended, format, values...)
}
func unknown(format string, values ...any) Result {
	return result(model.HealthUnknown, format, values...)
}

// result drops the colon from a message whose detail is empty.
func result(health model.Health, format string, values ...any) Result {
	return Result{Health: health, Message: strings.TrimSuffix(fmt.Sprintf(format, values...), ": ")}
}

// rules holds the health check of each kind that has its own, by Kind.group.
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
	"PersistentVolumeClaim":               volumeClaim,
	"HorizontalPodAutoscaler.autoscaling": autoscaler,
	"PodDisruptionBudget.policy":          disruptionBudget,
	"APIService.apiregistration.k8s.io":   apiService,
	"Application.argoproj.io":             application,
	"ApplicationSet.argoproj.io":          application,
	"Canary.flagger.app":                  canary,
	"Workflow.argoproj.io":                workflow,

	"CustomResourceDefinition.apiextensions.k8s.io": customResourceDefinition,
}

// Of returns the health of a live object.
func Of(o *manifest.Object) Result {
	if o.GetDeletionTimestamp() != nil {
		return progressing("being deleted")
	}
	if rule, ok := rules[o.GroupVersionKind().GroupKind().String()]; ok {
		return rule(o.Object)
	}
	return conventional(o.Object)
}

// Scripted returns the health that a Lua script gives an object. If the script returns nil, the object is Healthy.
func Scripted(o *manifest.Object, source string, openLibs bool) (Result, error) {
	if o.GetDeletionTimestamp() != nil {
		return Of(o), nil
	}
	status, message, ok, err := script.Health(source, openLibs, o.Object)
	switch {
	case err != nil:
		return unknown("its health script failed: %v", err), err
	case !ok:
		return healthy, nil
	case !slices.Contains(model.Healths, model.Health(status)):
		return unknown("its health script returned the status %q", status), nil
	}
	return Result{Health: model.Health(status), Message: message}, nil
}

func application(o fields) Result {
	if health := model.Health(o.text("status", "health", "status")); slices.Contains(model.Healths, health) {
		return Result{Health: health, Message: o.text("status", "health", "message")}
	}
	return healthy
}

// canary reads the health that reckon reports for a Canary that it runs. For any other it reads Flagger's phase.
func canary(o fields) Result {
	switch phase := model.CanaryPhase(o.text("status", "phase")); {
	case o.text("status", "health", "status") != "":
		return application(o)
	case phase == model.RolledBack:
		return degraded("its last run failed")
	case phase.Idle():
		return healthy
	default:
		return progressing("%s", phase)
	}
}

// conventional reads the conditions that most controllers have agreed on.
func conventional(o fields) Result {
	ready, stalled := o.condition("Ready"), o.condition("Stalled")
	_, reportsGeneration := o.number("status", "observedGeneration")
	generation, _ := o.number("metadata", "generation")
	readyGeneration, readyHasGeneration := ready.number("observedGeneration")
	switch {
	case reportsGeneration && o.statusIsStale(), readyHasGeneration && readyGeneration < generation:
		return waitingForController
	case stalled.isTrue():
		return degraded("stalled: %s", stalled.explanation())
	case o.condition("Reconciling").isTrue():
		return progressing("reconciling: %s", o.condition("Reconciling").explanation())
	case ready != nil && !ready.isTrue():
		return progressing("not ready: %s", ready.explanation())
	}
	return healthy
}

var waitingForController = progressing("its controller has not yet seen the last change")

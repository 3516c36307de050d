// Package health says whether a live object works. It is pure: it reads the object and nothing else.
package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Result is an object's health, and the reason if it is not Healthy.
type Result struct {
	Health  model.Health
	Message string
	// MayLast is set if the object may never become Healthy, although nothing has failed. Either no controller has
	// reported on it, or it is a custom resource that someone has suspended.
	MayLast bool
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

// rules holds, by Kind.group, the checks of Kubernetes' own kinds, of those that reckon runs, and of Workflow.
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
	"Kustomization." + model.FluxGroup:    application,
	"HelmRelease." + model.FluxGroup:      application,
	"Canary.flagger.app":                  canary,
	"Workflow.argoproj.io":                workflow,

	"CustomResourceDefinition.apiextensions.k8s.io": customResourceDefinition,
}

// Of returns the health of a live object.
func Of(o *manifest.Object) Result {
	if o.GetDeletionTimestamp() != nil {
		return progressing("being deleted")
	}
	kind := o.GroupVersionKind().GroupKind()
	if rule, ok := rules[kind.String()]; ok {
		return rule(o.Object)
	}
	if isBuiltIn(kind.Group) {
		return builtIn(o.Object)
	}

	result := customRule(kind)(o.Object)
	if result.Message != "" {
		// Secret values go first, since one that has lost its numbers would not be found.
		result.Message = withoutNumbers(secrets.Redact(result.Message, secrets.Values(o)))
	}
	return result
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

// ByRule returns the health that an application's own expressions give an object. The first that is true decides.
func ByRule(o *manifest.Object, rule api.HealthRule) Result {
	switch f := fields(o.Object); {
	case o.GetDeletionTimestamp() != nil:
		return Of(o)
	case f.lags(f.get("status", "observedGeneration")):
		return waitingForController
	}

	for _, test := range []struct {
		name, expression string
		result           Result
	}{
		{"inProgress", rule.InProgress, progressing("its expression inProgress is true")},
		{"failed", rule.Failed, degraded("its expression failed is true")},
		{"current", rule.Current, healthy},
	} {
		if test.expression == "" {
			continue
		}
		// An error usually means a field that the object's controller has yet to write.
		switch isTrue, err := script.IsTrue(test.expression, o.Object); {
		case err != nil:
			return progressing("its expression %s has no value: %v", test.name, err)
		case isTrue:
			return test.result
		}
	}
	return progressing("its expression current is false")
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

var waitingForController = progressing("its controller has not yet seen the last change")

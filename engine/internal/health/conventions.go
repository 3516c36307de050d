package health

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// noSign is what a check returns if the part of the object that it reads says nothing. It is the zero Result, so
// that cmp.Or picks the first check that has found something.
var noSign Result

// conventional judges a custom resource by the conventions that operators share. One whose status says nothing is
// Healthy, since many kinds are only configuration and never get a status.
func conventional(o fields) Result { return cmp.Or(signOf(o), healthy) }

// signOf returns what an object's status says of its health, or noSign.
func signOf(o fields) Result {
	conditions := conditionsOf(o)
	sign := cmp.Or(staleness(o, conditions), statusSign(o, conditions))
	if sign == noSign {
		// A kind that has no health to report is not made unwell by a pause, just as a CronJob is not.
		return cmp.Or(pauseCondition(conditions), silence(o))
	}
	return cmp.Or(suspension(o, conditions), sign)
}

// statusSign trusts what a controller says of the whole object over most details, which may be left from the past.
func statusSign(o fields, conditions conditionSet) Result {
	status := o.part("status")
	summary := worst(phaseSign(o), flagSign(status))
	sign := worst(conditions.sign(), summary)
	switch {
	case sign == healthy && conditions.summary().isReady():
		return worst(healthy, brokenPart(status))
	case sign == healthy && (summary == healthy || conditions.summary().status == "true"):
		return worst(healthy, brokenPart(status), replicaSign(o))
	case sign == healthy, sign == noSign:
		return cmp.Or(worst(sign, errorSign(status), partsSign(status), replicaSign(o)), explanationSign(status))
	case sign.Health == model.Progressing:
		return cmp.Or(errorSign(status), sign)
	}
	return sign
}

// silence finds an object that is bound to give a sign of health, and has given none that is known.
func silence(o fields) Result {
	status := o.part("status")
	for _, name := range phaseFields {
		if phase := status.text(name); phase != "" {
			result := progressing("its %s is %s, which is not known to mean healthy", name, phase)
			result.MayLast = true
			return result
		}
	}
	emptyList, isList := status.get("conditions").([]any)
	onlyEmptyConditions := isList && len(emptyList) == 0 && len(status) == 1
	if onlyEmptyConditions || len(status) == 0 && runsOnce(o) {
		return unreported
	}
	return noSign
}

// precedence orders signs from the weakest. An object that is suspended is often not ready for that very reason.
var precedence = []model.Health{
	model.Healthy, model.HealthUnknown, model.Progressing, model.Suspended, model.Degraded,
}

// worst returns the first of the signs that have the highest precedence, or noSign.
func worst(signs ...Result) (found Result) {
	for _, sign := range signs {
		if slices.Index(precedence, sign.Health) > slices.Index(precedence, found.Health) {
			found = sign
		}
	}
	return found
}

// paused is the result for a custom resource that stays as it is until someone resumes it.
func paused(format string, values ...any) Result {
	result := suspended(format, values...)
	result.MayLast = true
	return result
}

// suspension comes before all other signs, since a suspended controller leaves the last status as it was.
func suspension(o fields, conditions conditionSet) Result {
	for _, name := range []string{"paused", "pause", "suspend", "suspended"} {
		if o.flag("spec", name) {
			return paused("spec.%s is set", name)
		}
	}
	return pauseCondition(conditions)
}

func pauseCondition(conditions conditionSet) Result {
	if i := slices.IndexFunc(conditions, condition.saysPaused); i >= 0 {
		return paused("%s", conditions[i])
	}
	return noSign
}

// staleness finds a status that describes an earlier spec.
func staleness(o fields, conditions conditionSet) Result {
	if o.lags(o.get("status", "observedGeneration")) || conditions.lag(o) {
		return waitingForController
	}
	return noSign
}

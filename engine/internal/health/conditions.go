package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// condition is one status condition of a custom resource.
type condition struct {
	fields
	// name is the condition's type, without a prefix such as example.com/.
	name words
	// status is in lower case, since some controllers write true or "true" for "True".
	status string
	reason words
}

func newCondition(c fields) condition {
	name := c.text("type")
	return condition{
		fields: c,
		name:   wordsOf(name[strings.LastIndexAny(name, "/.")+1:]),
		status: strings.ToLower(fmt.Sprint(cmp.Or(c.get("status"), any("unknown")))),
		reason: wordsOf(c.text("reason")),
	}
}

// String reads "not ready: why" or "Synced is false: why".
func (c condition) String() string {
	subject := c.text("type") + " is " + c.status
	if c.is("ready") && c.status != "true" {
		subject = "not ready"
	}
	return strings.TrimSuffix(subject+": "+c.explanation(), ": ")
}

func (c condition) is(name string) bool { return slices.Equal(c.name, words{name}) }

func (c condition) isReady() bool { return c.is("ready") && c.status == "true" }

func (c condition) saysPaused() bool {
	if c.status == "true" {
		return c.name.endIn(pauseWords...)
	}
	return c.isPositive() && c.reason.endIn(pauseWords...)
}

// isNegative reports whether the condition is true when something is wrong, as Degraded and InvalidSpec are.
func (c condition) isNegative() bool {
	return !c.isPositive() && c.name.sayFailure()
}

// isPositive reports whether the condition is true when all is well, as Ready and DatabaseSynced are.
func (c condition) isPositive() bool {
	return c.name.endIn(successWords...) || c.name.say("resolved")
}

// isVerdict reports whether the condition is false only after the controller has tried and failed. Ready and its like
// are false from the start.
func (c condition) isVerdict() bool {
	return c.name.endIn("accepted", "admitted", "compliant", "healthy", "succeeded", "success", "valid") ||
		c.name.say("resolved")
}

// failed reports whether a condition shows a failure, and not just work that is unfinished.
func (c condition) failed() bool {
	severity := c.text("severity")
	switch {
	case severity == "Info":
		return false
	case c.status == "true" && c.isNegative(), c.status == "failed", c.status == "error":
		return true
	case c.status == "true":
		// NotReady and Complete leave it to the reason to say how things went.
		return (c.name.deny("ready") || c.name.endIn("complete", "completed", "finished")) && c.reason.sayFailure()
	case c.status != "false" || c.isNegative():
		return false
	case severity == "Error", c.reason.sayFailure():
		return true
	case !c.isPositive() || c.reason.sayProgress():
		return false
	}
	return c.isVerdict() || wordsOf(c.text("message")).say("error", "failed")
}

// isWorking reports whether a condition such as Reconciling says that work goes on. A Deployment's Progressing stays
// true after the rollout, with a reason that says so, and many operators copy that.
func (c condition) isWorking() bool {
	finished := c.reason.endIn("available", "complete", "completed", "succeeded")
	return c.status == "true" && (c.name.endIn(progressWords...) && !finished || c.name.deny("ready"))
}

type conditionSet []condition

func readConditions(all []fields) (read conditionSet) {
	for _, c := range all {
		read = append(read, newCondition(c))
	}
	return read
}

// conditionsOf returns an object's conditions. If it has none of its own, it returns those in the lists of its
// status, where a route or a policy has a set for each gateway.
func conditionsOf(o fields) conditionSet {
	status := o.part("status")
	if own := status.list("conditions"); len(own) > 0 {
		return readConditions(own)
	}

	var current, stale conditionSet
	for _, key := range status.keys() {
		for _, part := range append(status.list(key), status.part(key)) {
			if set := readConditions(part.list("conditions")); set.lag(o) {
				stale = append(stale, set...)
			} else {
				current = append(current, set...)
			}
		}
	}
	// A controller that no longer serves the object leaves its last conditions behind.
	if len(current) > 0 {
		return current
	}
	return stale
}

// summary returns the condition that sums up the others, or the zero condition if there is none.
func (all conditionSet) summary() condition {
	for _, name := range []string{"ready", "completed", "complete", "succeeded", "successful", "available"} {
		if i := slices.IndexFunc(all, func(c condition) bool { return c.is(name) }); i >= 0 {
			return all[i]
		}
	}
	return condition{}
}

// lag reports whether the conditions describe an earlier spec. One that is not the summary may keep its generation
// for as long as it does not change, so without a summary the newest counts.
func (all conditionSet) lag(o fields) bool {
	if observed := all.summary().get("observedGeneration"); observed != nil {
		return o.lags(observed)
	}
	var newest int64
	for _, c := range all {
		observed, _ := c.number("observedGeneration")
		newest = max(newest, observed)
	}
	return newest > 0 && o.lags(newest)
}

func (all conditionSet) sign() (sign Result) {
	summary := all.summary()
	// The summary goes first, so that its message is the one that is shown.
	for _, c := range slices.Concat(conditionSet{summary}, all) {
		sign = worst(sign, c.sign(summary))
	}
	return sign
}

func (c condition) sign(summary condition) Result {
	switch {
	case c.fields == nil:
		return noSign
	case c.failed():
		return degraded("%s", c)
	case c.isWorking() && (!c.is("progressing") || !summary.isReady()):
		return progressing("%s", c)
	case !c.isPositive():
		return noSign
	case c.status == "true":
		return healthy
	case summary.status == "true" && c.text("type") != summary.text("type"), c.name.endIn("active"):
		// Beside a true summary, a false condition often names a feature that is not in use. Active is false at rest.
		return noSign
	}
	return progressing("%s", c)
}

// hasTrue reports whether a condition of one of some types is true.
func (all conditionSet) hasTrue(types []string) bool {
	return slices.ContainsFunc(all, func(c condition) bool {
		return c.status == "true" && slices.Contains(types, c.text("type"))
	})
}

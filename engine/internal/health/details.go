package health

import (
	"cmp"
)

// This file reads the fields of a status that are neither conditions nor phases.

// flagSign reads the fields of a status that say yes or no.
func flagSign(status fields) (sign Result) {
	for _, name := range []string{"healthy", "ready", "readyToUse", "valid"} {
		switch value := status.get(name); {
		case value == true:
			sign = worst(sign, healthy)
		case value == false && (name == "healthy" || name == "valid"):
			sign = worst(sign, degraded("not %s", name))
		case value == false:
			sign = worst(sign, progressing("not ready"))
		}
	}
	return sign
}

// errorSign reads the fields in which controllers put an error, such as errorMessage and validationErrors.
func errorSign(status fields) Result {
	for _, key := range status.keys() {
		name := wordsOf(key)
		isError := name.say("error", "errors", "failed", "failure") &&
			name.endIn("error", "errors", "failed", "description", "message", "reason")
		if !isError || name.say(notThePresent...) {
			continue
		}
		if status.flag(key) {
			return degraded("failed")
		}
		if text := errorText(status.get(key)); text != "" {
			return degraded("failed: %s", text)
		}
	}
	return noSign
}

// errorText reads an error that is text, an object with a message, or a list of either.
func errorText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case map[string]any:
		return fields(value).explanation()
	case []any:
		if len(value) > 0 {
			return errorText(value[0])
		}
	}
	return ""
}

// explanationSign is the last resort, for a status whose state is a code, an unknown word or absent. As with a Pod, a
// state comes with a reason only if something is wrong.
func explanationSign(status fields) Result {
	reason, message := status.text("reason"), status.text("message")
	hasState := status.get("state") != nil || status.get("phase") != nil
	switch {
	case wordsOf(reason + " " + message).sayFailure():
		return degraded("%s", status.explanation())
	case hasState && reason != "" && !wordsOf(reason).say(successWords...):
		return degraded("%s", reason)
	}
	return noSign
}

// replicaSign reads the counters that operators copy from Deployment and DaemonSet. An absent counter says nothing,
// since it may be zero or never written.
func replicaSign(o fields) Result {
	wanted, inSpec := o.number("spec", "replicas")
	if !inSpec {
		wanted = cmp.Or(o.statusCount("desiredReplicas"), o.statusCount("replicas"),
			o.statusCount("desiredNumberScheduled"))
	}
	isShort := func(counter string) bool {
		n, reported := o.number("status", counter)
		return reported && n < wanted
	}
	switch {
	case isShort("updatedReplicas"), isShort("updatedNumberScheduled"):
		return updating
	case isShort("readyReplicas"), isShort("availableReplicas"), isShort("numberReady"):
		return unavailable
	}
	return noSign
}

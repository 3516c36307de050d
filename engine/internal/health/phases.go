package health

import "cmp"

// phaseFields are the names under which a status sums up the object in a word.
var phaseFields = []string{
	"phase", "state", "status", "health", "currentPhase", "currentState", "currentStatus", "overallStatus",
}

// phaseSign reads the fields that sum up an object.
func phaseSign(o fields) (sign Result) {
	status := o.part("status")
	for _, name := range phaseFields {
		// A backup that is Running has not succeeded yet, but a database that is Running has.
		if runsOnce(o) && wordsOf(status.text(name)).say("running") {
			return progressing("running")
		}
		sign = worst(sign, readPhase(status, name))
	}
	return sign
}

// runsOnce reports whether an object's kind names a piece of work that ends, as Backup and PipelineRun do.
func runsOnce(o fields) bool {
	kind := wordsOf(o.text("kind"))
	return kind.endIn("backup", "job", "migration", "restore", "run", "snapshot") &&
		!kind.say("cron", "recurring", "scheduled")
}

// readPhase reads one field that holds a phase. A word that is not known says nothing.
func readPhase(status fields, name string) Result {
	const format = "its %s is %s"
	value := status.text(name)
	switch phase := wordsOf(value); {
	case phase.sayFailure(), phase.say("red", "warning"):
		detail := cmp.Or(status.text("message"), status.text("error"), status.text("reason"))
		return degraded(format+": %s", name, value, detail)
	case phase.sayProgress(), phase.deny(successWords...), phase.say("new", "unavailable", "yellow"):
		return progressing(format, name, value)
	case phase.say(pauseWords...):
		return paused(format, name, value)
	case phase.say("unknown"):
		return unknown(format, name, value)
	case phase.say(successWords...), phase.say(settledWords...):
		return healthy
	}
	return noSign
}

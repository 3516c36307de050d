package health

// This file reads phases under other names, such as updateStatus or synced, and those in the parts of a status, such
// as jobStatus.state.

// notThePresent lists the words in the name of a field that describes another time, or a thing outside the cluster.
var notThePresent = []string{"desired", "history", "last", "previous", "provider", "spec", "target"}

// partsSign is for an object that does not sum itself up.
func partsSign(status fields) (sign Result) {
	for _, p := range phasesWithin(status, partLevels) {
		sign = worst(sign, readPhase(p.part, p.key), errorSign(p.part))
	}
	return sign
}

// brokenPart finds a part that has failed. Only the plainest words count, since they overrule the object's summary.
func brokenPart(status fields) Result {
	for _, p := range phasesWithin(status, partLevels) {
		if wordsOf(p.part.text(p.key)).endIn("degraded", "err", "error", "failed", "failure", "unhealthy") {
			return readPhase(p.part, p.key)
		}
	}
	return noSign
}

// phasePlace is a field that holds a phase.
type phasePlace struct {
	part fields
	key  string
}

// partLevels reaches a map of components that each have a state.
const partLevels = 2

func phasesWithin(part fields, levels int) (places []phasePlace) {
	for _, key := range part.keys() {
		name := wordsOf(key)
		if name.say(notThePresent...) {
			continue
		}
		holdsPhase := name.endIn("health", "phase", "result", "state", "status") || name.endIn(successWords...)
		if holdsPhase && part.text(key) != "" {
			places = append(places, phasePlace{part, key})
		}
		if levels == 0 {
			continue
		}

		places = append(places, phasesWithin(part.part(key), levels-1)...)
		// Other lists often hold past runs, of which some have failed.
		if name.endIn("status", "statuses") {
			for _, item := range part.list(key) {
				places = append(places, phasesWithin(item, levels-1)...)
			}
		}
	}
	return places
}

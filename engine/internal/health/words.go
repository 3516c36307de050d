package health

import (
	"regexp"
	"slices"
	"strings"
)

// Operators share no list of condition types, reasons or phases, but they build them from the same few words. These
// lists hold only words that many operators use in the same sense.
var (
	failureWords = strings.Fields(`
		aborted backoff bad broken canceled cancelled cannot conflict conflicted crash crashed critical degraded
		denied err error errored errors exceeded exception expired fail failed failing failure failures fatal faulted
		forbidden invalid lost misconfigured refused rejected stalled terminal timeout unable unauthorized unhealthy
		unreachable unrecoverable unschedulable unsuccessful unsupported violation`)

	// progressWords name work that ends. Words such as "running" and "replicating" may name a steady state.
	progressWords = strings.Fields(`
		applying awaiting bootstrapping building configuring creating deleting deploying init initialising initializing
		inprogress installing issuing migrating pausing pending preparing processing progress progressing provisioning
		queued reconciling recovering restarting restoring resuming retrying rolling scaling scheduling starting
		stopping submitted terminating updating upgrading waiting`)

	pauseWords = strings.Fields(`halted hibernated paused stopped suspended`)

	// settledWords name a phase in which all is well, but say nothing in the type of a condition.
	settledWords = strings.Fields(`
		allocated approved attached detached disabled enabled idle issued latest normal passed processed published
		registered serving stable started sync true up updated`)

	successWords = strings.Fields(`
		accepted active admitted applied available bound complete completed compliant configured connected created
		deployed done established exists finished green healthy initialized installed ok online operational
		programmed provisioned ready reconciled running scheduled succeeded success successful synced synchronized
		valid`)

	negations = strings.Fields(`no non not without`)
)

// words is a name or a sentence, cut into lower-case words.
type words []string

var (
	word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	// acronymEnd matches the place where a word follows an acronym, as in TLSError.
	acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
	// compounds are written as one word or as two.
	compounds = strings.NewReplacer("BackOff", "Backoff", "TimedOut", "Timeout", "timed out", "timeout")
)

// wordsOf reads ReconcileFailed, RECONCILE_FAILED and "reconcile failed" alike.
func wordsOf(text string) words {
	text = acronymEnd.ReplaceAllString(compounds.Replace(text), "$1 $2")
	all := word.FindAllString(text, -1)
	for i := range all {
		all[i] = strings.ToLower(all[i])
	}
	return all
}

// say reports whether one of some words is there with no negation before it. NoErrors does not say "errors".
func (w words) say(choices ...string) bool { return w.find(choices, false) }

// deny reports whether one of some words is there with a negation before it. NotReady denies "ready".
func (w words) deny(choices ...string) bool { return w.find(choices, true) }

func (w words) find(choices []string, negated bool) bool {
	for i, word := range w {
		isNegated := i > 0 && slices.Contains(negations, w[i-1])
		if isNegated == negated && slices.Contains(choices, word) {
			return true
		}
	}
	return false
}

// endIn reports whether the last word is one of some, with no negation before it.
func (w words) endIn(choices ...string) bool {
	return len(w) > 0 && slices.Contains(choices, w[len(w)-1]) && !w.deny(w[len(w)-1])
}

func (w words) sayFailure() bool {
	return w.say(failureWords...) || w.deny("found", "valid", "allowed", "permitted", "supported", "compliant")
}

func (w words) sayProgress() bool { return w.say(progressWords...) }

package health

import "cmp"

// rollout is the Rollout of Argo Rollouts. A pause is a step of the release, so a wave waits for it with no limit.
func rollout(o fields) Result {
	message := o.text("status", "message")
	// With a workloadRef the pod template is in a Deployment, whose generation is followed apart.
	workload := o.annotation("rollout.argoproj.io/workload-generation")
	workloadLags := workload != "" && workload != o.text("status", "workloadObservedGeneration")
	switch phase := o.text("status", "phase"); {
	case len(o.part("status")) == 0:
		return unreported
	case o.lags(o.get("status", "observedGeneration")), workloadLags:
		return waitingForController
	case phase == "":
		return rolloutWithoutPhase(o)
	case phase == "Healthy":
		return healthy
	case phase == "Degraded":
		return degraded("the rollout failed: %s", message)
	case phase == "Paused":
		return suspended("the rollout is paused: %s", message)
	}
	return updating
}

// rolloutWithoutPhase judges the status that controllers wrote before version 1.0.
func rolloutWithoutPhase(o fields) Result {
	progress, invalid := o.condition("Progressing"), o.condition("InvalidSpec")
	wanted, _ := o.number("spec", "replicas")
	updated := o.statusCount("updatedReplicas")
	blueGreen := o.get("spec", "strategy", "blueGreen") != nil
	serving := cmp.Or(
		o.text("status", "blueGreen", "activeSelector"),
		o.text("status", "stableRS"),
		o.text("status", "canary", "stableRS"),
	)
	switch {
	case invalid.isTrue():
		return degraded("its spec is invalid: %s", invalid.explanation())
	case o.flag("status", "abort"), wordsOf(progress.text("reason")).sayFailure():
		return degraded("the rollout failed: %s", progress.explanation())
	case o.flag("spec", "paused"), len(o.list("status", "pauseConditions")) > 0:
		return suspended("the rollout is paused")
	case updated < wanted, serving == "", serving != o.text("status", "currentPodHash"):
		return updating
	case !blueGreen && o.statusCount("replicas") > updated:
		// Only a blue-green rollout keeps its old pods for a while after it has ended.
		return updating
	case o.statusCount("availableReplicas") < updated:
		return unavailable
	}
	return healthy
}

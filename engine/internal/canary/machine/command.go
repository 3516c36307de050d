package machine

import "github.com/reckon-cd/reckon/store/model"

// runCommand carries out an operator's command, or says why it does not apply.
func (t *tick) runCommand() {
	s := &t.State
	switch {
	case t.Removing || !s.Switched:
		t.Refused = "it is being set up or removed; wait for that"
	case t.Command == Abort:
		t.abort()
	case t.Target.Version == s.Primary:
		t.Refused = "the primary holds the target's version already; commit another"
	case t.Incomplete && t.Target.Version != s.Candidate:
		t.Refused = "a sync has written only a part of the target's version; wait for it, or see 'reckon syncs'"
	case t.Command == Retry && !s.Phase.Idle():
		t.Refused = "a run is under way; abort it first"
	case t.Command == Retry:
		t.startRun("an operator's retry")
	case t.analysing() && t.Target.Version == s.Candidate:
		t.promote("an operator asked")
	default:
		t.startRun("an operator")
		t.promote("an operator asked")
	}
}

func (t *tick) abort() {
	switch {
	case t.promoting() || t.promotionFailed():
		t.revertPrimary()
	case t.analysing():
		// The primary has not been touched yet.
	case IsPending(t.State, t.Target.Version):
		// The pending version gets a run of its own, so that it counts as failed and does not start later.
		t.startRun("an operator")
	default:
		t.Refused = "no run is under way or pending; there is nothing to abort"
		return
	}
	t.endRun(model.RolledBack, "aborted by an operator")
}

func (t *tick) analysing() bool {
	return t.State.Phase == model.Analysing || t.State.Phase == model.WaitingPromotion
}

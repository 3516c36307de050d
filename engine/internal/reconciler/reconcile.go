package reconciler

import (
	"github.com/reckon-cd/reckon/engine/internal/plan"
)

// reconcile takes an observation to its end: it decides, records, and starts
// what is due. again is set if the decision needs a newer look at the cluster.
func (r *Reconciler) reconcile(o *observation) (again bool, err error) {
	r.updateCache(o)
	r.updateCauses(o)
	s := r.gatherFacts(o)

	// If git has dropped an object, the other applications are asked whether they want it.
	s.facts.Proof = r.prove(s.facts, o.request.operator)
	r.pollClaimants(s.facts)

	decision := plan.Decide(s.facts)
	if !o.freshEnough(decision) {
		return true, nil
	}

	// The comparison goes first, so that the history shows a drift before its heal.
	if err := r.record(s, decision); err != nil {
		return false, err
	}
	r.watchObjects(s)
	if err := r.act(s, decision); err != nil {
		return false, err
	}
	if o.request.operator != nil {
		r.startRequestedSync(s)
	}
	r.startCleanup()
	r.tellParent()
	r.tellDependents(s)
	r.keepBaseline(s, decision)

	if s.facts.AwaitsProof() && o.request.operator == nil {
		// Whoever waits is told once the other applications have answered, and a sync could begin.
		r.compares.parked, o.request.waiters = o.request.waiters, nil
	}
	return false, nil
}

// updateCache makes what an observation has seen the application's own.
func (r *Reconciler) updateCache(o *observation) {
	if o.known.Cache == nil {
		// The cluster was not read.
		return
	}
	r.memory.learn(o.known)
	r.compares.checked = o.checked
	for _, d := range o.drifts {
		r.deps.Metrics.Drifted(r.name, d.Type)
		if !d.Repeated {
			r.log.Info("drift", "object", d.Key.String(), "type", d.Type, "manager", d.Manager, "fields", len(d.Fields))
		}
	}
}

// act does what automation has decided.
func (r *Reconciler) act(s *decisionInput, d plan.Decision) error {
	r.wakeIn(d.Wake)
	r.wakeIn(s.facts.Proof.Grace)
	r.wakeIn(r.syncs.stuckIn())
	r.wakeIn(plan.TrialWake(s.facts))
	r.wakeForCheckup()
	if d.Supersede != "" {
		r.syncs.main.sync.Supersede(d.Supersede)
	}
	if d.Trigger == "" {
		r.log.Debug("no sync", "reason", d.Reason)
		return nil
	}

	input := s.syncInputFor(d)
	_, err := r.startSync(s.observation.request.withProgress(r.loop.jobContext), d, input)
	if err == nil {
		r.syncs.refused = refusal{render: d.Revision.ID, why: d.Refusal}
	}
	return err
}

package reconciler

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// proofGrace is how long a new revision waits for the other applications to answer, before it is
// applied without its prunes. A one-shot run waits as long as they may take, since it has no next poll.
const proofGrace = 5 * time.Second

// proof is the asking of the other applications about one load: may an object that
// this one has dropped be pruned, and may one that it has gained be taken over?
type proof struct {
	subject  proofSubject
	question claims.Question
	since    time.Time

	// cancel is set while a gathering runs, and awaited names those it waits for.
	cancel  context.CancelFunc
	awaited []string
	// evidence is from the last gathering that ended well, and err from the last that did not.
	evidence *claims.Evidence
	err      error
	// incomplete is set if someone could not answer, and askAgain once they are to be asked again.
	incomplete, askAgain bool
	// polled holds the claims for which an application has been asked to poll ahead of its schedule.
	polled map[plan.Claim]bool
}

// proofSubject is what a proof is about. Another subject needs another proof.
type proofSubject struct {
	config *api.AppConfig
	commit model.Commit
	render string
}

func (r *Reconciler) proofSubject() proofSubject {
	return proofSubject{config: r.config, commit: r.loads.last.commit, render: r.memory.state.TargetRevision.ID}
}

func (r *Reconciler) dropOutdatedProof() {
	if r.proof != nil && r.proof.subject != r.proofSubject() {
		r.dropProof()
	}
}

func (r *Reconciler) dropProof() {
	if r.proof.cancel != nil {
		r.proof.cancel()
	}
	r.proof = nil
}

// renewIfIncomplete has those who could not answer asked again, at each git poll. p may be nil.
func (p *proof) renewIfIncomplete(load loadAttempt) {
	if p != nil && p.incomplete && p.cancel == nil {
		p.askAgain = true
		p.question.AskedAt, p.question.LoadedAt = load.askedAt, load.endedAt
	}
}

// current reports whether the evidence has all that the registry knows.
func (p *proof) current(registry *claims.Registry) bool {
	return p.evidence != nil && !p.askAgain && p.evidence.Version == registry.Version()
}

// prove says how far the other applications have answered, and asks them if a decision depends on that.
func (r *Reconciler) prove(f plan.Facts, operator *syncRequest) plan.Proof {
	automated := plan.NeedsProof(f)
	if !automated && !operator.needsProof(f) {
		if p := r.proof; p != nil && p.cancel == nil && !p.current(r.deps.Claims) {
			r.dropProof()
		}
		return plan.Proof{}
	}
	if r.loads.last.config != r.config {
		// The question is as of a commit, which the load under this configuration will bring.
		return plan.Proof{Pending: true}
	}

	if r.proof == nil {
		r.proof = &proof{
			subject: r.proofSubject(), question: r.question(), since: time.Now(), polled: map[plan.Claim]bool{},
		}
	}
	p := r.proof
	failed := p.err != nil && !p.askAgain
	if p.cancel == nil && !p.current(r.deps.Claims) && !failed {
		r.startGathering(p)
	}

	proof := plan.Proof{Pending: p.cancel != nil || failed || len(p.evidence.Awaited) > 0}
	if p.cancel == nil {
		p.incomplete = proof.Pending || slices.ContainsFunc(f.Target.Extras, isPossiblyClaimed)
	} else if automated {
		proof.Grace = max(0, r.proofGrace()-time.Since(p.since))
	}
	return proof
}

func isPossiblyClaimed(e plan.Extra) bool { return e.Claim.Kind == plan.Possible }

func (r *Reconciler) proofGrace() time.Duration {
	if r.loop.mode == Continuous {
		return proofGrace
	}
	return claims.Patience
}

func (r *Reconciler) question() claims.Question {
	app, state, load := r.config.App, r.memory.state, r.loads.last
	before := state.PrunedTo
	if len(before) == 0 {
		before = state.AppliedRevision.Commit.Revisions()
	}
	return claims.Question{
		Asker: r.claimant, Revisions: app.ByRef(load.commit.Revisions()), Before: app.ByRef(before),
		AskedAt: load.askedAt, LoadedAt: load.endedAt,
	}
}

func (r *Reconciler) startGathering(p *proof) {
	ctx, cancel := context.WithCancel(r.loop.jobContext)
	p.cancel, p.askAgain, p.err, p.awaited = cancel, false, nil, nil
	question := p.question
	question.Earlier = p.evidence
	r.startJob(Lane{}, func() message {
		defer cancel()
		result := gathered{proof: p}
		result.err = panics.Call(func() (err error) {
			result.evidence, err = r.deps.Claims.Gather(ctx, question, func(awaited []string) {
				r.inbox.post(gatheringWaits{proof: p, awaited: awaited})
			})
			return err
		})
		return result
	})
}

type gatheringWaits struct {
	proof   *proof
	awaited []string
}

func (m gatheringWaits) deliver(r *Reconciler) {
	changed := !slices.Equal(m.proof.awaited, m.awaited)
	m.proof.awaited = m.awaited
	if changed && m.proof == r.proof && time.Since(m.proof.since) >= r.proofGrace() {
		// The condition names them.
		r.wake()
	}
}

type gathered struct {
	proof    *proof
	evidence *claims.Evidence
	err      error
}

func (m gathered) deliver(r *Reconciler) {
	p := m.proof
	p.cancel, p.err = nil, m.err
	if m.err == nil {
		p.evidence, p.awaited = m.evidence, m.evidence.Awaited
	}
	r.wake()
	r.announceProgress()
}

// pollClaimants asks each application that will take over an object to poll now, since nobody heals it until then.
// An application that holds a prune by failing to load polls too, so that its own status shows the error.
func (r *Reconciler) pollClaimants(f plan.Facts) {
	if r.proof == nil || f.Target == nil || r.loop.mode != Continuous {
		return
	}
	for _, e := range f.Target.Extras {
		mustPoll := e.Claim.Kind == plan.HandOver || e.Claim.Kind == plan.Possible
		if mustPoll && !r.proof.polled[e.Claim] {
			r.proof.polled[e.Claim] = true
			r.deps.Claims.Poll(e.Claim.App)
		}
	}
}

// refreshClaims gives the other applications a moment to say what they want now.
// It is for a rollback, which must work without git and so cannot insist on an answer.
func (r *Reconciler) refreshClaims(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, proofGrace)
	defer cancel()
	question := claims.Question{Asker: r.newest.Load().claimant, AskedAt: time.Now(), LoadedAt: time.Now()}
	// The answers that come are in the registry.
	_, _ = r.deps.Claims.Gather(ctx, question, func([]string) {})
}

func (r *Reconciler) otherClaims() otherClaims {
	others := otherClaims{registry: r.deps.Claims, self: r.claimant}
	if r.proof != nil {
		others.evidence = r.proof.evidence
	}
	return others
}

// watchClaims has the application woken by a change of claims, for as long as one could matter to it. c may be nil.
func (r *Reconciler) watchClaims(c *live.Comparison) {
	var notify func()
	if c != nil && (len(c.Extras) > 0 || len(c.Owners()) > 0) {
		notify = r.Wake
	}
	r.deps.Claims.Watch(r.name, notify)
}

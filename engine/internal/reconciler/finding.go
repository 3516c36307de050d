package reconciler

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// describer puts a comparison into words, for the history and for 'reckon status'. It changes nothing.
type describer struct {
	name, target   string
	config         *api.AppConfig
	input          *decisionInput
	decision       plan.Decision
	syncs          *syncState
	cleanups       *cleanupState
	board          *children.Board
	causes         *diagnose.Tracker
	nodeConditions []model.Condition
	// proof may be nil.
	proof *proof
	// cleanupWaits says why a cleanup must wait, if the application has some health.
	cleanupWaits func(model.Cleanup, model.Health) string
}

func (r *Reconciler) describer(s *decisionInput, d plan.Decision) describer {
	return describer{
		name: r.name, target: r.target.Name(), config: r.config, input: s, decision: d,
		syncs: &r.syncs, cleanups: &r.cleanups, board: r.deps.Children.Board, proof: r.proof,
		causes: &r.causes.tracker, cleanupWaits: r.cleanupWaits, nodeConditions: r.deps.NodeConditions(),
	}
}

// finding is the comparison as it is recorded. Any error makes the sync status Unknown.
func (d describer) finding() model.Finding {
	state, level := d.input.facts.State, d.input.observation.request.Level
	commit := state.TargetRevision.Commit
	f := model.Finding{
		Check: model.Check{App: d.name, Level: level}, Commit: commit, LastGoodCommit: commit,
		Outcome: model.Outcome{
			Target: d.target, Sync: model.SyncUnknown, Health: model.HealthUnknown, Unobserved: true,
		},
	}
	o := &f.Outcome
	if d.input.target != nil {
		f.Resources, o.Sync = d.resources()
		o.Health, o.Unobserved = d.health(), false
		f.Causes, f.Images = d.causes.Causes(), d.images()
	}
	compared := o.Sync
	f.NoRevisionRuns = compared == model.OutOfSync && plan.DepartsFromApplied(d.input.facts)

	errorConditions := d.errorConditions()
	if len(errorConditions) > 0 {
		o.Sync, o.Error = model.SyncUnknown, errorConditions[0].Message
	}
	o.Conditions = slices.Concat(errorConditions, d.otherConditions(compared, o.Health))

	if state.LoadError != "" && d.config.Removal == nil {
		f.Commit = state.LoadCommit
		if commit.SHA != "" {
			o.LastGood = &model.LastGood{Revision: commit.SHA, Sync: compared}
		}
	}
	o.Revision, o.Revisions = f.Commit.SHA, f.Commit.Revisions()
	f.Reconciled = level == model.Latest && o.Error == "" && state.LoadError == ""
	return f
}

// shown lists the objects that the status speaks of. One that another application
// is about to take over is already that one's business.
func (d describer) shown() []*live.Item {
	target := d.input.target
	items := slices.Clone(target.live.Wanted)
	for i, it := range target.live.Extras {
		if target.facts.Extras[i].Claim.Kind != plan.HandOver {
			items = append(items, it)
		}
	}
	return items
}

// resources describes each object, and returns the worst sync status of those that count.
func (d describer) resources() ([]model.Resource, model.SyncStatus) {
	items := d.shown()
	resources, worst := make([]model.Resource, 0, len(items)), model.Synced
	for _, it := range items {
		resource := d.resource(it)
		resources = append(resources, resource)
		if ignored := resource.Difference == model.Extra && it.Live.Extraneous; !ignored {
			worst = worst.Worse(resource.Sync)
		}
	}
	slices.SortFunc(resources, func(a, b model.Resource) int { return a.Compare(b.ResourceKey) })
	return resources, worst
}

func (d describer) resource(it *live.Item) model.Resource {
	if it.Err != nil {
		message := model.Clip(it.Err.Error())
		return model.Resource{
			ResourceKey: it.Key, Sync: model.SyncUnknown, Health: model.HealthUnknown, Message: message,
		}
	}

	r := model.Resource{ResourceKey: it.Key, Sync: model.OutOfSync}
	r.Health, r.Message = healthOf(it, d.causes)
	switch verdict := it.Verdict(); {
	case it.IsExtra():
		r.Difference = model.Extra
		if s := d.input; d.config.Removal == nil {
			r.Message = cmp.Or(plan.KeepReason(s.facts, s.builder.extra(it), plan.Unattended), r.Message)
		}
	case !it.Exists():
		r.Difference = model.Absent
		if it.Undefined {
			r.Message = it.NotServed().Error()
		}
	case !verdict.Matches():
		r.Difference, r.Fields = model.Changed, verdict.Fields
		r.Message = cmp.Or(verdict.Rejection, r.Message)
	default:
		r.Sync = model.Synced
	}
	return r
}

// health is the worst of the live objects'. Absent ones count only if all are.
func (d describer) health() model.Health {
	worst, anyExists := model.Healthy, false
	ifNoneExists := model.Missing
	for _, it := range d.shown() {
		switch {
		case it.Err != nil && !it.Forbidden():
			return model.HealthUnknown
		case it.Err != nil:
			// reckon does not look for an object that the project forbids, so it may well be there.
			ifNoneExists = model.HealthUnknown
		case it.Exists() && !it.Live.IgnoreHealth:
			health, _ := healthOf(it, d.causes)
			worst = worst.Worse(health)
		}
		anyExists = anyExists || it.Exists()
	}
	if !anyExists && len(d.input.target.live.Wanted) > 0 {
		return ifNoneExists
	}
	switch check := d.input.check; {
	case check.Reason == "":
		return worst
	case check.Pending:
		return worst.Worse(model.Progressing)
	}
	return worst.Worse(model.Degraded)
}

// images lists those that the live objects name.
func (d describer) images() (images []string) {
	for _, it := range d.shown() {
		if it.Exists() {
			images = append(images, it.Live.Images...)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// crashMessage is the same whether or not the container happens to be up, so that a crash loop is one row of history.
const crashMessage = "a container keeps crashing"

// healthOf returns an existing object's health and its message, allowing for what its pods have shown.
func healthOf(it *live.Item, tracker *diagnose.Tracker) (model.Health, string) {
	health := it.Live.Health
	if (health == model.Healthy || health == model.Progressing) && tracker.IsCrashing(it.Key) {
		return model.Progressing, crashMessage
	}
	return health, it.Live.Message
}

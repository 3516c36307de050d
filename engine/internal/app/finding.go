package app

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// finding words what the pass has seen. Any error makes the sync status Unknown.
func (p *pass) finding() model.Finding {
	head := p.next.TargetRevision.Commit
	f := model.Finding{
		Check: model.Check{App: p.name, Level: p.req.Level}, Commit: head, LastGoodCommit: head,
		Outcome: model.Outcome{
			Target: p.Target.Name(), Sync: model.SyncUnknown, Health: model.HealthUnknown, Unobserved: p.head == nil,
		},
	}
	o := &f.Outcome
	if p.head != nil {
		f.Resources = p.resources()
		o.Sync, o.Health = model.Synced, p.health()
		for _, r := range f.Resources {
			if r.Difference != model.Extra || !slices.ContainsFunc(p.head.extras, func(it *item) bool { return it.key == r.ResourceKey && it.live.Extraneous }) {
				o.Sync = o.Sync.Worse(r.Sync)
			}
		}
	}
	compared := o.Sync

	o.Conditions = p.errorConditions()
	if len(o.Conditions) > 0 {
		o.Sync, o.Error = model.SyncUnknown, o.Conditions[0].Message
	}
	if p.next.LoadError != "" && !p.removing {
		if f.Commit = p.next.LoadCommit; head.SHA != "" {
			o.LastGood = &model.LastGood{Revision: head.SHA, Sync: compared}
		}
	}
	o.Revision, o.Revisions = f.Commit.SHA, f.Commit.Revisions()
	if p.removing {
		o.Conditions = slices.Concat(o.Conditions, p.leavingConditions(), p.waitConditions())
	} else {
		o.Conditions = slices.Concat(o.Conditions, p.holdConditions(compared), p.waitConditions(), p.otherConditions(compared))
	}
	o.Conditions = append(o.Conditions, p.placementConditions(o.Health)...)
	f.Reconciled = p.req.Level == model.Latest && o.Error == "" && p.next.LoadError == ""
	return f
}

func (p *pass) errorConditions() (conditions []model.Condition) {
	add := func(kind model.ConditionType, message string) {
		conditions = append(conditions, model.Condition{Type: kind, Message: message})
	}
	for _, problem := range p.config.Problems.Of(api.Error) {
		add(model.InvalidSpecError, problem.String())
	}
	if p.removing {
		// A removal needs neither its spec nor its source.
		conditions = nil
	} else if p.next.LoadError != "" && len(conditions) == 0 {
		add(model.ComparisonError, p.next.LoadError)
	}
	switch {
	case errors.Is(p.blind, cluster.ErrChanged):
		add(model.TargetChanged, p.blind.Error())
	case p.blind != nil && p.Target.Name() == "":
		add(model.NoValidTarget, p.blind.Error())
	case p.blind != nil:
		add(model.ComparisonError, Clip(p.blind.Error()))
	case p.head != nil && p.head.err() != nil:
		add(model.ComparisonError, p.head.err().Error())
	}
	return conditions
}

// holdConditions says what keeps automation back.
func (p *pass) holdConditions(compared model.SyncStatus) (conditions []model.Condition) {
	add := func(kind model.ConditionType, format string, values ...any) {
		conditions = append(conditions, model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)})
	}
	if s := p.next.Suspension; s.Until != 0 {
		add(model.SyncSuspended, "nothing is synced or healed%s, or 'reckon resume %s'", untilText(s.Until.Std()), p.name)
	} else if s.Since != 0 {
		add(model.SyncSuspended, "nothing is synced or healed until 'reckon resume %s'", p.name)
	}
	if p.next.Pinned {
		add(model.Pinned, "a rollback has pinned it to %s until 'reckon resume %s'", model.ShortSHA(p.next.AppliedRevision.Commit.SHA), p.name)
	}
	if p.config.Staged && p.next.TargetRevision.ID != p.next.AppliedRevision.ID && !p.granted() {
		add(model.SyncWaiting, "revision %s waits for its step; see 'reckon appsets %s'", model.ShortSHA(p.next.TargetRevision.Commit.SHA), api.SetName(p.config.Parent))
	}
	if block := p.config.Project.Block(p.config.App, time.Now()); block.Reason != "" && compared == model.OutOfSync {
		what := "a heal"
		if p.next.TargetRevision.ID != p.next.AppliedRevision.ID {
			what = "revision " + model.ShortSHA(p.next.TargetRevision.Commit.SHA)
		}
		add(model.SyncWindow, "%s is waiting%s: %s", what, untilText(block.Until), block.Reason)
	}
	return conditions
}

// waitConditions says what a running sync, or a prune, is waiting for.
func (p *pass) waitConditions() (conditions []model.Condition) {
	if op := p.running; op != nil && op.resting {
		conditions = append(conditions, model.Condition{Type: model.SyncWaiting, Message: fmt.Sprintf("sync %d is %s", op.sync.ID, op.sync.Message)})
	}
	if p.head == nil {
		return conditions
	}
	for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
		if s := p.Roster.Standing(ChildID(it.key, p.Target.Name())); inside(it.ref()) && s != nil && s.Alarm.Type != "" {
			conditions = append(conditions, s.Alarm)
		}
	}
	if held, _ := p.canaryHolds(); held && p.next.TargetRevision.ID != p.next.AppliedRevision.ID {
		conditions = append(conditions, model.Condition{Type: model.SyncWaiting, Message: "revision " + model.ShortSHA(p.next.TargetRevision.Commit.SHA) + " waits for a canary's promotion to end"})
	}
	return conditions
}

func untilText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " until " + t.UTC().Format(time.RFC3339)
}

func (p *pass) otherConditions(compared model.SyncStatus) (conditions []model.Condition) {
	add := func(kind model.ConditionType, format string, values ...any) {
		conditions = append(conditions, model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)})
	}
	if failure := p.next.Failure; failure.Count > 0 && (compared != model.Synced || !p.next.Complete) {
		if p.gaveUp() {
			failure.Message += "; retry.limit is reached, so commit a fix or run 'reckon sync " + p.name + "'"
		}
		add(model.SyncError, "%s", failure.Message)
	}
	if p.head != nil {
		if p.head.refusal != "" && p.head.err() == nil {
			add(model.SyncError, "%s", p.head.refusal)
		}
		if i := slices.IndexFunc(p.head.wanted, func(it *item) bool { return it.exists() && it.live.ScriptFailed }); i >= 0 {
			add(model.ComparisonError, "%s: %s; correct it in argocd-cm", p.head.wanted[i].key, p.head.wanted[i].live.Message)
		}
		if held := p.heldPrune(); held > 0 {
			add(model.PruneHeld, "git no longer has %d of the application's %d objects, too many to prune unattended; "+
				"check 'reckon diff %s', then run 'reckon sync %[3]s --prune'", held, max(held, p.next.PruneBase), p.name)
		}
		for _, it := range p.head.wanted {
			if p.pace.fighting(it.key) {
				rival := "something else"
				if manager := p.pace.heals[it.key].manager; manager != "" {
					rival = fmt.Sprintf("the field manager %q", manager)
				}
				add(model.HealBackoff, "%s keeps being changed by %s, so it is healed less often; stop that, or take the field out of git", it.key, rival)
			}
		}
		conditions = append(conditions, p.head.conditions...)
	}
	for _, problem := range p.config.Problems.Of(api.Warning) {
		add(model.ConfigWarning, "%s", problem)
	}
	return conditions
}

func (p *pass) resources() []model.Resource {
	resources := make([]model.Resource, 0, len(p.head.wanted)+len(p.head.extras))
	for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
		resources = append(resources, p.resource(it))
	}
	slices.SortFunc(resources, func(a, b model.Resource) int { return a.Compare(b.ResourceKey) })
	return resources
}

func (p *pass) resource(it *item) model.Resource {
	if it.err != nil {
		return model.Resource{ResourceKey: it.key, Sync: model.SyncUnknown, Health: model.HealthUnknown, Message: Clip(it.err.Error())}
	}
	r := model.Resource{ResourceKey: it.key, Sync: model.OutOfSync, Health: it.live.Health, Message: it.live.Message}
	switch verdict := it.verdict(); {
	case it.hash == "":
		if r.Difference = model.Extra; !p.removing {
			r.Message = cmp.Or(p.keep(it, plan.Unattended), r.Message)
		}
	case !it.exists():
		if r.Difference = model.Absent; it.undefined {
			r.Message = notServed(it).Error()
		}
	case !verdict.Matches():
		r.Difference, r.Fields, r.Message = model.Changed, verdict.Fields, cmp.Or(verdict.Rejection, r.Message)
	default:
		r.Sync = model.Synced
	}
	return r
}

func notServed(it *item) error {
	return fmt.Errorf("the cluster does not serve %s in %s; install its CustomResourceDefinition, or correct the apiVersion",
		it.key.Kind, it.kind().GroupVersion())
}

// health is the worst of the live objects'. Absent ones count only if all are.
func (p *pass) health() model.Health {
	worst, present := model.Healthy, false
	for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
		switch {
		case it.err != nil && !it.forbidden():
			return model.HealthUnknown
		case it.exists() && !it.live.IgnoreHealth:
			worst = worst.Worse(it.live.Health)
		}
		present = present || it.exists()
	}
	if !present && len(p.head.wanted) > 0 {
		return model.Missing
	}
	return worst
}

// logChange writes one line if the application's state differs from the last recorded.
func (a *App) logChange(now model.Outcome) {
	var before model.Outcome
	if a.recorded != nil {
		before = a.recorded.Outcome
	}
	if now.Sync == before.Sync && now.Health == before.Health && slices.Equal(now.Revisions, before.Revisions) &&
		slices.Equal(now.Conditions, before.Conditions) && lastGoodSync(now) == lastGoodSync(before) {
		return
	}
	log, attributes := a.log.Info, []any{"sync", now.Sync, "health", now.Health}
	if now.Revision != "" {
		attributes = append(attributes, "revision", model.ShortSHA(now.Revision))
	}
	if now.LastGood != nil {
		attributes = append(attributes, "lastGood", model.ShortSHA(now.LastGood.Revision)+"/"+string(now.LastGood.Sync))
	}
	for _, c := range now.Conditions {
		if !slices.Contains(before.Conditions, c) {
			log, attributes = a.log.Warn, append(attributes, string(c.Type), strings.Join(strings.Fields(c.Message), " "))
		}
	}
	log("state", attributes...)
}

func lastGoodSync(o model.Outcome) model.SyncStatus {
	if o.LastGood == nil {
		return ""
	}
	return o.LastGood.Sync
}

package reconciler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// A pod can go from starting to failing with no change of its workload, so no watch tells of that. The objects that
// are not Healthy are therefore examined at each poll, and a few more times in the minute after they change.
var earlyExaminations = backoff.Policy{First: time.Second, Longest: time.Minute}

const earlyExaminationCount = 6

// causeState is where the search for the causes of the application's troubles stands.
type causeState struct {
	tracker diagnose.Tracker
	// suspects identifies the objects that were last found to need examining, and their content.
	suspects []string
	// count is the number of examinations since those changed, and dueAt is when the next is due, or zero.
	count int
	dueAt time.Time
	// checkedAt is when the workloads of a revision on probation were last examined.
	checkedAt time.Time
}

// causeSearch is the part of an observation that looks for causes.
type causeSearch struct {
	examiner diagnose.Examiner
	// due is set if all suspects are to be examined.
	due bool
	// checkup is set if all workloads are to be examined, because their revision is on probation.
	checkup bool
	// crashing holds the objects that must be examined even if they read Healthy.
	crashing []model.ResourceKey
	hooks    []diagnose.Subject

	suspects []string
	reports  []diagnose.Report
}

func (r *Reconciler) newCauseSearch(req *request) causeSearch {
	c := &r.causes
	e := causeSearch{examiner: r.examiner(), due: req.Fresh || !c.dueAt.IsZero() && !time.Now().Before(c.dueAt)}
	wait, onProbation := r.nextCheckup()
	e.checkup = onProbation && wait <= 0
	for _, cause := range c.tracker.Causes() {
		if cause.IsCrash() {
			e.crashing = append(e.crashing, cause.ResourceKey)
		}
	}
	if s := r.syncs.main; s != nil && s.wait != nil {
		e.hooks = s.wait.Hooks
	}
	return e
}

func (r *Reconciler) nextCheckup() (wait time.Duration, onProbation bool) {
	return plan.NextCheckup(r.memory.state, r.config.RollbackDeadline(), r.causes.checkedAt, time.Now())
}

// examiner returns an Examiner that withComparisons must complete.
func (r *Reconciler) examiner() diagnose.Examiner {
	return diagnose.Examiner{
		Key: r.deps.Pipeline.Key, Render: r.memory.state.AppliedRevision.ID,
		Known: r.causes.tracker.Known(time.Now()), KeepLogs: r.config.Settings.History.Logs,
		Secrets: r.loader.SecretValuesInUse,
	}
}

// withComparisons gives an examiner the connection of the first comparison, and adds the secret values of all.
func withComparisons(examiner diagnose.Examiner, comparisons ...*live.Comparison) diagnose.Examiner {
	examiner.Conn = comparisons[0].Client.Conn
	ofEarlierRenders := examiner.Secrets
	examiner.Secrets = sync.OnceValues(func() ([]string, error) {
		// An old render that is damaged must not keep every cause from being found.
		all, _ := ofEarlierRenders()
		for _, c := range comparisons {
			if c == nil {
				continue
			}
			values, err := c.SecretValues()
			if err != nil {
				return nil, err
			}
			all = append(all, values...)
		}
		return all, nil
	})
	return examiner
}

// needsCause reports whether an object's health calls for a cause.
func needsCause(it *live.Item) bool {
	return it.Exists() && !it.Live.IgnoreHealth && it.Live.Health != model.Healthy && it.Live.Health != model.Suspended
}

// make runs in the observation's job. It makes no request if all is Healthy, but for a checkup. applied may be nil.
func (e *causeSearch) make(ctx context.Context, target, applied *live.Comparison, askedAt time.Time) {
	var subjects []diagnose.Subject
	for _, it := range target.Items() {
		crashing := it.Exists() && slices.Contains(e.crashing, it.Key)
		if !it.Exists() || live.IsInternal(it.Ref()) || it.Live.Unstarted || it.Live.Deleting {
			continue
		}
		if !needsCause(it) && !crashing {
			if e.checkup && it.Key.Group == "apps" && !it.Live.IgnoreHealth {
				subjects = append(subjects, diagnose.Subject{Ref: it.Ref(), ReadsHealthy: true})
			}
			continue
		}
		e.suspects = append(e.suspects, it.Key.String()+it.Live.Content)

		subject := diagnose.Subject{Ref: it.Ref(), ReadsHealthy: it.Live.Health == model.Healthy}
		if it.Live.Health == model.Degraded {
			subject.Degraded = &it.Live.Message
		}
		// A status of Degraded should never show without its cause, nor one of Healthy with a cause that is over.
		if e.due || it.ReadSince(askedAt) && (crashing || subject.Degraded != nil) {
			subjects = append(subjects, subject)
		}
	}
	for _, hook := range e.hooks {
		e.suspects = append(e.suspects, hook.Key.String())
		if e.due {
			subjects = append(subjects, hook)
		}
	}
	if len(subjects) > 0 {
		e.reports = withComparisons(e.examiner, target, applied).Examine(ctx, subjects)
	}
}

// updateCauses takes in what an observation has found out.
func (r *Reconciler) updateCauses(o *observation) {
	c, now := &r.causes, time.Now()
	if o.causeSearch.checkup {
		c.checkedAt = now
	}
	target := o.target.result
	if target == nil {
		return
	}
	for _, report := range o.causeSearch.reports {
		r.noteReport(report)
	}

	state := r.memory.state
	c.tracker.End(now, func(cause model.Cause) bool {
		if cause.Hook {
			return state.Complete && state.Failure.Count == 0 && r.syncs.idle()
		}
		return !slices.ContainsFunc(target.Items(), func(it *live.Item) bool {
			mayGoOn := it.Err != nil || needsCause(it) || it.Exists() && !it.Live.Deleting && cause.IsCrash()
			return it.Key == cause.ResourceKey && mayGoOn
		})
	})
	c.scheduleExamination(o.causeSearch, now)
	if !c.dueAt.IsZero() {
		r.wakeIn(max(c.dueAt.Sub(now), time.Millisecond))
	}
}

func (c *causeState) scheduleExamination(last causeSearch, now time.Time) {
	switch {
	case !slices.Equal(c.suspects, last.suspects):
		c.suspects, c.count = last.suspects, 0
	case last.due:
		c.count++
	case c.dueAt.IsZero():
		// No examination is planned, but one is needed if a crashed container has started again.
	default:
		return
	}

	pause := c.tracker.SteadyIn(now)
	if early := earlyExaminations.After(c.count + 1); c.count < earlyExaminationCount && (pause == 0 || early < pause) {
		pause = early
	}
	c.dueAt = time.Time{}
	if len(c.suspects) > 0 && pause > 0 {
		c.dueAt = now.Add(pause)
	}
}

// noteReport keeps the logs of a report before the history can name their causes.
func (r *Reconciler) noteReport(report diagnose.Report) {
	now := time.Now()
	for _, log := range r.causes.tracker.Update(report, now) {
		if err := r.deps.Logs.Add(log.CauseID, log.Text, model.TimeOf(now)); err != nil {
			r.log.Warn("a container's log is not kept", "object", report.Subject.Key.String(), "error", err)
		}
	}
}

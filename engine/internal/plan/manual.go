package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// ErrPinned refuses an operator's sync that would undo a rollback.
var ErrPinned = errors.New("it is pinned by a rollback")

// Request is what an operator asks of a sync.
type Request struct {
	// Consent above Unattended prunes.
	Consent Consent
	DryRun  bool
	// Only, if it has any, picks the objects. Such a sync runs no hooks.
	Only []model.Selector
	// RollbackTo is the sync whose render is wanted back, or zero for the target revision.
	RollbackTo int64
	// RollbackToHealthy asks for the last render that was Healthy before the applied one.
	RollbackToHealthy bool
	// WithoutImages applies the target revision even if some of its images are missing.
	WithoutImages bool
}

// IsRollback reports whether the request is for an earlier render than the target revision.
func (r Request) IsRollback() bool { return r.RollbackTo != 0 || r.RollbackToHealthy }

// NeedsProof reports whether an operator's sync of the target revision depends on what the other applications want.
func (r Request) NeedsProof(f Facts) bool {
	switch {
	case f.Target == nil || r.IsRollback():
		return false
	case f.Removal != nil:
		return len(f.Target.Extras) > 0
	}
	return f.Target.contested() || r.Consent > Unattended && len(PruneCandidates(f, f.Target, r.Consent)) > 0
}

// Turn is what becomes of an operator's sync that has been planned.
type Turn int

// The turns.
const (
	Begin Turn = iota
	AwaitProof
	// LackProof fails the sync, since it could not delete what it was asked to.
	LackProof
	AwaitSync
)

// TurnOf says whether an operator's sync may begin.
// stillAsking is set while the other applications have time to answer.
func TurnOf(f Facts, r Request, stillAsking bool) Turn {
	lacksProof := f.Proof.Pending && r.NeedsProof(f)
	switch {
	case lacksProof && stillAsking:
		return AwaitProof
	case lacksProof && r.deletesWithoutForce(f):
		return LackProof
	case !r.DryRun && (f.Running != nil || f.Healing):
		return AwaitSync
	}
	return Begin
}

func (r Request) deletesWithoutForce(f Facts) bool {
	if r.Consent == Forced {
		return false
	}
	return f.Removal != nil || r.Consent == Asked && len(PruneCandidates(f, f.Target, Asked)) > 0
}

// Manual plans an operator's sync of the target revision, or another attempt at a pruned child's removal.
func Manual(f Facts, r Request) (Decision, error) {
	if f.Removal != nil {
		removal := f.Removal.Removal
		removal.Confirmed = removal.Confirmed || r.Consent > Unattended
		return Remove(f.Target, removal, model.Manual), nil
	}
	if f.State.Pinned && !r.DryRun {
		return Decision{}, ErrPinned
	}
	if len(f.MissingImages) > 0 && !r.WithoutImages && !r.DryRun {
		const format = "its pods could not get %s; import a bundle made with --images, or add --without-images"
		return Decision{}, fmt.Errorf(format, strings.Join(f.MissingImages, ", "))
	}

	var prunes []Extra
	// Without the others' answers an extra object may be on its way to one of them.
	if r.Consent == Forced || r.Consent == Asked && !f.Proof.Pending {
		prunes = Prunable(f, f.Target, r.Consent)
		if !r.DryRun {
			// One that another application keeps gets a step all the same, which is skipped and says why.
			prunes = slices.DeleteFunc(PruneCandidates(f, f.Target, r.Consent), func(e Extra) bool {
				return e.Claim.Kind == HandOver
			})
		}
	}
	d := Decision{Trigger: model.Manual, Revision: f.State.TargetRevision}
	return byHand(f, r, d, f.Target, prunes)
}

// Rollback plans the sync of an earlier revision, with which c compares the cluster.
// Under automation it pins the application there, and prunes as automation would.
func Rollback(f Facts, r Request, revision model.Rendered, c *Comparison) (Decision, error) {
	prunes := Prunable(f, c, r.Consent)
	if f.Target != nil && !f.State.RolledBack() && r.Consent != Forced {
		// A rollback needs no git, and so has no proof. What git has dropped too may be on its way to another
		// application.
		prunes = slices.DeleteFunc(prunes, func(e Extra) bool {
			return slices.ContainsFunc(f.Target.Extras, func(dropped Extra) bool { return dropped.Key == e.Key })
		})
	}
	if r.Consent == Unattended {
		owned, wanted := c.size()
		tooLarge := !f.Policy.AllowEmpty && TooLarge(weigh(prunes), weigh(prunes)+owned, wanted)
		if !f.Policy.Automated || !f.Policy.Prune || tooLarge {
			prunes = nil
		}
	}
	d := Decision{Trigger: model.Rollback, Revision: revision, Pin: f.Policy.Automated}
	return byHand(f, r, d, c, prunes)
}

func byHand(f Facts, r Request, d Decision, c *Comparison, prunes []Extra) (Decision, error) {
	if f.Window.Reason != "" && !f.Window.Manual && !r.DryRun {
		return d, fmt.Errorf("%s; wait%s, or give the window manualSync: true", f.Window.Reason, Until(f.Window.Until))
	}
	d.Reason = "asked for"
	d.Consent = r.Consent
	if c.Refusal != "" {
		d.Refusal = c.Refusal
		d.Pin = false
		return d, nil
	}

	if len(r.Only) == 0 {
		d.FullSync, d.RunsHooks = true, true
		d.Steps = Steps(c.Objects, prunes, c.Hooks)
		d.Watch, d.UnwellBefore = watched(f, c.Objects, true), unwellAndUnchanged(c)
		return d, nil
	}
	picked, err := pick(c, r.Only)
	if err != nil {
		return d, err
	}
	objects := slices.DeleteFunc(slices.Clone(c.Objects), func(o Object) bool { return !picked[o.Key] })
	prunes = slices.DeleteFunc(prunes, func(e Extra) bool { return !picked[e.Key] })
	d.Steps = Steps(objects, prunes, nil)
	d.Watch = watched(f, objects, false)
	return d, nil
}

func pick(c *Comparison, selectors []model.Selector) (map[model.ResourceKey]bool, error) {
	var keys []model.ResourceKey
	for _, o := range c.Objects {
		keys = append(keys, o.Key)
	}
	for _, e := range c.Extras {
		keys = append(keys, e.Key)
	}

	picked := map[model.ResourceKey]bool{}
	var names []string
	for _, key := range keys {
		names = append(names, key.Kind+"/"+key.Name)
		picked[key] = slices.ContainsFunc(selectors, func(s model.Selector) bool { return s.Selects(key) })
	}
	for _, selector := range selectors {
		if !slices.ContainsFunc(keys, selector.Selects) {
			hint := suggest.Hint(selector.String(), names)
			return nil, fmt.Errorf("--resource: it has no object %s; %s", selector, hint)
		}
	}
	return picked, nil
}

// MakesWay reports whether a running sync is to end at its next wait, for one that an
// operator has asked for. A partial sync may be the very repair that the running one waits for.
func MakesWay(running Running, asked Decision) bool {
	if asked.Removal {
		return !running.Removal
	}
	return asked.Revision.ID != running.Render || !asked.FullSync && running.Waiting && !running.OnHook
}

// Until words the end of a wait, with a leading space. It is empty for a wait with no end in sight.
func Until(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " until " + t.UTC().Format(time.RFC3339)
}

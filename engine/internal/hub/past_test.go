package hub

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// stateAt sums up what the hub knows of the only site at a past time.
func (h *testHub) stateAt(at model.Time) string {
	h.Helper()
	site := h.summaryAt(at)
	states := check.Must(h.db.States(h.Context(), at, hubstore.StateFilter{}))(h)
	isKnown := len(states) > 0 && !states[0].Stale
	check.Equal(h, "whether the site is not known", site.Stale, !isKnown)
	if !isKnown {
		return "not known"
	}
	check.Equal(h, "whether it needs attention", len(site.NeedAttention) > 0, !states[0].Good())
	return fmt.Sprint(states[0].Revision, " ", states[0].Health)
}

func (h *testHub) summaryAt(at model.Time) model.SiteSummary {
	return check.Must(h.db.SiteSummaries(h.Context(), at))(h)[0]
}

// hold lets the node's state last for two polls, and returns the time between them.
func (n *testNode) hold() model.Time {
	n.poll("shop")
	between := model.TimeOf(n.wall).Add(time.Millisecond)
	n.poll("shop")
	return between
}

// switchOff stops the node for an hour, and returns a time in the middle of that.
func (n *testNode) switchOff() model.Time {
	check.OK(n, n.db.Close())
	off := model.TimeOf(n.wall).Add(30 * time.Minute)
	n.pass(time.Hour)
	n.start()
	return off
}

// Seeds stand for interleavings of releases, failures, power cuts, reports and files.
func TestTheHubsPastIsTheSitesPast(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newTestHub(t)
			n := h.newNode("harbour")
			random := rand.New(rand.NewPCG(seed, 0))
			want := map[model.Time]string{model.TimeOf(n.wall).Add(-time.Hour): "not known"}
			for step := range 25 {
				revision, health := fmt.Sprint(step/3), []model.Health{model.Healthy, model.Degraded}[random.IntN(2)]
				n.record(finding("shop", revision, health))
				want[n.hold()] = fmt.Sprint(revision, " ", health)
				switch random.IntN(5) {
				case 0:
					want[n.switchOff()] = "not known"
				case 1:
					n.report()
				case 2:
					h.mustImport(n.export())
				}
			}
			n.record(finding("shop", "last", model.Healthy))
			n.report()
			for at, state := range want {
				check.Equal(t, "the state at "+at.String(), h.stateAt(at), state)
			}
		})
	}
}

func TestTheLastStateOfASilentSiteDoesNotLast(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	before := n.hold()
	n.report()
	h.pass(time.Minute)
	later := model.TimeOf(n.wall).Add(30 * time.Second)
	check.Equal(t, "after the last report, while that is fresh", h.stateAt(later), "a Healthy")

	h.pass(time.Hour)
	check.Equal(t, "before the last report", h.stateAt(before), "a Healthy")
	check.Equal(t, "after it", h.stateAt(later), "not known")

	period := model.Period{Since: before, Until: before.Add(time.Hour)}
	uptime := check.Must(h.db.Timelines(t.Context(), "harbour", period))(t)[0].Uptime(period.Until)
	check.Equal(t, "the time up", uptime.Up, time.Second-time.Millisecond)
	check.Equal(t, "the time down", uptime.Down, 0)
}

func TestAnApplicationThatLeavesKeepsItsPastAndHasNoPresent(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	managed := n.hold()
	n.report()
	check.OK(t, n.db.SetManaged(nil))
	n.pass(time.Minute)
	gone := model.TimeOf(n.wall)
	n.pass(time.Minute)
	n.report()
	check.Equal(t, "while it was managed", h.stateAt(managed), "a Healthy")
	check.Equal(t, "after it had left", h.stateAt(gone), "not known")
}

func TestAGapInTheHistoryIsNotKnownInThePast(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	sent := n.hold()
	n.report()
	n.record(finding("shop", "b", model.Degraded))
	lost := n.hold()
	n.deploy("c")
	n.expire()
	n.report()
	check.Equal(t, "what was sent", h.stateAt(sent), "a Healthy")
	check.Equal(t, "what was lost", h.stateAt(lost), "not known")
}

func TestOldStatesExpireAndTheLastStays(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	old := n.hold()
	n.deploy("b")
	last := n.hold()
	n.report()
	h.pass(500 * 24 * time.Hour)
	check.OK(t, h.db.ApplyRetention(t.Context()))
	check.Equal(t, "the old state", h.stateAt(old), "not known")
	statuses := check.Must(h.db.StatusesAt(t.Context(), "harbour", last))(t)
	check.Equal(t, "the images of the last", statuses[0].Images, []string{"shop/till:b"})
}

func TestAnApplicationThatIsNoLongerComparedIsStaleInThePastToo(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	check.OK(t, n.db.SetManaged([]string{"shop", "signage"}))
	n.record(finding("signage", "a", model.Healthy))
	n.deploy("a")
	compared := model.TimeOf(n.wall)
	n.poll("signage")
	lastPoll := model.TimeOf(n.wall)
	n.pass(time.Hour)
	stalled := n.hold()
	n.report()

	check.Equal(t, "the stale ones while both were compared", h.summaryAt(compared).StaleApps, 0)
	for _, at := range []model.Time{stalled, 0} {
		site := h.summaryAt(at)
		check.Equal(t, "the stale ones", site.StaleApps, 1)
		check.Equal(t, "those that need attention", site.NeedAttention, nil)
	}
	signage := check.Must(h.db.Timelines(t.Context(), "harbour", model.Period{Since: compared, Until: stalled}))(t)[1]
	check.Equal(t, "the time up", signage.Uptime(stalled).Up, lastPoll.Sub(compared))
}

func TestASiteThatHasComparedOnlySomeSinceItsStartIsPartlyStale(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	both := []string{"shop", "signage"}
	check.OK(t, n.db.SetManaged(both))
	n.record(finding("signage", "a", model.Degraded))
	failedAt := model.TimeOf(n.wall)
	n.deploy("a")
	n.switchOff()
	check.OK(t, n.db.SetManaged(both))
	n.deploy("a")
	between := n.hold()
	n.record(finding("signage", "a", model.Degraded))
	n.report()

	site := h.summaryAt(between)
	check.Equal(t, "the stale ones, and all", []int{site.StaleApps, site.Applications}, []int{1, 2})
	since := check.Must(h.db.StateSince(t.Context(), "harbour", 0))(t)
	check.Equal(t, "when the failure began", since, map[string]model.Time{"signage": failedAt})
}

func TestTheFleetTellsWhatItCannotSeeFromWhatNeedsAttention(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	noSource := finding("shop", "a", model.Healthy)
	noSource.Outcome.Sync, noSource.Outcome.Revision = model.SyncUnknown, ""
	noSource.Outcome.Conditions = []model.Condition{{Type: model.ComparisonError}}
	n.record(noSource)
	unseen := n.hold()
	suspended := finding("shop", "a", model.Healthy)
	suspended.Outcome.Conditions = []model.Condition{{Type: model.SyncSuspended}}
	n.record(suspended)
	held := n.hold()
	n.report()

	check.Equal(t, "those that could not be compared", h.summaryAt(unseen).UnknownApps, 1)
	check.Equal(t, "those that needed attention then", h.summaryAt(unseen).NeedAttention, nil)
	for _, at := range []model.Time{held, 0} {
		check.Equal(t, "those that need attention", h.summaryAt(at).NeedAttention, []string{"shop"})
	}
}

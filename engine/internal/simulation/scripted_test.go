package simulation

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// These tests script a site, for what takes too long on a real clock, or what few seeds draw.

// conditionOf returns the message of an application's condition, or "".
func (s *site) conditionOf(app string, kind model.ConditionType) string {
	check.OK(s.t, s.manager.Store().Flush())
	for _, condition := range check.Must(s.manager.Store().Statuses(s.t.Context(), app))(s.t)[0].Conditions {
		if condition.Type == kind {
			return condition.Message
		}
	}
	return ""
}

func TestRule14ASyncThatHasWaitedTenMinutesSaysWhatFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, 1)
		s.push(mainURL)
		s.start()
		defer s.finish()
		s.converge()

		// The child of the first wave never renders, and so holds up that of the second.
		s.layout.apps["child-1"], s.layout.apps["child-2"] = 0, 1
		s.layout.broken["child-1"] = true
		s.push(mainURL)
		s.manager.PollAll()

		s.pause(9 * time.Minute)
		check.Contains(t, s.conditionOf("root", model.SyncWaiting), "child-1")
		check.Equal(t, "SyncStuck after nine minutes", s.conditionOf("root", model.SyncStuck), "")

		s.cluster.editByHand("root")
		s.pause(2 * time.Minute)
		check.Contains(t, s.conditionOf("root", model.SyncStuck), "child-1", "10 minutes")
		check.Equal(t, "the value that was edited meanwhile", s.cluster.configMaps()["root"].Value, "1")

		s.mendFolders()
		s.converge()
	})
}

func TestRule12AnObjectMovesToAChildThatItsBrokenParentHasYetToMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, 1)
		s.layout.objects["till"] = placed{App: "east", Value: "1"}
		s.layout.objects["old"] = placed{App: "east", Value: "1"}
		s.push(mainURL)
		s.start()
		defer s.finish()
		s.converge()

		s.layout.broken["root"], s.layout.apps["child-1"] = true, 0
		s.push(mainURL)
		s.pause(5 * time.Minute)

		// This commit touches no file that root itself reads.
		s.move("till", "child-1")
		delete(s.layout.objects, "old")
		s.push(mainURL)
		s.pause(5 * time.Minute)
		check.Contains(t, s.conditionOf("east", model.PruneWaiting), "till is kept", "root")
		check.Equal(t, "the object that was really dropped", s.cluster.configMaps()["old"], placed{})

		s.mendFolders()
		s.converge()
	})
}

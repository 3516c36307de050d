package simulation

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// These tests script a site, for what takes too long on a real clock, or what few seeds draw.

// namingSeeds is enough seeds for any two applications to name the branch both alike and differently.
const namingSeeds uint64 = 8

// scripted runs a test on a site that has converged, with till in an application. The seed draws only its schedules.
func scripted(t *testing.T, seed uint64, app string, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, seed)
		s.layout.apps[app] = 1
		s.layout.objects["till"] = placed{App: app, Value: "1"}
		s.push(mainURL)
		s.start()
		defer s.finish()
		s.converge()

		test(s)
		s.mendFolders()
		s.mendGit()
		s.converge()
	})
}

// blockRoot gives root a first wave that never becomes Healthy, and a second.
func (s *site) blockRoot() {
	s.layout.apps["child-1"], s.layout.apps["child-2"] = 0, 1
	s.layout.broken["child-1"] = true
	s.push(mainURL)
}

// refresh has one application poll git ahead of the others, and gives all of them a moment to react.
func (s *site) refresh(app string) {
	check.Must(s.manager.Refresh(s.t.Context(), control.Refresh{App: app}))(s.t)
	s.pause(time.Second)
}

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
	scripted(t, 1, "east", func(s *site) {
		s.blockRoot()
		s.manager.PollAll()
		s.pause(9 * time.Minute)
		check.Contains(s.t, s.conditionOf("root", model.SyncWaiting), "child-1")
		check.Equal(s.t, "SyncStuck after nine minutes", s.conditionOf("root", model.SyncStuck), "")

		s.cluster.editByHand("root")
		s.pause(2 * time.Minute)
		check.Contains(s.t, s.conditionOf("root", model.SyncStuck), "child-1", "10 minutes")
		check.Equal(s.t, "the value that was edited meanwhile", s.cluster.configMaps()["root"].Value, "1")
	})
}

func TestRule14AnOperatorWhoWaitsForGitStopsNoHeal(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.git[mainURL].setFault(false, 3*time.Minute)
		s.commands.Go(func() {
			s.noteResult("reckon sync east", errorOf(s.manager.Sync(s.commandContext, control.Sync{App: "east"})))
		})
		s.pause(time.Second)
		s.cluster.editByHand("till")
		s.pause(2 * time.Minute)
		check.Equal(s.t, "the edited value", s.cluster.configMaps()["till"].Value, "1")
	})
}

func TestRule12AnObjectMovesToAChildThatItsBrokenParentHasYetToMake(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.layout.objects["old"] = placed{App: "east", Value: "1"}
		s.layout.broken["root"], s.layout.apps["child-1"] = true, 0
		s.push(mainURL)
		s.pause(5 * time.Minute)

		// This commit touches no file that root itself reads.
		s.move("till", "child-1")
		delete(s.layout.objects, "old")
		s.push(mainURL)
		s.pause(5 * time.Minute)
		check.Contains(s.t, s.conditionOf("east", model.PruneWaiting), "till is kept", "root")
		check.Equal(s.t, "the object that was really dropped", s.cluster.configMaps()["old"], placed{})
	})
}

func TestRule12AnObjectMovesToABrokenApplicationHoweverItNamesTheBranch(t *testing.T) {
	for seed := range namingSeeds {
		scripted(t, seed, "east", func(s *site) {
			s.layout.broken["west"] = true
			s.move("till", "west")
			s.push(mainURL)
			s.pause(5 * time.Minute)
			check.Contains(s.t, s.conditionOf("east", model.PruneWaiting), "west")
		})
	}
}

func TestRule12ALaterCommitReleasesNoPruneThatABrokenParentHolds(t *testing.T) {
	for seed := range namingSeeds {
		scripted(t, seed, "west", func(s *site) {
			s.layout.broken["root"], s.layout.apps["child-1"] = true, 0
			s.move("till", "child-1")
			s.push(mainURL)
			s.refresh("west")

			// Another application sees the next commit before west does.
			s.layout.objects["scale"] = placed{App: "east", Value: "1"}
			s.push(mainURL)
			s.refresh("east")
			check.Contains(s.t, s.conditionOf("west", model.PruneWaiting), "till is kept", "root")
		})
	}
}

func TestRule12AnObjectThatMovesAwayAndBackIsKept(t *testing.T) {
	for seed := range namingSeeds {
		scripted(t, seed, "west", func(s *site) {
			// The suspension keeps east from taking the object over.
			check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "east", For: time.Minute}))(s.t)
			s.move("till", "east")
			s.push(mainURL)
			s.refresh("west")

			s.move("till", "west")
			s.push(mainURL)
			s.refresh("east")
			check.Equal(s.t, "till", s.cluster.configMaps()["till"], s.layout.objects["till"])
		})
	}
}

func TestRule12AnotherRepositoryIsAskedAgainAboutANewerCommit(t *testing.T) {
	for seed := range namingSeeds {
		scripted(t, seed, "west", func(s *site) {
			// West stays at the commit that has dropped the object, and learns of later commits only by being asked.
			check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "east", For: time.Minute}))(s.t)
			s.move("till", "east")
			s.push(mainURL)
			s.refresh("west")

			s.move("till", "far")
			// The simulation excuses the deletion of an object that changes repositories, but this one must be kept.
			s.mu.Lock()
			clear(s.unprovable)
			s.mu.Unlock()
			s.push(otherURL)
			s.refresh("east")
		})
	}
}

func TestAnApplicationThatIsBehindTakesNoObjectBack(t *testing.T) {
	for seed := range namingSeeds {
		scripted(t, seed, "far", func(s *site) {
			s.move("till", "east")
			s.push(mainURL)
			s.refresh("east")

			s.layout.broken["west"] = true
			s.move("till", "west")
			s.push(mainURL)
			s.refresh("east")
			check.Must(s.manager.Refresh(s.t.Context(), control.Refresh{App: "far", Level: model.Recent}))(s.t)
			s.pause(time.Second)
			check.Equal(s.t, "the application of till", s.cluster.configMaps()["till"].App, "east")
		})
	}
}

func TestRule5AnObjectThatCouldNotBeReadAtItsHandOverIsNotOrphaned(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.cluster.setUnreachable("till")
		s.move("till", "west")
		s.push(mainURL)
		s.refresh("east")

		delete(s.layout.objects, "till")
		s.push(mainURL)
		s.refresh("west")
		s.cluster.setUnreachable("")
	})
}

func TestRule12AnOutageOfGitReleasesNoRemoval(t *testing.T) {
	scripted(t, 1, "child-9", func(s *site) {
		delete(s.layout.apps, "child-9")
		s.layout.broken["east"] = true
		s.move("till", "east")
		s.push(mainURL)
		s.pause(10 * time.Minute)

		s.git[mainURL].setFault(true, 0)
		s.pause(10 * time.Minute)
		s.close()
		s.start()
		s.pause(10 * time.Minute)
		check.Contains(s.t, s.conditionOf("child-9", model.Deleting), "may want")
	})
}

func TestRule12AWaitingSyncPrunesNothingThatGitHasBroughtBack(t *testing.T) {
	scripted(t, 1, "child-9", func(s *site) {
		delete(s.layout.apps, "child-9")
		delete(s.layout.objects, "till")
		s.blockRoot()
		s.pause(5 * time.Minute)

		// The suspension keeps the newer revision from superseding the sync.
		check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "root", For: 15 * time.Minute}))(s.t)
		s.layout.apps["child-9"] = 1
		s.layout.objects["till"] = placed{App: "child-9", Value: "1"}
		s.push(mainURL)
		s.pause(5 * time.Minute)
		s.mendFolders()
		s.pause(5 * time.Minute)
		check.Equal(s.t, "till", s.cluster.configMaps()["till"], s.layout.objects["till"])
	})
}

func TestRule13ABrokenApplicationThatHasLostItsRenderStillHoldsAPrune(t *testing.T) {
	scripted(t, 1, "west", func(s *site) {
		// East renders the object, and the suspension keeps it from taking it over.
		check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "east", For: time.Minute}))(s.t)
		s.move("till", "east")
		s.push(mainURL)
		s.refresh("west")
		s.close()

		s.layout.broken["east"] = true
		s.push(mainURL)
		dir := filepath.Join(statedir.Dir(s.options.StateDir).ManifestCache(), "east")
		for _, file := range check.Must(os.ReadDir(dir))(s.t) {
			if file.Name() != "last" {
				check.OK(s.t, os.Truncate(filepath.Join(dir, file.Name()), 5))
			}
		}
		s.start()
		s.pause(5 * time.Minute)
		check.Contains(s.t, s.conditionOf("west", model.PruneWaiting), "east")
	})
}

func TestRule13ThePasswordOutlivesTheDatabaseAndTheCacheTogether(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.close()
		dir := statedir.Dir(s.options.StateDir)
		check.OK(s.t, os.Remove(dir.Database()))
		check.OK(s.t, os.Truncate(filepath.Join(dir.ManifestCache(), "chart", "last"), 5))
		s.start()
		s.pause(5 * time.Minute)
		check.Contains(s.t, s.trace.String(), "its cached render was lost or damaged")
	})
}

func TestRule5AnObjectWhoseHandOverFailedIsPrunedByItsNewApplication(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.layout.objects["till"] = placed{App: "west", Value: invalidValue}
		s.push(mainURL)
		s.pause(5 * time.Minute)
		check.Equal(s.t, "till", s.cluster.configMaps()["till"], placed{App: "east", Value: "1"})

		delete(s.layout.objects, "till")
		s.push(mainURL)
	})
}

func TestAnApplicationTakesAnObjectOverAheadOfItsSchedule(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		s.move("till", "west")
		s.push(mainURL)
		s.refresh("east")
		check.Equal(s.t, "the application of till", s.cluster.configMaps()["till"].App, "west")
	})
}

func TestRule12NeitherARollbackNorACascadeDeletesWhatHasJustMoved(t *testing.T) {
	commands := map[string]func(s *site, firstSync int64) error{
		"rollback": func(s *site, firstSync int64) error {
			return errorOf(s.manager.Sync(s.t.Context(), control.Sync{App: "east", RollbackTo: firstSync}))
		},
		"cascade": func(s *site, _ int64) error {
			check.OK(s.t, os.Remove(filepath.Join(s.options.ConfigDir, "conf.d/east.yaml")))
			delete(s.layout.apps, "east")
			s.push(mainURL)
			return errorOf(s.manager.Remove(s.t.Context(), control.Remove{App: "east", Cascade: true}))
		},
	}
	for name, command := range commands {
		scripted(t, 1, "east", func(s *site) {
			syncs := check.Must(s.manager.Store().Syncs(s.t.Context(), store.SyncFilter{App: "east"}))(s.t)
			s.layout.objects["scale"] = placed{App: "east", Value: "1"}
			s.push(mainURL)
			s.converge()

			s.move("scale", "west")
			s.move("till", "west")
			s.push(mainURL)
			check.OK(s.t, command(s, syncs[0].ID))
			if name == "rollback" {
				check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "east", Resume: true}))(s.t)
			}
		})
	}
}

func TestRule12AChildToComeIsRememberedAcrossARestart(t *testing.T) {
	scripted(t, 1, "east", func(s *site) {
		check.Must(s.manager.Suspend(s.t.Context(), control.Suspend{App: "root", For: 15 * time.Minute}))(s.t)
		s.layout.apps["child-1"] = 0
		s.move("till", "child-1")
		s.push(mainURL)
		s.pause(5 * time.Minute)

		s.layout.broken["root"] = true
		s.push(mainURL)
		s.close()
		s.start()
		s.pause(5 * time.Minute)
		check.Contains(s.t, s.conditionOf("east", model.PruneWaiting), "child-1")
	})
}

package simulation

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const (
	defaultSeeds  = 200
	eventsPerSeed = 16
	// convergeWithin leaves room for the slowest schedule at each level of children, and for a retry's longest pause.
	convergeWithin = 20 * time.Minute
)

func setting(t *testing.T, variable string, fallback uint64) uint64 {
	if text := os.Getenv(variable); text != "" {
		return check.Must(strconv.ParseUint(text, 10, 64))(t)
	}
	return fallback
}

func TestSimulation(t *testing.T) {
	first := setting(t, "RECKON_SEED", 1)
	for i := range setting(t, "RECKON_SEEDS", defaultSeeds) {
		t.Run(fmt.Sprint("seed=", first+i), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newSite(t, first+i).run() })
		})
	}
}

func (s *site) run() {
	for range 4 {
		s.addObject()
	}
	s.start()
	defer s.finish()
	s.converge()

	for range eventsPerSeed {
		pick(s, events...)(s)
		// Some events come in the middle of the reaction to the one before.
		s.pause(pick(s, 0, 5*time.Millisecond, 2*time.Second, 25*time.Second, 70*time.Second))
	}
	s.mendFolders()
	s.mendGit()
	s.converge()

	writes := s.cluster.writes()
	s.pause(3 * time.Minute)
	check.Equal(s.t, "writes to the cluster at rest", s.cluster.writes(), writes)
	check.Lacks(s.t, s.trace.String(), "internal error")
}

// converge waits until the cluster and the statuses are what git says.
func (s *site) converge() {
	deadline := time.Now().Add(convergeWithin)
	for {
		s.pause(15 * time.Second)
		s.approveRemovals()
		difference := s.difference()
		if difference == "" {
			s.note("all has converged")
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("no convergence in %s:\n%s", convergeWithin, difference)
		}
	}
}

// approveRemovals does what the condition asks for when the set would lose too much at once.
func (s *site) approveRemovals() {
	for _, set := range check.Must(s.manager.Store().AppSets(s.t.Context()))(s.t) {
		for _, condition := range set.Conditions {
			if condition.Type == model.PruneHeld {
				_, err := s.manager.Sync(s.t.Context(), control.Sync{App: set.Name, Prune: true})
				s.noteResult("reckon sync "+set.Name+" --prune", err)
			}
		}
	}
}

// difference says what is lost, orphaned or not yet done, or returns "".
func (s *site) difference() string {
	if diff := cmp.Diff(s.layout.configMaps(), s.cluster.configMaps()); diff != "" {
		return "the cluster (-want +got):\n" + diff
	}

	want := map[string]string{}
	for _, o := range s.layout.configMaps() {
		want[o.App] = fmt.Sprint(model.Synced, " ", model.Healthy, " at ", s.git[repositoryOf(o.App)].head())
	}
	db, got := s.manager.Store(), map[string]string{}
	check.OK(s.t, db.Flush())
	for _, status := range check.Must(db.Statuses(s.t.Context(), ""))(s.t) {
		got[status.Name] = fmt.Sprint(status.Sync, " ", status.Health, " at ", status.Revision)
		for _, condition := range status.Conditions {
			// The chart is warned of its generated password.
			if condition.Type != model.RenderWarning {
				got[status.Name] += fmt.Sprint("; ", condition.Type, ": ", condition.Message)
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return "the statuses (-want +got):\n" + diff
	}
	return s.inventoryDifference()
}

// inventoryDifference finds an object that its application would fail to prune one day.
func (s *site) inventoryDifference() string {
	var differences []string
	for name, o := range s.layout.configMaps() {
		key := model.ResourceKey{Kind: "ConfigMap", Namespace: namespace, Name: name}
		if owner := check.Must(s.manager.Store().Owner(s.t.Context(), api.DefaultTarget, key))(s.t); owner != o.App {
			const format = "%s is in the inventory of %q, not of %s"
			differences = append(differences, fmt.Sprintf(format, name, owner, o.App))
		}
	}
	return strings.Join(differences, "\n")
}

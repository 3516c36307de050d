package simulation

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// atRest runs a test on a site whose application east has had nothing but quiet polls for a while.
func atRest(t *testing.T, test func(s *site)) {
	for _, watch := range []bool{true, false} {
		t.Run(fmt.Sprintf("watch %t", watch), func(t *testing.T) {
			scripted(t, 1, "east", func(s *site) {
				s.close()
				settings := filepath.Join(s.options.ConfigDir, "reckon.yaml")
				check.OK(s.t, os.WriteFile(settings, fmt.Appendf(nil, settingsYAML, watch), 0o600))
				s.options.Log = slog.New(slog.NewTextHandler(s.trace, &slog.HandlerOptions{Level: slog.LevelDebug}))
				s.start()
				s.pause(5 * time.Minute)
				test(s)
			})
		})
	}
}

func TestRule7AQuietPollIsRecordedWithoutAFullComparison(t *testing.T) {
	atRest(t, func(s *site) {
		recorded := func(level model.Level) int {
			check.OK(s.t, s.manager.Store().Flush())
			filter := store.HistoryFilter{App: "east", Level: level, All: true}
			return len(check.Must(s.manager.Store().History(s.t.Context(), filter))(s.t))
		}
		// Each full comparison that calls for no sync says so in the log.
		inFull := func() int { return strings.Count(s.trace.String(), `msg="no sync" app=east`) }
		polls, gitPolls, full := recorded(""), recorded(model.Latest), inFull()
		s.pause(30 * time.Minute)
		polls, gitPolls, full = recorded("")-polls, recorded(model.Latest)-gitPolls, inFull()-full
		if polls < 30 || gitPolls < 10 || full == 0 || full > polls/10 {
			s.t.Errorf("of %d polls, %d asked git and %d compared in full", polls, gitPolls, full)
		}
	})
}

func TestRule14AQuietPollMissesNoChange(t *testing.T) {
	// This is the longest schedule for git that a seed draws. It is far less than the time between full comparisons.
	const gitPoll = 3*time.Minute + time.Second
	atRest(t, func(s *site) {
		till := func() string { return s.cluster.configMaps()["till"].Value }
		for round := range 3 {
			want := till()
			s.cluster.editByHand("till")
			s.pause(time.Minute)
			check.Equal(s.t, "the value a minute after an edit", till(), want)
			s.pause(2 * time.Minute)

			s.cluster.deleteByHand(configMap("till"))
			s.pause(time.Minute)
			check.Equal(s.t, "the value a minute after a deletion", till(), want)
			s.pause(2 * time.Minute)

			want = fmt.Sprint("release-", round)
			s.layout.objects["till"] = placed{App: "east", Value: want}
			s.push(mainURL)
			s.pause(gitPoll)
			check.Equal(s.t, "the value one poll after a commit", till(), want)
			s.pause(2 * time.Minute)

			s.git[mainURL].setFault(true, 0)
			s.pause(gitPoll)
			check.Equal(s.t, "whether an outage of git shows", s.conditionOf("east", model.ComparisonError) != "", true)
			s.mendGit()
			s.pause(gitPoll + 2*time.Minute)
			check.Equal(s.t, "the error after the outage", s.conditionOf("east", model.ComparisonError), "")
		}
	})
}

func TestRule4AGitServerThatHangsAtTheStartDelaysNoHeal(t *testing.T) {
	atRest(t, func(s *site) {
		want := s.cluster.configMaps()["till"].Value
		s.close()
		s.cluster.editByHand("till")
		s.git[mainURL].setFault(false, time.Minute)
		s.start()
		s.pause(5 * time.Second)
		check.Equal(s.t, "the value five seconds after the start", s.cluster.configMaps()["till"].Value, want)

		s.mendGit()
		s.pause(2 * time.Minute)
	})
}

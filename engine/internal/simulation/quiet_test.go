package simulation

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestRule7AQuietPollIsRecordedWithoutAFullComparisonAndMissesNoChange(t *testing.T) {
	// These seeds have both the watches on and off.
	for seed := range uint64(4) {
		scripted(t, seed, "east", func(s *site) {
			s.close()
			s.options.Log = slog.New(slog.NewTextHandler(s.trace, &slog.HandlerOptions{Level: slog.LevelDebug}))
			s.start()
			s.pause(5 * time.Minute)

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

			for range 3 {
				s.cluster.editByHand("till")
				s.pause(time.Minute)
				check.Equal(s.t, "the value a minute after an edit", s.cluster.configMaps()["till"].Value, "1")
				s.pause(2 * time.Minute)
			}
		})
	}
}

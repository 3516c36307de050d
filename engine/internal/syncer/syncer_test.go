package syncer

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAnIntentNamesOnlyAnObjectThatIsSurelyReckons(t *testing.T) {
	tests := map[string]struct{ known, live, markedFor, want string }{
		"the object that it has":        {"1", "1", "shop", "1"},
		"one that is being handed over": {"", "1", "till", "1"},
		"not a stranger's":              {"", "1", "", ""},
		"nor one that was made again":   {"1", "2", "", ""},
		"nor one that has gone":         {"1", "", "", ""},
	}
	for name, tt := range tests {
		it := &live.Item{Live: &live.Entry{}}
		it.Live.UID, it.Live.MarkedFor = tt.live, tt.markedFor
		check.Equal(t, name, intendedEntry(it, model.InventoryEntry{UID: tt.known}).UID, tt.want)
	}
}

func TestHowASyncEnds(t *testing.T) {
	tests := map[string]struct {
		first    model.Result
		abortErr error
		want     string
	}{
		"a step that fails":     {model.Refused, nil, "Failed, then skipped"},
		"a newer revision":      {model.Done, errSuperseded, "Superseded, then skipped"},
		"a deadline":            {model.Done, context.DeadlineExceeded, "Failed, then skipped"},
		"a stop leaves it open": {model.Done, ErrStopped, "Interrupted, then pending"},
	}
	for name, tt := range tests {
		s := &Sync{steps: []*step{
			{Step: model.Step{Result: tt.first}, tried: true},
			{Step: model.Step{Result: model.Pending}},
		}}
		result := s.conclude(tt.abortErr)
		check.Equal(t, name, fmt.Sprint(result.Phase, ", then ", result.Steps[1].Result), tt.want)
	}
}

func TestALongWaitIsLookedAtLessOften(t *testing.T) {
	check.Equal(t, "at first", pollPause(1, 0), 10*time.Millisecond)
	check.Equal(t, "after 30 s", pollPause(50, 30*time.Second), 2*time.Second)
	check.Equal(t, "after a day", pollPause(9000, 24*time.Hour), 10*time.Second)
}

func TestGeneratedNamesDifferAndFitInALabel(t *testing.T) {
	c := &live.Comparison{Client: live.Client{Config: &api.AppConfig{App: api.NewApp("shop")}}}
	for _, prefix := range []string{"check-", "check-", strings.Repeat("a", 70), strings.Repeat("a", 70)} {
		it := &live.Item{}
		it.GenerateName, it.Hook = prefix, &manifest.Hook{Stages: []model.Stage{model.PreSync}}
		c.Hooks = append(c.Hooks, it)
	}
	var names []string
	for _, hook := range NewHooks(c, "abcdef0123", 1767225600, SyncStages, false).Planned() {
		names = append(names, hook.Key.Name)
	}
	const usual = "check-abcdef0-presync-1767225600"
	check.Equal(t, "the short ones", names[:2], []string{usual, usual + "-2"})
	check.Equal(t, "the lengths of the long ones", []int{len(names[2]), len(names[3])}, []int{63, 63})
	check.Equal(t, "whether those are the same", names[2] == names[3], false)
}

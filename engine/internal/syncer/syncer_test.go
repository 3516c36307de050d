package syncer

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/live"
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

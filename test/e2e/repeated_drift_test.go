package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const rewrites = 10

// rewriteRepeatedly patches the ConfigMap a twice a second. The patch has a verb for the number of the rewrite.
func (s *site) rewriteRepeatedly(patch string) {
	s.Helper()
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for i := 1; i <= rewrites; i++ {
		<-ticker.C
		s.editAs("kubectl-patch", "configmaps/a", fmt.Sprintf(patch, i))
	}
}

func TestAValueThatIsRewrittenOverAndOverIsOneDrift(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		policy, patch string
		want          model.DriftType
	}{
		"an annotation": {
			policy: automated,
			patch:  "metadata: {annotations: {beat: value-%d}}",
			want:   model.DriftAdded,
		},
		"a field that git sets": {
			policy: "{automated: {}}",
			patch:  "data: {value: value-%d}",
			want:   model.DriftChanged,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			revision := s.commit("shop/a.yaml", configMap("a", "1"))
			s.app("shop", tt.policy)
			s.start()
			s.awaitGood("shop", revision)

			s.rewriteRepeatedly(tt.patch)
			s.until("the drift has the last value", func() (bool, string) {
				s.run("refresh")
				shown := strings.Join(s.drift("shop"), "\n")
				return strings.Contains(shown, fmt.Sprint("value-", rewrites)), shown
			})
			records := rows[model.Drift](s, "drift shop")
			check.Equal(t, "records", len(records), 1)
			check.Equal(t, "the type", records[0].Type, tt.want)
			check.Equal(t, "the manager", records[0].Manager, "kubectl-patch")
			// reckon need not see every rewrite.
			if count := records[0].Count; count < 2 || count > rewrites {
				t.Fatalf("the count is %d after %d rewrites", count, rewrites)
			}
		})
	}
}

// Each heal ends a record, and the rewrites during the backoff between two heals share one.
func TestAFightWithSelfHealHasOneDriftForEachHeal(t *testing.T) {
	s := newSite(t)
	revision := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", revision)

	s.rewriteRepeatedly("data: {value: first-%d}")
	s.rewriteRepeatedly("data: {value: second-%d}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.awaitGood("shop", revision)
	for _, record := range rows[model.Drift](s, "drift shop") {
		check.Equal(t, "how a record ended", record.Resolution, model.Healed)
	}
}

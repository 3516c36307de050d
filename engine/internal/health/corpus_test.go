package health

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// share counts the cases of which something holds.
type share struct{ holds, of int }

func (s *share) add(holds bool) {
	s.of++
	if holds {
		s.holds++
	}
}

func (s *share) percent() float64 { return 100 * float64(s.holds) / float64(s.of) }

func (s *share) String() string { return fmt.Sprintf("%.1f%% (%d of %d)", s.percent(), s.holds, s.of) }

type score struct{ right, rightOfCommon, degradedCalledHealthy share }

func (s *score) add(got, want model.Health, common bool) {
	s.right.add(got == want)
	if common {
		s.rightOfCommon.add(got == want)
	}
	if want == model.Degraded {
		s.degradedCalledHealthy.add(got == model.Healthy)
	}
}

// partOf puts a third of the cases aside. They show how the rules do on objects that they were not written for, so
// do not read those files, and do not make this test name them.
func partOf(path string) string {
	if sha256.Sum256([]byte(path))[0]%3 == 0 {
		return "held out"
	}
	return "read"
}

func TestPublicCustomResources(t *testing.T) {
	dir := check.Corpus(t, "custom-health")
	expected := check.Must(os.ReadFile(filepath.Join(dir, "expected.tsv")))(t)
	scores := map[string]*score{"all": {}, "read": {}, "held out": {}}
	for line := range strings.Lines(string(expected)) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		path, want, common := columns[0], model.Health(columns[1]), columns[2] == "common"
		got := Of(read(t, check.Must(os.ReadFile(filepath.Join(dir, path)))(t)))
		scores["all"].add(got.Health, want, common)
		scores[partOf(path)].add(got.Health, want, common)
		if got.Health != want && partOf(path) == "read" {
			t.Logf("%s is %s, not %s: %s", path, got.Health, want, got.Message)
		}
	}

	for _, part := range []string{"all", "read", "held out"} {
		s := scores[part]
		t.Logf("%s: right %s, of common kinds %s, Degraded called Healthy %s",
			part, &s.right, &s.rightOfCommon, &s.degradedCalledHealthy)
		// A part with no cases has no percentage, and so fails too.
		met := s.right.percent() >= 70 && s.rightOfCommon.percent() >= 85 && s.degradedCalledHealthy.percent() <= 12
		if !met {
			t.Errorf("%s: the targets are at least 70%%, at least 85%% and at most 12%%", part)
		}
	}
}

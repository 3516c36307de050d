package hub

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhichSitesCountTowardsARollout(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	tests := map[string]struct {
		change   func(*model.SiteStatus)
		revision string
		want     string
	}{
		"Synced and Healthy":          {revision: commit},
		"by the start of the commit":  {revision: "0123456789ABC"},
		"but not by too short a one":  {revision: "0123", want: "is Synced at 0123456"},
		"a stale site never":          {func(s *model.SiteStatus) { s.Stale = true }, commit, "is stale"},
		"nor one that is not Healthy": {func(s *model.SiteStatus) { s.Health = model.Degraded }, commit, "is Degraded"},
		"nor one that has only fetched it": {
			func(s *model.SiteStatus) { s.Sync = model.OutOfSync }, commit, "is OutOfSync at 0123456",
		},
		"nor one that was rolled back from it": {
			func(s *model.SiteStatus) {
				s.Sync, s.Conditions = model.OutOfSync, []model.Condition{{Type: model.Pinned, Message: "to 9876543"}}
			},
			commit, "is OutOfSync at 0123456; Pinned: to 9876543",
		},
		"nor one that lacks the application": {
			func(s *model.SiteStatus) { s.Site = "other" }, commit, "has not reported this application",
		},
		"one that has lost git and still runs it": {
			change: func(s *model.SiteStatus) {
				s.Sync, s.LastGood = model.SyncUnknown, &model.LastGood{Revision: commit, Sync: model.Synced}
			},
			revision: commit,
		},
		"by the revision of a second source": {
			change: func(s *model.SiteStatus) { s.Revisions = []string{commit, "1.2.0"} }, revision: "1.2.0",
		},
		"a chart's version is never abbreviated": {
			func(s *model.SiteStatus) { s.Revision = "1.2.30" }, "1.2.3", "is Synced at 1.2.30",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			status := model.SiteStatus{FromSite: model.FromSite{Site: "harbour"}}
			status.Outcome = model.Outcome{Sync: model.Synced, Health: model.Healthy, Revision: commit}
			if tt.change != nil {
				tt.change(&status)
			}
			rollout := JudgeRollout("shop", tt.revision, []string{"harbour"}, []model.SiteStatus{status}, Minimum{})
			check.Equal(t, "done", rollout.Done(), tt.want == "")
			if !rollout.Done() {
				check.Equal(t, "why not", rollout.Waiting[0].Why, tt.want)
			}
		})
	}
}

func TestHowManySitesAreEnough(t *testing.T) {
	for _, tt := range []struct {
		minimum     string
		sites, want int
	}{
		{"100%", 7, 7}, {"90%", 10, 9}, {"90%", 11, 10}, {" 99.9 % ", 1000, 999}, {"7%", 100, 7},
		{"3", 10, 3}, {"30", 10, 30}, {"50%", 0, 1},
	} {
		check.Equal(t, tt.minimum, check.Must(ParseMinimum(tt.minimum))(t).of(tt.sites), tt.want)
	}
	for _, text := range []string{"", "0", "0%", "101%", "0.9", "-1", "NaN%", "most"} {
		_, err := ParseMinimum(text)
		check.Fails(t, err, "90% or 12")
	}
}

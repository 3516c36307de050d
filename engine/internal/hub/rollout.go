package hub

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// abbreviatedCommit matches what may be the start of a commit's hash.
var abbreviatedCommit = regexp.MustCompile(`^[0-9a-f]{7,}$`)

// Runs reports whether a site's cluster was last known to match a revision, which may be an abbreviated commit.
// While a site cannot load its newest revision, what counts is how it compares with the last one that it could.
func Runs(app model.AppSummary, revision string) bool {
	same := func(candidate string) bool {
		commit := strings.ToLower(revision)
		return candidate == revision || abbreviatedCommit.MatchString(commit) && strings.HasPrefix(candidate, commit)
	}
	if app.Sync == model.Synced {
		return same(app.Revision) || slices.ContainsFunc(app.Revisions, same)
	}
	return app.LastGood != nil && app.LastGood.Sync == model.Synced && same(app.LastGood.Revision)
}

// Minimum is how many sites a rollout must reach. The zero value stands for all.
type Minimum struct {
	percent float64
	count   int
}

// ParseMinimum reads a share such as 90%, or a number of sites.
func ParseMinimum(text string) (Minimum, error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, shareErr := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isShare && shareErr == nil && percent > 0 && percent <= 100 {
		return Minimum{percent: percent}, nil
	}
	count, countErr := strconv.Atoi(number)
	if !isShare && countErr == nil && count > 0 {
		return Minimum{count: count}, nil
	}
	const format = "%q is not a share above 0%% and up to 100%%, or a number of sites from 1; write it like 90%% or 12"
	return Minimum{}, fmt.Errorf(format, text)
}

// of returns how many of some sites are needed. That is never none, so that a mistyped selector promotes nothing.
func (m Minimum) of(sites int) int {
	// The allowance keeps a rounding error from asking for one site more.
	const allowance = 1e-9
	share := int(math.Ceil(cmp.Or(m.percent, 100)*float64(sites)/100 - allowance))
	return max(cmp.Or(m.count, share), 1)
}

// Rollout is how far a revision has come.
type Rollout struct {
	App      string `json:"app"`
	Revision string `json:"revision"`
	// Sites counts those selected, Ready those that run the revision and are Healthy, and Needed how many must.
	Sites   int           `json:"sites"`
	Ready   int           `json:"ready"`
	Needed  int           `json:"needed"`
	Waiting []PendingSite `json:"waiting"`
}

// PendingSite is a site that does not count yet.
type PendingSite struct {
	Site string `json:"site"`
	Why  string `json:"why"`
}

// Done reports whether enough sites are ready.
func (r Rollout) Done() bool { return r.Ready >= r.Needed }

// JudgeRollout counts the sites at which an application runs a revision and is Healthy. A site that lacks the
// application is waited for like any other, since the revision may be the one that creates it.
func JudgeRollout(app, revision string, sites []string, statuses []model.SiteStatus, minimum Minimum) Rollout {
	bySite := map[string]*model.SiteStatus{}
	for i := range statuses {
		bySite[statuses[i].Site] = &statuses[i]
	}
	r := Rollout{App: app, Revision: revision, Sites: len(sites), Needed: minimum.of(len(sites))}
	r.Waiting = []PendingSite{}
	for _, site := range sites {
		if why := whyNotReady(bySite[site], revision); why != "" {
			r.Waiting = append(r.Waiting, PendingSite{Site: site, Why: why})
		}
	}
	r.Ready = r.Sites - len(r.Waiting)
	return r
}

func whyNotReady(status *model.SiteStatus, revision string) string {
	switch {
	case status == nil:
		return "has not reported this application"
	case status.Stale:
		return "is stale"
	case !Runs(status.AppSummary, revision):
		return fmt.Sprintf("is %s at %s", status.Sync, cmp.Or(model.ShortSHA(status.Revision), "no revision")) +
			whatHolds(status.Outcome)
	case status.Health != model.Healthy && len(status.Causes) > 0:
		return fmt.Sprintf("is %s: %s", status.Health, status.Causes[0])
	case status.Health != model.Healthy:
		return "is " + string(status.Health)
	}
	return ""
}

// whatHolds quotes the first condition that needs an operator, such as a rollback's pin.
func whatHolds(o model.Outcome) string {
	for _, c := range o.Conditions {
		if c.Type.NeedsOperator() {
			return "; " + string(c.Type) + ": " + c.Message
		}
	}
	return ""
}

// CheckRevision refuses a text that no site can report as its revision, such as the name of a branch.
func CheckRevision(text string) error {
	if abbreviatedCommit.MatchString(strings.ToLower(text)) || strings.ContainsAny(text, ".:") {
		return nil
	}
	const remedy = "give at least seven digits of a commit, as 'git rev-parse' prints it, or a chart's version"
	return fmt.Errorf("%q is not a revision; %s", text, remedy)
}

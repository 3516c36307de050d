package hub

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestASilentSiteGoesStale(t *testing.T) {
	const day = 24 * time.Hour
	tests := map[string]struct {
		byFile       bool
		settings     model.HubSettings
		fresh, stale time.Duration
	}{
		"after three missed reports": {fresh: 150 * time.Second, stale: 185 * time.Second},
		"or as many as are set": {
			settings: model.HubSettings{MissedReports: 10}, fresh: 9 * time.Minute, stale: 11 * time.Minute,
		},
		"after a week by file": {byFile: true, fresh: 6 * day, stale: 7*day + time.Second},
		"or as long as is set": {
			byFile: true, settings: model.HubSettings{FileStaleSeconds: 3600}, stale: 61 * time.Minute,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			h := newTestHub(t)
			check.OK(t, h.db.ChangeSettings(t.Context(), tt.settings))
			n := h.newNode("harbour")
			n.deploy("a")
			if tt.byFile {
				h.mustImport(n.export())
			} else {
				n.report()
			}
			h.pass(tt.fresh)
			check.Equal(t, "stale and ok", h.query(`select stale, ok from applications`), []string{"[false true]"})
			h.pass(tt.stale - tt.fresh)
			check.Equal(t, "stale and ok", h.query(`select stale, ok from applications`), []string{"[true false]"})
			check.Equal(t, "the last known health", h.statuses()[0].Health, model.Healthy)
		})
	}
}

func TestAnApplicationThatIsNoLongerComparedIsStaleAtASiteThatReports(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	n.pass(time.Hour)
	n.report()
	check.Equal(t, "the site is stale", h.site("harbour").Stale, false)
	check.Equal(t, "the application is stale", h.statuses()[0].Stale, true)

	n.poll("shop")
	n.report()
	check.Equal(t, "the application is stale", h.statuses()[0].Stale, false)
}

func TestTheHubShowsTheNodesStatusThoughAQuietReportNamesNoApplication(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.settings.Site.Labels = map[string]string{"ring": "1"}
	n.deploy("a")
	n.report()
	n.poll("shop")
	n.report()

	quiet := check.Must(unseal(h.frames[len(h.frames)-1]))(t)
	check.Equal(t, "the quiet report has more", quiet.Status.Digest != "" || quiet.Batch != nil, false)
	check.Equal(t, "the status", h.statuses()[0].AppSummary, check.Must(n.history().Status(t.Context()))(t).Apps[0])
	check.Equal(t, "the labels", h.site("harbour").Labels, n.settings.Site.Labels)

	check.OK(t, n.db.SetManaged(nil))
	n.settings.Site.Labels = nil
	n.report()
	check.Equal(t, "statuses once it is removed", h.statuses(), nil)
	check.Equal(t, "the labels", h.site("harbour").Labels, nil)
}

func TestAStatusThatIsTooLargeGoesInPiecesAndCountsOnceItIsWhole(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.report()
	h.frames = nil
	n.restart()
	var names []string
	for i := range 12 {
		names = append(names, fmt.Sprint("app-", i))
	}
	check.OK(t, n.db.SetManaged(names))
	for _, name := range names {
		f := finding(name, "a", model.Healthy)
		f.Outcome.Conditions = []model.Condition{{Type: model.RenderWarning, Message: strings.Repeat("w", 100<<10)}}
		n.record(f)
	}

	h.loseRequest = func() bool { return len(h.frames) == 2 }
	check.Fails(t, n.tryReport(), errLinkDown.Error())
	check.Equal(t, "stale with a part of its status", h.site("harbour").Stale, true)
	h.loseRequest = nil
	n.report()
	check.Equal(t, "stale and applications", fmt.Sprint(h.site("harbour").Stale, len(h.statuses())), "false 12")
}

func TestASiteAnnouncesTheReportsThatItsScheduleReallyHas(t *testing.T) {
	officeHours := check.Must(schedule.Parse("CRON_TZ=UTC 0 9-17 * * *"))(t)
	now := time.Date(2026, 3, 2, 16, 0, 0, 0, time.UTC)
	check.Equal(t, "seconds", nextReports(officeHours, now)[:3], []int32{3600, 17 * 3600, 18 * 3600})
}

func TestMetricsShowTheFleetToReadersAlone(t *testing.T) {
	h := newTestHub(t)
	silent, failing := h.newNode("silent"), h.newNode("failing")
	silent.deploy("a")
	silent.report()
	h.pass(time.Hour)
	failing.record(finding("shop", "a", model.Degraded))
	failing.report()
	scrape := func(token string) (int, string) {
		request := httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response := httptest.NewRecorder()
		h.handler.ServeHTTP(response, request)
		return response.Code, response.Body.String()
	}

	reader, id := h.newToken(model.ReadToken)
	_, metrics := scrape(reader)
	check.Contains(t, metrics,
		`reckon_hub_sites{state="fresh"} 1`, `reckon_hub_site_stale{site="silent"} 1`,
		`reckon_hub_site_failing_applications{site="failing"} 1`,
		`reckon_hub_application_sites{app="shop",state="stale"} 1`, `reckon_hub_reports_total{code="200"}`)
	check.Lacks(t, metrics, `state="ok"`)
	check.Equal(t, "what breaks the conventions", check.Must(promlint.New(strings.NewReader(metrics)).Lint())(t), nil)

	check.OK(t, h.db.RevokeToken(t.Context(), id))
	for _, token := range []string{"", h.token, reader} {
		status, _ := scrape(token)
		check.Equal(t, "the status", status, 401)
	}
}

func TestAQueryOnlyReads(t *testing.T) {
	h := newTestHub(t)
	for statement, want := range map[string]string{
		"":                              "is empty",
		"delete from reckon_hub.tokens": "may only read",
		"with gone as (delete from reckon_hub.tokens returning id) select * from gone": "may only read",
		"commit; delete from reckon_hub.tokens":                                        "multiple commands",
		"select * from site":                                                           "the views are",
	} {
		_, err := h.db.Query(t.Context(), statement)
		check.Fails(t, err, want)
	}
	check.Equal(t, "the cells",
		h.query(`select count(*), 1.5, 'NaN'::float, null, timestamptz '2026-03-01 04:10+01' from reckon_hub.tokens;`),
		[]string{"[1 1.5 NaN <nil> 2026-03-01T03:10:00.000Z]"})
}

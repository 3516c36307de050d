package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var testAccess = Access{
	Accepts: func(_ context.Context, token string) (bool, error) { return token == "good", nil },
	Hosts:   []string{"harbour.example"},
}

func emptyNode(t *testing.T) *Node {
	return &Node{State: engine.StateDir(t.TempDir()), Open: store.Empty, Log: slog.New(slog.DiscardHandler)}
}

// ask sends a request with the good token. The headers come as name, value.
func ask(t *testing.T, pages http.Handler, address string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	request.Host = "localhost"
	request.Header.Set("Authorization", "Bearer good")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := httptest.NewRecorder()
	pages.ServeHTTP(response, request)
	return response
}

func TestWhichHostsAreKnown(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "127.0.0.1": true, "::1": true, "192.0.2.7": true, "Harbour.Example.": true,
		"": false, "localhost.example": false, "127.0.0.1.example": false, "example": false,
	} {
		check.Equal(t, host, testAccess.knowsHost(host), want)
	}
}

func TestSigningInLeadsNowhereElse(t *testing.T) {
	for next, want := range map[string]string{
		"/apps/shop?token=good&at=3d": "/apps/shop?at=3d",
		"https://other.example/a":     "/a",
		"//other.example/a":           "/a",
		"///other.example":            "/other.example",
		`/\other.example`:             "/%5Cother.example",
		"javascript:alert(1)":         "/",
	} {
		check.Equal(t, next, localAddress(next), want)
	}
}

func TestATimeInAnAddressIsMadeExact(t *testing.T) {
	now := time.Date(2026, 3, 14, 12, 0, 0, 0, time.FixedZone("CET", 3600))
	for query, want := range map[string]string{
		"at=90m&q=a":          "the page is at /?at=2026-03-14T09:30:00.000Z&q=a",
		"at=2026-03-14T03:10": "the page is at /?at=2026-03-14T02:10:00.000Z",
		"from=1d&at=":         "the page is at /?from=2026-03-13T11:00:00.000Z",
		"at=now":              "the page is at /",
		"at=2026-03-15":       "2026-03-15 00:00:00 has not come yet. Pick a moment in the past.",

		"at=2026-03-14T02:10:00.000Z": "<nil>",
	} {
		v := &pageView{now: now, latest: model.TimeOf(now), path: "/", query: check.Must(url.ParseQuery(query))(t)}
		check.Equal(t, query, fmt.Sprint(v.readTimes()), want)
	}
}

func TestAListIsCutIntoPages(t *testing.T) {
	items := []int{1, 2, 3, 4, 5}
	for page, want := range map[string]string{
		"":   "[1 2] {1 2  /?page=2}",
		"2":  "[3 4] {3 4 /?page=1 /?page=3}",
		"3":  "[5] {5 5 /?page=2 }",
		"99": "[5] {5 5 /?page=2 }",
		"-1": "[1 2] {1 2  /?page=2}",
	} {
		part, links := pageOf(&pageView{query: url.Values{"page": {page}}}, items, 2)
		check.Equal(t, "page "+page, fmt.Sprint(part, links), want)
	}
}

func TestAQuietPageIsNotSentAgain(t *testing.T) {
	pages := emptyNode(t).Handler(testAccess)
	first := ask(t, pages, "/", refreshHeader, "1")
	check.Lacks(t, first.Body.String(), "<style>")
	again := ask(t, pages, "/", refreshHeader, "1", "If-None-Match", first.Header().Get("ETag"))
	check.Equal(t, "the status", again.Code, http.StatusNotModified)
}

func TestEachListSaysWhatToExpectWhileItIsEmpty(t *testing.T) {
	pages := emptyNode(t).Handler(testAccess)
	for _, path := range []string{"/", "/syncs", "/drift", "/events", "/compare"} {
		response := ask(t, pages, path)
		check.Equal(t, "the status of "+path, response.Code, http.StatusOK)
		check.Contains(t, response.Body.String(), `<div class="empty">`)
	}
}

func TestAHistoryThatCannotBeReadIsNotAnEmptyOne(t *testing.T) {
	node := emptyNode(t)
	node.Open = func(context.Context) (*store.Reader, error) { return nil, errors.New("disk I/O error") }
	response := ask(t, node.Handler(testAccess), "/")
	check.Equal(t, "the status", response.Code, http.StatusServiceUnavailable)
	check.Contains(t, response.Body.String(), "cannot be read")
}

func TestWhatIsWrongComesFirst(t *testing.T) {
	line := func(name string, sync model.SyncStatus, health model.Health) appLine {
		return appLine{Status: model.Status{Name: name, Outcome: model.Outcome{Sync: sync, Health: health}}}
	}
	crashing := line("crashing", model.Synced, model.Progressing)
	crashing.Causes = []model.Cause{{Reason: model.ReasonCrashLoop}}
	suspended := line("suspended", model.Synced, model.Healthy)
	suspended.Conditions = []model.Condition{{Type: model.SyncSuspended}}
	lines := []appLine{
		line("fine", model.Synced, model.Healthy), suspended, line("rolling", model.Synced, model.Progressing),
		line("edited", model.OutOfSync, model.Healthy), crashing,
	}

	sortByUrgency(lines)
	var order []string
	for _, line := range lines {
		order = append(order, fmt.Sprint(line.Name, " ", line.NeedsAttention()))
	}
	check.Equal(t, "the order", order,
		[]string{"crashing true", "edited true", "rolling true", "suspended true", "fine false"})
}

func TestEachStateCanBeToldWithoutItsColour(t *testing.T) {
	glyphs, shapes := map[string]bool{staleStyle.Glyph: true, heldStyle.Glyph: true}, map[string]bool{}
	colour := regexp.MustCompile(`fill: var\([^)]*\);?`)
	for _, s := range legend() {
		rule := regexp.MustCompile(`\.strip \.` + s.Class + `[ ,][^{]*\{(.*)\}`).FindStringSubmatch(style)[1]
		shape := colour.ReplaceAllString(rule, "")
		check.Equal(t, "whether the height and pattern of "+s.Class+" are taken", shapes[shape], false)
		check.Equal(t, "whether the glyph of "+s.Class+" is taken", glyphs[s.Glyph], false)
		glyphs[s.Glyph], shapes[shape] = true, true
	}
}

func TestAReportKnowsNothingOfWhatCameAfterIt(t *testing.T) {
	const until, later = model.Time(2000), model.Time(3000)
	healed := model.Drift{DetectedAt: 1000, ResolvedAt: later, Resolution: model.Healed, Count: 2}
	healed.ChangedAt, healed.Fields = later, []model.FieldDiff{{Path: "data.price", Live: []byte(`"9.99"`)}}
	report := Report{
		Period: model.Period{Since: 1, Until: until}, Drifts: []model.Drift{healed},
		Syncs:   []model.Sync{{StartedAt: 1000, FinishedAt: later, Phase: model.Failed, Message: "no room"}},
		Commits: make([][]model.Commit, 1),
	}
	page := string(check.Must(report.HTML(time.Now()))(t))
	check.Contains(t, page, "1 open", "0 failed", "changed again later")
	check.Lacks(t, page, "healed", "no room", "9.99", "2 times")
}

func TestAFailingSetIsShownThoughItHasNoApplication(t *testing.T) {
	node := emptyNode(t)
	db := check.Must(store.Open(t.Context(), node.State.Database(), store.SystemClock()))(t)
	failing := model.SetState{Conditions: []model.Condition{{Type: "ErrorOccurred", Message: "no such folder"}}}
	check.OK(t, errors.Join(db.SaveSet("kiosks", failing, nil), db.Close()))
	node.Open = func(ctx context.Context) (*store.Reader, error) { return store.OpenReader(ctx, node.State.Database()) }

	page := strings.Join(strings.Fields(ask(t, node.Handler(testAccess), "/").Body.String()), " ")
	check.Contains(t, page, "1 ApplicationSet needs attention", "no such folder")
}

func TestTheNewestRevisionIsTheLastToAppear(t *testing.T) {
	at := func(revision string, since model.Time) model.SiteStatus {
		app := model.AppSummary{Outcome: model.Outcome{Revision: revision}, ObservedAt: since}
		return model.SiteStatus{AppSummary: app}
	}
	// The site at 50 has only just been restarted.
	revisions, counts := revisionsByAge([]model.SiteStatus{at("old", 10), at("", 60), at("new", 30), at("old", 50)})
	check.Equal(t, "the revisions", revisions, []string{"new", "old", ""})
	check.Equal(t, "the sites at the old one", counts["old"], 2)
}

func TestAHugeFieldDoesNotFillThePage(t *testing.T) {
	file := fmt.Appendf(nil, "%q", strings.Repeat(strings.Repeat("é", 5000)+"\n", 1000))
	shown := liveDiff([]model.FieldDiff{{Path: "data.file", Live: []byte(`""`), Desired: file}})[0]
	check.Equal(t, "the lines", len(shown.Lines), maxDiffLines)
	check.Equal(t, "the lines left out", shown.Omitted, 801)
	check.Contains(t, shown.Lines[1].Text, "left out")
}

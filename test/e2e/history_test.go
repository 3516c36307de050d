package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// scenario is a site whose history is known, since the test has written it.
type scenario struct {
	*site
	opened, priced, reworded, closed string
	// The moments at which the shop was in each state.
	good, edited, offline, stopped string
}

const hostileText = "<img src=x onerror=\"document.title='run'\">\x1b[31m"

// moment is a time that lies after all that has been recorded, and before what follows.
func moment() string {
	time.Sleep(3 * time.Millisecond)
	defer time.Sleep(3 * time.Millisecond)
	return model.TimeOf(time.Now()).String()
}

func playScenario(s *site) *scenario {
	t := &scenario{site: s}
	t.opened = s.commitAs("Open the shop", "shop/prices.yaml", configMap("prices", "2.50"), "shop/till.yaml", deployment("till", "till:1"),
		"shop/menu.yaml", configMap("menu", "tea"), "signs/sign.yaml", configMap("sign", "open"))
	s.app("shop", automated)
	s.app("signs", `{automated: {}}`)
	d := s.start()
	s.awaitGood("shop", t.opened)
	s.awaitGood("signs", t.opened)
	t.good = moment()

	// One poll brings three commits, of which the newest touches no object.
	t.priced = s.commitAs("=Raise the price", "shop/prices.yaml", configMap("prices", "2.80"))
	s.commitAs("Add cake", "shop/menu.yaml", configMap("menu", "cake"))
	t.reworded = s.commitAs("Reword the notes", "README", "notes")
	s.run("refresh")
	s.awaitGood("shop", t.reworded)

	s.edit("configmaps/sign", fmt.Sprintf(`data: {value: %q}`, hostileText))
	s.awaitSync("signs", model.OutOfSync)
	t.edited = moment()

	s.git.SetFront(lab.Down)
	s.run("refresh")
	s.edit("configmaps/prices", `data: {value: free}`)
	s.untilHas("configmaps/prices", "data.value", "2.80")
	s.await("shop", "is healed", func(st model.Status) bool { return st.LastGood.Sync == model.Synced })
	t.offline = moment()

	d.stop()
	t.stopped = moment()
	s.git.SetFront(nil)
	t.closed = s.commitAs("Stop printing prices", "shop/prices.yaml", lab.Gone)
	d = s.start()
	s.awaitGood("shop", t.closed)
	s.awaitSync("signs", model.OutOfSync)
	s.run("db backup", s.path("backup.db"))
	d.stop()
	return t
}

func TestAStoryIsReadBackByEveryCommand(t *testing.T) {
	story := playScenario(newSite(t))
	readers := map[string]func(*site){
		"with the daemon stopped": func(*site) {},
		"on a backup":             func(s *site) { s.flags = []string{"--state", s.path("nowhere"), "--db", s.path("backup.db")} },
		"as a member of the group": func(s *site) {
			if os.Geteuid() != 0 {
				s.Skip("only root can run a command as another user")
			}
			s.as = &syscall.Credential{Uid: 65534, Gid: 65534, Groups: []uint32{uint32(os.Getegid())}}
		},
	}
	for name, prepare := range readers {
		t.Run(name, func(t *testing.T) {
			told, reader := *story, *story.site
			reader.T, told.site = t, &reader
			prepare(&reader)
			for _, read := range []func(){told.readMoments, told.readDrift, told.readBlame, told.readHistory, told.readTimeline, told.readQueries} {
				read()
			}
			check.Contains(t, told.run("report --out -"), "kubectl-edit")
		})
	}
	t.Run("in a browser", func(t *testing.T) {
		story.T = t
		story.readReport()
	})
}

func (t *scenario) readMoments() {
	at := func(app, when string) string {
		s := rows[model.Status](t.site, "status "+app+" --at", when)[0]
		if s.ObservedAt.String() > when || s.ReconciledAt.String() > when {
			t.Fatalf("at %s there is a time from later: %+v", when, s)
		}
		return fmt.Sprint(s.Sync, " ", s.Health, " ", s.Revision, " ", s.SyncedRevision, " ", s.LastGood, " ", len(s.Resources), " ", s.Resources[0].Sync)
	}
	check.Equal(t, "at first", at("shop", t.good), "Synced Healthy "+t.opened+" "+t.opened+" <nil> 3 Synced")
	check.Equal(t, "after the edit", at("signs", t.edited), "OutOfSync Healthy "+t.reworded+" "+t.opened+" <nil> 1 OutOfSync")
	check.Equal(t, "in the outage", at("shop", t.offline), "Unknown Healthy  "+t.reworded+" &{"+t.reworded+" Synced} 3 Unknown")
	check.Equal(t, "in the gap", at("shop", t.stopped), "Unknown Unknown  "+t.reworded+" <nil> 3 Unknown")
	gap := t.exits(1, "status --check --at", t.stopped).stdout
	check.Contains(t, gap, "Gap", "not running")
	check.Lacks(t, gap, "Synced")
	check.Equal(t, "before the first start", t.run("status -o json --at 3d"), "[]\n")

	t.run("diff signs --at", t.good)
	diff := t.exits(1, "diff signs --at", t.edited).stdout
	check.Contains(t, diff, "data.value", `+ "open"`, "<img")
	check.Lacks(t, diff, "\x1b")
	check.Contains(t, t.exits(2, "diff signs --at", t.stopped).stderr, "not running")
}

func (t *scenario) readDrift() {
	check.Equal(t, "the shop's drift", t.drift("shop"), []string{`prices changed kubectl-edit healed data.value="2.80"/"free"`})
	healed, open := rows[model.Drift](t.site, "drift shop")[0], rows[model.Drift](t.site, "drift --open")
	heal := rows[model.Sync](t.site, "syncs --id 4")[0]
	check.Equal(t, "the heal", fmt.Sprint(heal.Trigger, steps(heal)), "self-heal[update ConfigMap/prices done]")
	if healed.ChangedAt == 0 || healed.DetectedAt > heal.StartedAt || healed.ResolvedAt < heal.StartedAt {
		t.Fatalf("the drift must be stored before its heal, and end with it: %+v, %+v", healed, heal)
	}
	check.Equal(t, "the open drift", fmt.Sprint(len(open), " ", open[0].Name, " ", open[0].ResolvedAt), "1 sign ")
	hasKeys(t.site, "drift", rows[json.RawMessage](t.site, "drift")[0], "app kind namespace name type manager detectedAt resolvedAt fields")
}

func (t *scenario) readBlame() {
	var life []string
	for _, e := range rows[model.Event](t.site, "blame cm/prices") {
		life = append(life, strings.Join(strings.Fields(fmt.Sprint(e.Type, " ", e.Action, " ", e.Author, e.Manager, e.Trigger, " ", e.Subject)), " "))
	}
	check.Equal(t, "the object's life", life, []string{
		"commit first seen Lab Open the shop", "health Missing", "sync create auto", "health Healthy",
		"commit changed Lab =Raise the price", "sync update auto",
		"drift changed kubectl-edit", "sync update self-heal",
		"commit removed Lab Stop printing prices", "prune prune auto",
	})
	check.Contains(t, t.run("blame ConfigMap/prices -n", t.ns), model.ShortSHA(t.priced), `data.value: "2.80" -> "free" (healed)`)
	check.Contains(t, t.run("blame configmaps/prices -o csv"), ",'=Raise the price,")
	check.Contains(t, t.exits(2, "blame cm/price").stderr, `did you mean "ConfigMap/prices"`)
}

func (t *scenario) readHistory() {
	var outage []string
	for _, c := range rows[model.Comparison](t.site, "history shop --sync unknown --since", t.good, "--until", t.stopped) {
		outage = append(outage, string(c.LastGood.Sync))
	}
	check.Equal(t, "lastGood through the outage", outage, []string{"Synced", "OutOfSync", "Synced"})
	check.Contains(t, t.run("history shop"), model.ShortSHA(t.reworded)+"/OutOfSync", "503")
	check.Contains(t, t.exits(2, "history sohp").stderr, `did you mean "shop"`)
	check.Equal(t, "syncs", t.syncOutcomes("shop"), []string{"auto Succeeded", "auto Succeeded", "self-heal Succeeded", "auto Succeeded"})
}

func (t *scenario) readTimeline() {
	line := rows[model.Timeline](t.site, "timeline shop")[0]
	states := map[string]model.State{
		t.good: {Sync: model.Synced, Health: model.Healthy}, t.stopped: model.Unseen,
		t.offline: {Sync: model.SyncUnknown, Health: model.Healthy, LastGoodSync: model.Synced},
	}
	for when, want := range states {
		i := slices.IndexFunc(line.Spans, func(s model.Span) bool { return when < s.Until.String() })
		check.Equal(t, "the state at "+when, line.Spans[i].State, want)
	}
	if line.GoodShare <= 0 || line.GoodShare >= 1 || line.LongestOutage == nil {
		t.Fatalf("the figures do not fit the story: %+v", line)
	}
	check.Contains(t, t.run("timeline --since", t.offline, "--until", t.stopped), "shop  [-", ".]", ". not running", "- Unknown, matching last good")
}

func (t *scenario) readQueries() {
	manual := string(check.Must(os.ReadFile(filepath.Join(lab.Root(), "docs", "sql.md")))(t))
	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(manual, -1)
	// Each is a part of what the query, in the manual's order, must say of this story.
	answers := []string{
		"signs,OutOfSync,Healthy", "shop," + t.closed, "shop," + t.reworded, "shop,1", "deployments,heals,failures\n20",
		"kubectl-edit,2,2", "signs,ConfigMap," + t.ns + ",sign,changed", "shop,1,", "503 Service Unavailable", "shop,Synced,Healthy",
	}
	check.Equal(t, "queries in the manual", len(queries), len(answers))
	for i, query := range queries {
		check.Contains(t, t.run("query -o csv", strings.ReplaceAll(query[1], "2026-03-14T03:10:00Z", t.edited)), answers[i])
	}
}

func (t *scenario) readReport() {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.ok(fmt.Errorf("%w: %w", lab.ErrMissing, err))
	}
	t.run("report --out report.html")
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.ServeFile(w, r, t.path("report.html"))
	}))
	defer server.Close()
	browser := exec.CommandContext(t.Context(), chromium, "--headless", "--no-sandbox", "--user-data-dir="+t.path("browser"), "--no-proxy-server",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-logging=stderr", "--dump-dom", server.URL+"/#app=signs")
	page := t.runToEnd(browser)
	check.Contains(t, page.stdout, "<title>Deployment history", `<tbody data-app="shop" hidden="">`, `<tbody data-app="signs">`, "<del>\"&lt;img src=x", `<rect class="gap"`)
	check.Lacks(t, page.stdout, `<tbody data-app="shop">`, `<tbody data-app="signs" hidden`, "<img", "\x1b")
	check.Lacks(t, page.stderr, "Content Security Policy")
	check.Equal(t, "what the page refers to", regexp.MustCompile(`(src|href)="[^"]*"|url\(|@import`).FindAllString(page.stdout, -1), []string{`href="data:,"`})
	check.Equal(t, "requests", requests.Load(), 1)
}

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// scenario is a site with a known history, which playScenario writes.
type scenario struct {
	*site
	// These are its commits.
	opened, priced, reworded, closed string
	// These are moments at which the shop was in each state.
	good, edited, offline, stopped string
}

// hostileText would run a script in a browser and change a terminal's colour, if it were not escaped.
const hostileText = "<img src=x onerror=\"document.title='run'\">\x1b[31m"

// moment is a time that lies after all that has been recorded, and before what follows.
func moment() string {
	time.Sleep(3 * time.Millisecond)
	defer time.Sleep(3 * time.Millisecond)
	return model.TimeOf(time.Now()).String()
}

func playScenario(s *site) *scenario {
	sc := &scenario{site: s}
	sc.opened = s.commitAs("Open the shop",
		"shop/prices.yaml", configMap("prices", "2.50"),
		"shop/till.yaml", deployment("till", "till:1"),
		"shop/menu.yaml", configMap("menu", "tea"),
		"signs/sign.yaml", configMap("sign", "open"),
	)
	s.app("shop", automated)
	s.app("signs", `{automated: {}}`)
	d := s.start()
	s.awaitGood("shop", sc.opened)
	s.awaitGood("signs", sc.opened)
	sc.good = moment()

	// One poll brings three commits, of which the newest touches no object.
	sc.priced = s.commitAs("=Raise the price", "shop/prices.yaml", configMap("prices", "2.80"))
	s.commitAs("Add cake", "shop/menu.yaml", configMap("menu", "cake"))
	sc.reworded = s.commitAs("Reword the notes", "README", "notes")
	s.run("refresh")
	s.awaitGood("shop", sc.reworded)

	s.edit("configmaps/sign", fmt.Sprintf(`data: {value: %q}`, hostileText))
	s.awaitSync("signs", model.OutOfSync)
	sc.edited = moment()

	s.git.Intercept(lab.Down)
	s.run("refresh")
	s.edit("configmaps/prices", `data: {value: free}`)
	s.untilHas("configmaps/prices", "data.value", "2.80")
	s.await("shop", "is healed", func(st model.Status) bool { return st.LastGood.Sync == model.Synced })
	sc.offline = moment()

	d.stop()
	sc.stopped = moment()
	s.git.Intercept(nil)
	sc.closed = s.commitAs("Stop printing prices", "shop/prices.yaml", lab.Gone)
	d = s.start()
	s.awaitGood("shop", sc.closed)
	s.awaitSync("signs", model.OutOfSync)
	s.run("db backup", s.path("backup.db"))
	d.stop()
	return sc
}

func TestAStoryIsReadBackByEveryCommand(t *testing.T) {
	played := playScenario(newSite(t))
	readers := map[string]func(*site){
		"with the daemon stopped": func(*site) {},
		"on a backup": func(s *site) {
			s.flags = []string{"--state", s.path("nowhere"), "--db", s.path("backup.db")}
		},
		"as a member of the group": func(s *site) {
			if os.Geteuid() != 0 {
				s.Skip("only root can run a command as another user")
			}
			s.runAs = &syscall.Credential{Uid: 65534, Gid: 65534, Groups: []uint32{uint32(os.Getegid())}}
		},
	}

	for name, prepare := range readers {
		t.Run(name, func(t *testing.T) {
			reader := *played.site
			reader.T = t
			prepare(&reader)
			view := *played
			view.site = &reader

			view.readMoments()
			view.readDrift()
			view.readBlame()
			view.readHistory()
			view.readTimeline()
			view.readQueries()
			check.Contains(t, view.run("report --out -"), "kubectl-edit")
		})
	}
	t.Run("in a browser", func(t *testing.T) {
		played.T = t
		played.readReport()
	})
}

func (sc *scenario) readMoments() {
	at := func(app, when string) string {
		status := rows[model.Status](sc.site, "status "+app+" --at", when)[0]
		if status.ObservedAt.String() > when || status.ReconciledAt.String() > when {
			sc.Fatalf("at %s there is a time from later: %+v", when, status)
		}
		return fmt.Sprint(status.Sync, " ", status.Health, " ", status.Revision, " ", status.SyncedRevision, " ",
			status.LastGood, " ", len(status.Resources), " ", status.Resources[0].Sync)
	}

	check.Equal(sc, "at first", at("shop", sc.good), "Synced Healthy "+sc.opened+" "+sc.opened+" <nil> 3 Synced")
	check.Equal(sc, "after the edit", at("signs", sc.edited),
		"OutOfSync Healthy "+sc.reworded+" "+sc.opened+" <nil> 1 OutOfSync")
	check.Equal(sc, "in the outage", at("shop", sc.offline),
		"Unknown Healthy  "+sc.reworded+" &{"+sc.reworded+" Synced} 3 Unknown")
	check.Equal(sc, "in the gap", at("shop", sc.stopped), "Unknown Unknown  "+sc.reworded+" <nil> 3 Unknown")

	gap := sc.exits(1, "status --check --at", sc.stopped).stdout
	check.Contains(sc, gap, "Gap", "not running")
	check.Lacks(sc, gap, "Synced")
	check.Equal(sc, "before the first start", sc.run("status -o json --at 3d"), "[]\n")

	sc.run("diff signs --at", sc.good)
	diff := sc.exits(1, "diff signs --at", sc.edited).stdout
	check.Contains(sc, diff, "data.value", `- "open"`, "<img")
	check.Lacks(sc, diff, "\x1b")
	check.Contains(sc, sc.exits(2, "diff signs --at", sc.stopped).stderr, "not running")
}

func (sc *scenario) readDrift() {
	check.Equal(sc, "the shop's drift", sc.drift("shop"),
		[]string{`prices changed kubectl-edit healed data.value="2.80"/"free"`})
	healed := rows[model.Drift](sc.site, "drift shop")[0]
	open := rows[model.Drift](sc.site, "drift --open")
	heal := rows[model.Sync](sc.site, "syncs --id 4")[0]
	check.Equal(sc, "the heal", fmt.Sprint(heal.Trigger, steps(heal)), "self-heal[update ConfigMap/prices done]")
	if healed.ChangedAt == 0 || healed.DetectedAt > heal.StartedAt || healed.ResolvedAt < heal.StartedAt {
		sc.Fatalf("the drift must be stored before its heal, and end with it: %+v, %+v", healed, heal)
	}

	check.Equal(sc, "the open drift", fmt.Sprint(len(open), " ", open[0].Name, " ", open[0].ResolvedAt), "1 sign ")
	hasKeys(sc.site, "drift", rows[json.RawMessage](sc.site, "drift")[0],
		"app kind namespace name type manager detectedAt resolvedAt fields")
}

func (sc *scenario) readBlame() {
	var life []string
	for _, e := range rows[model.Event](sc.site, "blame cm/prices") {
		line := fmt.Sprint(e.Type, " ", e.Action, " ", e.Author, e.Manager, e.Trigger, " ", e.Subject)
		life = append(life, strings.Join(strings.Fields(line), " "))
	}
	check.Equal(sc, "the object's life", life, []string{
		"commit first seen Lab Open the shop", "health Missing", "sync create auto", "health Healthy",
		"commit changed Lab =Raise the price", "sync update auto",
		"drift changed kubectl-edit", "sync update self-heal",
		"commit removed Lab Stop printing prices", "prune prune auto",
	})

	check.Contains(sc, sc.run("blame ConfigMap/prices -n", sc.ns),
		model.ShortSHA(sc.priced), `data.value: "2.80" -> "free" (healed)`)
	check.Contains(sc, sc.run("blame configmaps/prices -o csv"), ",'=Raise the price,")
	check.Contains(sc, sc.exits(2, "blame cm/price").stderr, `did you mean "ConfigMap/prices"`)
}

func (sc *scenario) readHistory() {
	var outage []string
	unknown := rows[model.Comparison](sc.site, "history shop --sync unknown --since", sc.good, "--until", sc.stopped)
	for _, c := range unknown {
		outage = append(outage, string(c.LastGood.Sync))
	}
	check.Equal(sc, "lastGood through the outage", outage, []string{"Synced", "OutOfSync", "Synced"})
	check.Contains(sc, sc.run("history shop"), model.ShortSHA(sc.reworded)+"/OutOfSync", "503")
	check.Contains(sc, sc.exits(2, "history sohp").stderr, `did you mean "shop"`)
	check.Equal(sc, "syncs", sc.syncOutcomes("shop"), []string{
		"auto Succeeded",
		"auto Succeeded",
		"self-heal Succeeded",
		"auto Succeeded",
	})
}

func (sc *scenario) readTimeline() {
	line := rows[model.Timeline](sc.site, "timeline shop")[0]
	states := map[string]model.State{
		sc.good:    {Sync: model.Synced, Health: model.Healthy},
		sc.stopped: model.GapState,
		sc.offline: {Sync: model.SyncUnknown, Health: model.Healthy, LastGoodSync: model.Synced},
	}
	for when, want := range states {
		i := slices.IndexFunc(line.Spans, func(span model.Span) bool { return when < span.Until.String() })
		check.Equal(sc, "the state at "+when, line.Spans[i].State, want)
	}

	if line.GoodShare <= 0 || line.GoodShare >= 1 || line.LongestOutage == nil {
		sc.Fatalf("the figures do not fit the story: %+v", line)
	}
	check.Contains(sc, sc.run("timeline --since", sc.offline, "--until", sc.stopped),
		"shop  [-", ".]", ". reckon not running", "- no source; matches last loaded")
}

func (sc *scenario) readQueries() {
	manual := string(check.Must(os.ReadFile(filepath.Join(lab.Root(), "docs/reference/sql.md")))(sc))
	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(manual, -1)
	// These are parts of the answers that the manual's queries must give for this scenario, in the manual's order.
	answers := []string{
		"signs,OutOfSync,Healthy",
		"shop," + sc.closed,
		"shop," + sc.reworded,
		"shop,1",
		"deployments,heals,failures\n20",
		"kubectl-edit,2,2",
		"signs,ConfigMap," + sc.ns + ",sign,changed",
		"shop,1,",
		"503 Service Unavailable",
		"shop,Synced,Healthy",
	}

	check.Equal(sc, "queries in the manual", len(queries), len(answers))
	for i, query := range queries {
		sql := strings.ReplaceAll(query[1], "2026-03-14T03:10:00Z", sc.edited)
		check.Contains(sc, sc.run("query -o csv", sql), answers[i])
	}
}

func (sc *scenario) readReport() {
	sc.run("report --out report.html")
	b := newBrowser(sc.T)
	b.open("file://" + sc.path("report.html"))
	b.awaitText("Deployment history", "Availability", "Connectivity", "not watched for", "Stop printing prices by Lab")
	b.checkLayout("report")
	console, requests := b.take()
	check.Equal(sc, "the console", console, nil)
	check.Equal(sc, "the requests", len(requests), 1)

	evaluate[string](b, `location.hash = "app=signs"`)
	sc.until("only the chosen application is shown", func() (bool, string) {
		return !strings.Contains(b.text(), "Stop printing prices"), b.text()
	})
	b.awaitText(`cluster "<img src=x`)
	page := evaluate[string](b, "document.documentElement.outerHTML")
	check.Contains(sc, page, `<rect class="gap"`)
	check.Lacks(sc, page, "<img", "\x1b")
	references := regexp.MustCompile(`(src|href)="[^"]*"|url\([^#]|@import`).FindAllString(page, -1)
	check.Equal(sc, "what the page refers to", references, []string{`href="data:,"`})
}

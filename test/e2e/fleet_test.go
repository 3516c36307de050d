package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// hubHost is where a hub and its database run. Its site has no daemon, and only runs the hub's commands.
type hubHost struct {
	*site
	postgres       *lab.Postgres
	address, token string
	server         *daemon
}

func (s *site) startPostgres() *lab.Postgres {
	postgres := check.Must(lab.StartPostgres(s.Context(), false))(s)
	s.Cleanup(postgres.Close)
	return postgres
}

func newHubHost(t *testing.T) *hubHost {
	h := &hubHost{site: newSite(t)}
	h.postgres = h.startPostgres()
	h.env = append(h.env, "RECKON_HUB_DATABASE="+check.Must(h.postgres.NewDatabase(t.Context()))(t))

	cert, key, err := lab.NewCertificate()
	h.ok(err)
	h.write("hub.crt", []byte(cert))
	h.write("hub.key", []byte(key))
	h.address = h.freeAddress()
	h.serveHub()
	h.token = h.run("hub token create")
	return h
}

func (h *hubHost) serveHub() {
	h.server = h.launchCommand("hub", "serve", "--listen", h.address, "--tls-cert", "hub.crt", "--tls-key", "hub.key")
}

// newMember returns a site that polls every second. With a link it reports as often, and without one by file.
func (h *hubHost) newMember(ring string, hasLink bool) *site {
	s := siteOn(h.T, h.cluster)
	hub := "tokenFile: hub-token"
	if hasLink {
		hub += fmt.Sprintf(`, url: "https://%s", caFile: %q, schedule: "@every 1s"`, h.address, h.path("hub.crt"))
	}
	s.configure("hub-token", h.token)
	s.configure("reckon.yaml", fmt.Sprintf(`
schedules: {git: "@every 1s", cluster: "@every 1s"}
site: {name: %s, labels: {ring: %s}}
hub: {%s}`, s.ns, ring, hub))
	return s
}

// awaitSame waits until the hub lists exactly the syncs and the drift that a site does.
func (h *hubHost) awaitSame(s *site) {
	h.Helper()
	h.until("the hub has the history of "+s.ns, func() (bool, string) {
		var syncs []model.Sync
		for _, row := range rows[model.SiteSync](h.site, "hub syncs --site "+s.ns) {
			syncs = append(syncs, row.Sync)
		}
		var drifts []model.Drift
		for _, row := range rows[model.SiteDrift](h.site, "hub drift --site "+s.ns) {
			drifts = append(drifts, row.Drift)
		}
		got := fmt.Sprintf("%+v\n%+v", syncs, drifts)
		want := fmt.Sprintf("%+v\n%+v", rows[model.Sync](s, "syncs"), rows[model.Drift](s, "drift"))
		return got == want && len(syncs) > 0 && len(drifts) > 0, got + "\nand not\n" + want
	})
}

func (h *hubHost) awaitSites(n int) {
	h.Helper()
	h.until("the sites have enrolled", func() (bool, string) {
		return len(rows[model.Site](h.site, "hub sites")) == n, h.server.log()
	})
}

func TestTheHubHasEachRecordOnceThoughEverySideIsKilled(t *testing.T) {
	h := newHubHost(t)
	members := []*site{h.newMember("1", true), h.newMember("1", true), h.newMember("2", false)}
	byFile := members[2]
	var daemons []*daemon
	for _, s := range members {
		sha := s.commit("shop/a.yaml", configMap("a", "0"))
		s.app("shop", automated)
		daemons = append(daemons, s.start())
		s.awaitGood("shop", sha)
	}

	random := rand.New(rand.NewPCG(1, 0))
	var files []string
	for round := range 12 {
		for _, s := range members {
			s.commit("shop/b.yaml", configMap("b", fmt.Sprint(round)))
			s.edit("configmaps/a", fmt.Sprintf("data: {value: edit-%d}", round))
		}
		time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
		switch victim := random.IntN(len(members)); round % 4 {
		case 0:
			h.server.kill()
			h.serveHub()
		case 1:
			h.postgres.Crash()
			h.ok(h.postgres.Start(t.Context()))
		default:
			daemons[victim].kill()
			daemons[victim] = members[victim].start()
		}
		files = append(files, byFile.path(fmt.Sprint(round, ".export")))
		byFile.run("export --out", files[round])
	}

	for _, s := range members {
		s.awaitGood("shop", s.commit("shop/b.yaml", configMap("b", "last")))
	}
	daemons[2].stop()
	byFile.run("export --out last.export")
	files = append(files, byFile.path("last.export"), files[3])
	random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	h.run("hub import", files...)

	h.awaitSites(len(members))
	for _, s := range members {
		h.awaitSame(s)
	}
	check.Lacks(t, h.run("hub sites"), "Gap", "Refused")
}

func TestARolloutGoesRingByRingAndASilentSiteIsNeverGreen(t *testing.T) {
	h := newHubHost(t)
	first, second, silent := h.newMember("1", true), h.newMember("2", true), h.newMember("2", true)
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: till}, stringData: {password: %s}}"
	old := h.commit("shop/a.yaml", configMap("a", "1"), "shop/secret.yaml", fmt.Sprintf(secret, "hunter22"))
	follow := func(s *site, revision string) {
		const source = "source: {repoURL: %q, path: shop, targetRevision: %q}"
		s.define("shop", fmt.Sprintf(source, h.repoURL(), revision), "syncPolicy: "+automated)
	}
	var last *daemon
	for _, s := range []*site{first, second, silent} {
		follow(s, old)
		last = s.start()
	}
	h.awaitSites(3)
	h.run("hub wait shop --timeout 1m --revision " + old)
	check.Equal(t, "the target's labels",
		rows[model.Target](first, "targets")[0].Labels, map[string]string{"ring": "1"})
	check.Contains(t, first.runToEnd(first.command("doctor")).stdout, "the last report of "+first.ns+" has arrived")

	last.kill()
	h.until("the silent site is stale", func() (bool, string) {
		table := h.run("hub status shop --site " + silent.ns)
		return regexp.MustCompile(`Stale +Stale .* ago +Synced, Healthy`).MatchString(table), table
	})
	check.Contains(t, h.exits(1, "hub wait shop --timeout 1s --revision "+old).stdout, silent.ns+" is stale")

	release := h.commit("shop/a.yaml", configMap("a", "2"), "shop/secret.yaml", fmt.Sprintf(secret, "hunter33"))
	follow(first, release)
	h.run("hub wait shop -l ring=1 --timeout 1m --revision " + release[:7])
	lacking := h.run("hub status shop --without-revision " + release)
	check.Contains(t, lacking, second.ns+" ", silent.ns+" ")
	h.exits(1, "hub wait shop -l ring=2 --min 50% --timeout 1s --revision "+release)
	follow(second, release)
	h.run("hub wait shop -l ring=2 --min 50% --timeout 1m --revision " + release)
	h.exits(2, "hub wait shop -l ring=2 -l ring=1 --revision "+release)
	check.Contains(t, h.exits(2, "hub wait shop --revision "+release[:6]).stderr, "seven digits")
	check.Contains(t, h.exits(2, "hub status shpo --failing").stderr, `did you mean "shop"`)
	mistyped := h.exits(1, "hub wait shop -l ring=3 --timeout 1s --revision "+release)
	check.Contains(t, mistyped.stderr, "No site is selected")

	first.edit("secrets/till", "stringData: {password: hunter44}")
	h.awaitSame(first)
	stored := h.run("hub query", "select body::text from reckon_hub.records")
	check.Contains(t, stored, "data.password")
	check.Lacks(t, stored, "hunter", "aHVudGVy")

	for listing, want := range map[string]string{
		"sites": "ring", "status": release[:7], "syncs": "self-heal", "drift": "kubectl-edit", "token list": "enrol",
	} {
		for _, format := range []string{"table", "wide", "json", "yaml", "csv"} {
			check.Contains(t, h.run("hub "+listing+" -o "+format), want)
		}
	}
	check.Contains(t, h.run("hub settings --keep 30d"), "30d", "7d")
	check.Contains(t, h.run("hub status absent --without-revision "+release), first.ns, "NotReported")
	check.Contains(t, h.run("hub status -o csv"), "site,stale,lastReportAt,name,")
	check.Contains(t, h.exits(2, "hub syncs --site "+first.ns+"x").stderr, "did you mean")
	h.checkTheManualsQueries()
	h.checkAlerts()
}

func (h *hubHost) checkTheManualsQueries() {
	page := string(h.read(filepath.Join(lab.Root(), "docs/reference/hub.md")))
	queries := regexp.MustCompile("(?s)```sql\n(SELECT.*?)```").FindAllStringSubmatch(page, -1)
	check.Equal(h, "the page has queries", len(queries) > 0, true)
	for _, query := range queries {
		h.run("hub query", query[1])
	}
}

// checkAlerts has a real Prometheus scrape the hub, and waits for the alert on a stale site.
func (h *hubHost) checkAlerts() {
	const config = `{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q], scrape_configs: [{
		job_name: reckon-hub, scheme: https, tls_config: {ca_file: hub.crt}, authorization: {credentials: %s},
		static_configs: [{targets: [%q]}]}]}`
	rules := filepath.Join(lab.Root(), "examples/hub-alerts.yaml")
	token := strings.TrimSpace(h.run("hub token create --read"))
	prometheus := h.prometheusWith(fmt.Sprintf(config, rules, token, h.address))
	h.untilServes(prometheus+"/api/v1/alerts", "ReckonSiteStale")
}

func TestAHubThatNeverAnswersDelaysNothing(t *testing.T) {
	s := newSite(t)
	asked := make(chan struct{}, 100)
	ended := make(chan struct{})
	hub := s.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		asked <- struct{}{}
		<-ended
	}))
	defer close(ended)
	s.configure("reckon.yaml", fmt.Sprintf(`{site: {name: harbour}, hub: {url: %q}}`, hub.URL))
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	d := s.start()
	s.until("the hub is asked", func() (bool, string) { return len(asked) > 0, d.log() })

	s.untilHas("configmaps/a", "data.value", "1")
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "1")
	d.stop()
	// The request's own time limit would have left a warning.
	check.Lacks(t, d.log(), "the report to the hub")
}

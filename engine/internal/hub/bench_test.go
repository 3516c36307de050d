package hub

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

var fleetSize = flag.Int("sites", 10000, "how many sites BenchmarkFleet simulates")

const (
	appsPerSite = 20
	// backlogPerSite is how many records each site has gathered during the outage: syncs and outcomes by turns.
	backlogPerSite = 20
)

// simulatedSite is the real Sender and Client over a made-up History.
type simulatedSite struct {
	id     Identity
	client *Client
	sender *Sender
	// release is the number of the revision that app-0 runs, and records how many the site has.
	release, records int64
}

func commitOf(release int64) string { return fmt.Sprintf("%040x", release+1) }

func (s *simulatedSite) Status(context.Context) (Status, error) {
	status := Status{Profile: model.SiteProfile{Labels: map[string]string{"ring": "1"}, Version: "bench"}}
	status.At = time.Now()
	now := model.TimeOf(status.At)
	for i := range appsPerSite {
		name, revision := fmt.Sprint("app-", i), commitOf(0)
		if i == 0 {
			revision = commitOf(s.release)
		}
		app := model.AppSummary{
			Name: name, Outcome: finding(name, revision, model.Healthy).Outcome, SyncedRevision: revision,
			ObservedAt: now, ReconciledAt: now, LastHealthy: &model.LastHealthy{Revision: revision, At: now},
			Images: []string{imageOf(name, revision)},
		}
		app.Revisions = []string{revision}
		status.Apps = append(status.Apps, app)
	}
	return status, nil
}

func (s *simulatedSite) Lineage(context.Context) (model.Lineage, error) {
	return model.Lineage{{Epoch: "0123456789abcdef", Position: s.records}}, nil
}

func (s *simulatedSite) Feed(ctx context.Context, after model.Cursor, _ func(*model.Record) bool) (model.Batch, error) {
	through, err := s.Lineage(ctx)
	batch := model.Batch{Through: through}
	for id := after.Position + 1; id <= s.records; id++ {
		batch.Records = append(batch.Records, simulatedRecord(id))
	}
	return batch, err
}

// historyBegins is when the sites' first records were made. Each later one is a minute younger.
var historyBegins = model.TimeOf(time.Now()).Add(-2 * time.Hour)

// simulatedRecord returns first an outcome of each application, and then the backlog, which is all of app-0.
func simulatedRecord(id int64) model.Record {
	at := historyBegins.Add(time.Duration(id) * time.Minute)
	app, revision := "app-0", commitOf(1)
	if id <= appsPerSite {
		app, revision = fmt.Sprint("app-", id-1), commitOf(0)
	} else if id%2 == 1 {
		step := model.Step{ResourceKey: till, Stage: model.SyncStage, Action: model.Update, Result: model.Done}
		return model.Record{Position: id, Sync: &model.Sync{
			ID: id, App: app, Trigger: model.Auto, Revision: revision, Phase: model.Succeeded,
			StartedAt: at, FinishedAt: at + 1, Resources: []model.Step{step},
		}}
	}
	return model.Record{Position: id, Outcome: &model.OutcomeChange{
		ID: id, App: app, At: at, PreviousUntil: at, Outcome: finding(app, revision, model.Healthy).Outcome,
		Images: []string{imageOf(app, revision)},
	}}
}

func imageOf(app, revision string) string { return "registry.example.com/shop/" + app + ":" + revision }

func (s *simulatedSite) OpenRecords(context.Context) ([]model.RecordKey, error) { return nil, nil }

// fleet is the built program as a hub, with TLS and a PostgreSQL that syncs to disk, and the sites that report to it.
type fleet struct {
	*testing.B
	binary, database string
	url              string
	server           *exec.Cmd
	sites            []*simulatedSite
	retries          atomic.Int64
}

func startFleet(b *testing.B) *fleet {
	dir := b.TempDir()
	postgres := check.Must(lab.StartPostgres(b.Context(), true))(b)
	b.Cleanup(postgres.Close)
	f := &fleet{
		B:        b,
		binary:   check.Must(lab.BuildReckon(b.Context(), dir))(b),
		database: check.Must(postgres.NewDatabase(b.Context()))(b),
	}
	token := strings.TrimSpace(f.run("token", "create"))
	cert, key, err := lab.NewCertificate()
	check.OK(b, err)
	check.OK(b, lab.Files{"cert.pem": cert, "key.pem": key}.Write(dir))
	address := check.Must(lab.FreeAddresses(b.Context(), 1))(b)[0]

	f.server = f.command("serve", "--listen", address, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	f.server.Dir, f.server.Stderr = dir, os.Stderr
	check.OK(b, f.server.Start())
	b.Cleanup(func() { _ = f.server.Wait() })

	settings := api.HubSettings{URL: "https://" + address, CAFile: filepath.Join(dir, "cert.pem")}
	f.url = settings.URL
	for i := range *fleetSize {
		name := fmt.Sprint("site-", i)
		site := &simulatedSite{id: Identity{Name: name, Key: tokenKey(name), Token: token}, records: appsPerSite}
		site.client = check.Must(NewClient(settings))(b)
		site.sender = &Sender{History: site, Hub: site.client, Schedule: schedule.Every(time.Minute), Pause: piecePause}
		f.sites = append(f.sites, site)
	}
	return f
}

func (f *fleet) command(arguments ...string) *exec.Cmd {
	command := exec.CommandContext(f.Context(), f.binary, append([]string{"hub"}, arguments...)...)
	command.Env, command.SysProcAttr = []string{"RECKON_HUB_DATABASE=" + f.database}, lab.KillWithParent()
	return command
}

func (f *fleet) run(arguments ...string) string {
	return string(check.Must(f.command(arguments...).Output())(f))
}

// round has each site report until the hub has all, starting at a random moment within a time.
// It returns the seconds after which the last had finished.
func (f *fleet) round(spread time.Duration) float64 {
	began := time.Now()
	var sites sync.WaitGroup
	for _, site := range f.sites {
		sites.Go(func() {
			pause := rand.N(spread + 1)
			for attempts := 1; backoff.Sleep(f.Context(), pause) == nil; attempts++ {
				complete, err := site.sender.Send(f.Context(), site.id)
				site.client.HangUp()
				if err == nil && complete {
					return
				}
				f.retries.Add(1)
				pause = min(time.Minute, backoff.Jitter(retries.After(attempts)))
			}
		})
	}
	sites.Wait()
	return time.Since(began).Seconds()
}

// serverFigure reads a number from one of the server's files in /proc.
func (f *fleet) serverFigure(file, pattern string) float64 {
	text := check.Must(os.ReadFile(fmt.Sprint("/proc/", f.server.Process.Pid, "/", file)))(f)
	return check.Must(strconv.ParseFloat(string(regexp.MustCompile(pattern).FindSubmatch(text)[1]), 64))(f)
}

func (f *fleet) peakRSS() float64 { return f.serverFigure("status", `VmHWM:\s*(\d+)`) / 1024 }

// serverCPU adds up the fields utime and stime, which are in hundredths of a second.
func (f *fleet) serverCPU() float64 {
	return (f.serverFigure("stat", `\) (?:\S+ ){11}(\d+)`) + f.serverFigure("stat", `\) (?:\S+ ){12}(\d+)`)) / 100
}

// timeStatus returns the median seconds of 'hub status APP', asked five times over most of a minute.
func (f *fleet) timeStatus() float64 {
	var seconds []float64
	for range 5 {
		time.Sleep(8 * time.Second)
		began := time.Now()
		table := f.run("status", "app-0")
		seconds = append(seconds, time.Since(began).Seconds())
		check.Equal(f, "the Healthy sites", strings.Count(table, " Healthy "), len(f.sites))
	}
	slices.Sort(seconds)
	return seconds[len(seconds)/2]
}

// BenchmarkFleet runs once, for some minutes: go test ./engine/internal/hub -run none -bench Fleet -benchtime 1x
func BenchmarkFleet(b *testing.B) {
	f := startFleet(b)
	b.ReportMetric(f.round(time.Minute), "s/enrolment")

	// A quiet minute, during which an operator asks.
	f.retries.Store(0)
	cpu := f.serverCPU()
	quiet := make(chan float64)
	go func() { quiet <- f.round(time.Minute) }()
	b.ReportMetric(f.timeStatus(), "s/status")
	b.ReportMetric(<-quiet, "s/quiet-round")
	b.ReportMetric(f.serverCPU()-cpu, "cpu-s/quiet-round")
	b.ReportMetric(float64(f.retries.Swap(0)), "quiet-retries")
	b.ReportMetric(f.peakRSS(), "MiB-before-morning")

	// All come back in the same instant, each with a new release and a backlog, and having to ask where to go on.
	for _, site := range f.sites {
		site.release, site.records, site.sender.ticket = 1, appsPerSite+backlogPerSite, ""
	}
	began := time.Now()
	morning := make(chan float64)
	go func() { morning <- f.round(0) }()
	const released = `select count(*) from applications where name = 'app-0' and ok and revision = '%s'`
	for all := fmt.Sprintln("count\n", len(f.sites)); ; time.Sleep(3 * time.Second) {
		got := f.run("query", "--timeout", "5m", fmt.Sprintf(released, commitOf(1)))
		if slices.Equal(strings.Fields(got), strings.Fields(all)) {
			break
		}
		if time.Since(began) > 10*time.Minute {
			b.Fatalf("gave up waiting for every site's status: %s", got)
		}
	}
	b.ReportMetric(time.Since(began).Seconds(), "s/morning-status")
	b.ReportMetric(<-morning, "s/morning-history")
	b.ReportMetric(float64(f.retries.Load()), "morning-retries")
	b.ReportMetric(f.peakRSS(), "MiB-peak")

	syncs := strings.Fields(f.run("query", "select count(*) from syncs"))[1]
	check.Equal(b, "the syncs", syncs, fmt.Sprint(len(f.sites)*backlogPerSite/2))
	size := strings.Fields(f.run("query", "select pg_database_size(current_database()) >> 20 as size"))[1]
	b.ReportMetric(check.Must(strconv.ParseFloat(size, 64))(b), "MiB-database")

	f.timePages()
	b.ReportMetric(f.peakRSS(), "MiB-with-pages")
}

// timePages reports the median of three loads of each page, now and an hour back, and of 'hub status APP'.
// No site reports meanwhile, so these are figures of idle cores.
func (f *fleet) timePages() {
	// A database in use has been vacuumed by now. The sites must not go stale while the pages are timed.
	check.OK(f, lab.Exec(f.Context(), f.database, "VACUUM ANALYZE"))
	f.run("settings", "--missed-reports", "10")
	f.ReportMetric(medianSeconds(func() { f.run("status", "app-0") }), "s/status-idle")

	token := strings.TrimSpace(f.run("token", "create", "--read"))
	var largest int64
	for name, page := range map[string]string{
		"grid": "/?", "releases": "/releases?", "release": "/releases/app-0?", "images": "/images?",
		"image": "/images?image=" + imageOf("app-7", commitOf(0)) + "&", "site": "/sites/site-7?",
	} {
		for moment, query := range map[string]string{"now": "", "past": "at=" + historyBegins.Add(time.Hour).String()} {
			f.ReportMetric(medianSeconds(func() {
				size := check.Must(lab.FetchPage(f.Context(), f.sites[0].client.http, f.url+page+query, token))(f)
				largest = max(largest, size)
			}), "s/page-"+name+"-"+moment)
		}
	}
	f.ReportMetric(float64(largest)/1000, "KB/largest-page")
}

func medianSeconds(work func()) float64 {
	seconds := make([]float64, 3)
	for i := range seconds {
		began := time.Now()
		work()
		seconds[i] = time.Since(began).Seconds()
	}
	slices.Sort(seconds)
	return seconds[1]
}

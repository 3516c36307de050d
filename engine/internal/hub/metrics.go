package hub

import (
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("reckon_hub_"+name, help, labels, nil)
}

// A site has a series only while something is wrong with it, so that a large fleet in good order makes few.
var (
	sitesDesc       = describe("sites", "Sites, by whether they are fresh or stale.", "state")
	appsDesc        = describe("application_sites", "Sites where it is ok, failing or stale.", "app", "state")
	siteStaleDesc   = describe("site_stale", "1 for each site that is stale.", "site")
	siteFailingDesc = describe("site_failing_applications", "Applications not in order at a fresh site.", "site")
	siteProblemDesc = describe("site_refused", "1 for each site in whose name a report was lately refused.", "site")
	buildDesc       = describe("build_info", "1, with the version.", "version")
)

// metrics is a server's own count of reports, and a collector of the fleet's state from the database.
type metrics struct {
	db      *hubstore.DB
	version string
	reports *prometheus.CounterVec
}

func newMetrics(db *hubstore.DB, version string) *metrics {
	options := prometheus.CounterOpts{Name: "reckon_hub_reports_total", Help: "Reports that this server has answered."}
	return &metrics{db: db, version: version, reports: prometheus.NewCounterVec(options, []string{"code"})}
}

func (m *metrics) countReport(status int) { m.reports.WithLabelValues(strconv.Itoa(status)).Inc() }

func (m *metrics) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.reports, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2})
}

// Describe sends nothing, which tells the registry not to check.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect reads the fleet. If that fails, so does the scrape: a fleet that cannot be seen must not look well.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	gauge(buildDesc, 1, m.version)

	sites, err := m.db.Sites(ctx, nil)
	if err != nil {
		out <- prometheus.NewInvalidMetric(sitesDesc, err)
		return
	}
	collectSites(sites, gauge)

	counts, err := m.db.CountApplications(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(appsDesc, err)
		return
	}
	for _, count := range counts {
		gauge(appsDesc, count.Sites, count.App, count.State)
	}
}

func collectSites(sites []model.Site, gauge func(*prometheus.Desc, int, ...string)) {
	stale := 0
	for _, site := range sites {
		switch {
		case site.Stale:
			stale++
			gauge(siteStaleDesc, 1, site.Name)
		case site.Failing > 0:
			gauge(siteFailingDesc, site.Failing, site.Name)
		}
		if site.Problem != "" {
			gauge(siteProblemDesc, 1, site.Name)
		}
	}
	gauge(sitesDesc, stale, "stale")
	gauge(sitesDesc, len(sites)-stale, "fresh")
}

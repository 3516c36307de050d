// Package monitor tells others how the node is doing: Prometheus, webhooks and systemd.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Metrics counts what the applications do. It is safe for concurrent use.
type Metrics struct {
	comparisons, syncTimes *prometheus.HistogramVec
	syncs, drifts          *prometheus.CounterVec
}

// NewMetrics returns metrics at zero.
func NewMetrics() *Metrics {
	histogram := func(name, help, label string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 4, 9)}, []string{label})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		comparisons: histogram("reckon_comparison_duration_seconds", "Time of a comparison, with its fetch and render.", "level"),
		syncTimes:   histogram("reckon_sync_duration_seconds", "Time of a sync, with its waits.", "trigger"),
		syncs:       counter("reckon_app_syncs_total", "Syncs that have ended.", "app", "trigger", "phase"),
		drifts:      counter("reckon_app_drift_total", "Out-of-band changes found.", "app", "type"),
	}
}

// Compared counts a comparison.
func (m *Metrics) Compared(level model.Level, took time.Duration) {
	m.comparisons.WithLabelValues(string(level)).Observe(took.Seconds())
}

// Synced counts a sync.
func (m *Metrics) Synced(s model.Sync, took time.Duration) {
	m.syncTimes.WithLabelValues(string(s.Trigger)).Observe(took.Seconds())
	m.syncs.WithLabelValues(s.App, string(s.Trigger), string(s.Phase)).Inc()
}

// Drifted counts an out-of-band change.
func (m *Metrics) Drifted(app string, kind model.DriftType) {
	m.drifts.WithLabelValues(app, string(kind)).Inc()
}

// Node is what the endpoints ask about.
type Node struct {
	Version string
	Gauges  func(context.Context) (store.Gauges, error)
	// Fetched is the bytes received from each repository.
	Fetched      func() map[string]int64
	DatabaseSize func() int64
	// Failure is why the database cannot be written, or nil.
	Failure func() error
	// Alive returns an error if the loop is stuck.
	Alive func(context.Context) error
}

// Serve answers /metrics and /healthz on an address until stop is called.
func (m *Metrics) Serve(ctx context.Context, address string, n Node) (stop func(), err error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address for metrics.listen", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.comparisons, m.syncTimes, m.syncs, m.drifts, state{n, time.Now()}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		if err := n.Alive(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}

// state collects the gauges from the database at each scrape, so that they agree with 'reckon status'.
type state struct {
	Node
	started time.Time
}

func (state) Describe(chan<- *prometheus.Desc) {}

func (s state) Collect(out chan<- prometheus.Metric) {
	emit := func(name, help string, value float64, labels ...string) {
		kind, pairs := prometheus.GaugeValue, prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for pair := range slices.Chunk(labels, 2) {
			pairs[pair[0]] = strings.ToValidUTF8(pair[1], "")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("reckon_"+name, help, nil, pairs), kind, value)
	}
	g, err := s.Gauges(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	conditions := func(of, name string, all []model.Condition) {
		seen := map[model.ConditionType]bool{}
		for _, c := range all {
			if !seen[c.Type] {
				emit(of+"_condition", "1 for each condition that it has.", 1, of, name, "type", string(c.Type))
			}
			seen[c.Type] = true
		}
	}
	for _, set := range g.Sets {
		emit("appset_passes_total", "Times that the ApplicationSet has been reconciled.", float64(set.Passes), "appset", set.Name)
		conditions("appset", set.Name, set.Conditions)
	}
	for _, c := range g.Canaries {
		labels := []string{"canary", c.Name, "namespace", c.Namespace, "target", c.Target}
		emit("canary_weight", "Percent of the traffic that the canary has.", float64(c.Weight), labels...)
		emit("canary_phase", "1 for the canary's phase.", 1, append(labels, "phase", string(c.Phase))...)
	}
	one := map[bool]float64{true: 1}
	for _, t := range g.Targets {
		emit("target_ready", "1 while the target is Ready.", one[t.Ready], "target", t.Name)
		emit("target_removals_owed", "Applications that have left the target, and whose objects are still there.", float64(len(t.Removals)), "target", t.Name)
	}
	for _, app := range g.Apps {
		for _, status := range model.SyncStatuses {
			emit("app_sync_status", "1 for the application's sync status.", one[app.Sync == status], "app", app.Name, "status", string(status))
		}
		for _, health := range model.Healths {
			emit("app_health_status", "1 for the application's health.", one[app.Health == health], "app", app.Name, "status", string(health))
		}
		conditions("app", app.Name, app.Conditions)
		reconciled := cmp.Or(app.ReconciledAt, model.TimeOf(s.started)).Std()
		emit("app_reconciled_age_seconds", "Time since reconciledAt, or since the start if there is none.", time.Since(reconciled).Seconds(), "app", app.Name)
		emit("app_observed_age_seconds", "Time since observedAt.", time.Since(app.ObservedAt.Std()).Seconds(), "app", app.Name)
		emit("app_open_drift", "Out-of-band changes that have not ended.", float64(app.OpenDrift), "app", app.Name)
	}
	for repository, bytes := range s.Fetched() {
		emit("fetched_bytes_total", "Bytes received from a repository, without the transport's own.", float64(bytes), "repository", repository)
	}
	emit("database_bytes", "Size of the database and its log.", float64(s.DatabaseSize()))
	emit("database_writable", "0 while writes fail, as on a full disk.", one[s.Failure() == nil])
	emit("notifications_queued", "Notifications that wait to be delivered.", float64(g.Queued))
	emit("goroutines", "Goroutines of the daemon.", float64(runtime.NumGoroutine()))
	emit("build_info", "1, with the version.", 1, "version", s.Version)
}

// Package monitor tells others how the node is doing: Prometheus, webhooks and systemd.
package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon-cd/reckon/store/model"
)

// durationBuckets go from 5 ms to about 5 minutes.
var durationBuckets = prometheus.ExponentialBuckets(0.005, 4, 9)

// Metrics counts what the applications do. It is safe for concurrent use.
type Metrics struct {
	comparisonTimes, syncTimes *prometheus.HistogramVec
	syncs, drifts              *prometheus.CounterVec
}

// NewMetrics returns metrics at zero.
func NewMetrics() *Metrics {
	return &Metrics{
		comparisonTimes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "reckon_comparison_duration_seconds",
			Help:    "Time of a comparison, with its fetch and render.",
			Buckets: durationBuckets,
		}, []string{"level"}),
		syncTimes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "reckon_sync_duration_seconds",
			Help:    "Time of a sync, with its waits.",
			Buckets: durationBuckets,
		}, []string{"trigger"}),
		syncs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reckon_app_syncs_total",
			Help: "Syncs that have ended.",
		}, []string{"app", "trigger", "phase"}),
		drifts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reckon_app_drift_total",
			Help: "Out-of-band changes found.",
		}, []string{"app", "type"}),
	}
}

// Compared counts a comparison.
func (m *Metrics) Compared(level model.Level, took time.Duration) {
	m.comparisonTimes.WithLabelValues(string(level)).Observe(took.Seconds())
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

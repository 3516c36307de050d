package monitor

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// stateCollector reads the gauges from the database at each scrape, so that they agree with 'reckon status'.
type stateCollector struct {
	node    Node
	started time.Time
}

// Describe sends nothing, which lets the collector's labels vary.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	gauges, err := c.node.Gauges(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}

	s := scrape{out: out}
	for _, set := range gauges.Sets {
		s.addAppSet(set)
	}
	for _, canary := range gauges.Canaries {
		s.addCanary(canary)
	}
	for _, target := range gauges.Targets {
		s.addTarget(target)
	}
	for _, app := range gauges.Apps {
		s.addApp(app, c.started)
	}
	s.addNode(c.node, gauges.Queued)
}

// scrape sends metrics with some labels.
type scrape struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with returns a scrape whose metrics have one more label.
func (s scrape) with(name, value string) scrape {
	labels := prometheus.Labels{name: strings.ToValidUTF8(value, "")}
	maps.Copy(labels, s.labels)
	return scrape{out: s.out, labels: labels}
}

func (s scrape) gauge(name, help string, value float64) {
	s.send(prometheus.GaugeValue, name, help, value)
}

func (s scrape) counter(name, help string, value float64) {
	s.send(prometheus.CounterValue, name, help, value)
}

// flag sends a gauge that is 1 or 0.
func (s scrape) flag(name, help string, isSet bool) {
	value := 0.0
	if isSet {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s scrape) send(kind prometheus.ValueType, name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("reckon_"+name, help, nil, s.labels), kind, value)
}

// addConditions sends each type once, since a duplicate would fail the whole scrape.
func (s scrape) addConditions(name string, conditions []model.Condition) {
	sent := map[model.ConditionType]bool{}
	for _, c := range conditions {
		if !sent[c.Type] {
			sent[c.Type] = true
			s.with("type", string(c.Type)).gauge(name, "1 for each condition that it has.", 1)
		}
	}
}

func (s scrape) addAppSet(set model.AppSet) {
	s = s.with("appset", set.Name)
	s.counter("appset_passes_total", "Times that the ApplicationSet has been reconciled.", float64(set.Reconciles))
	s.addConditions("appset_condition", set.Conditions)
}

func (s scrape) addCanary(c model.Canary) {
	s = s.with("canary", c.Name).with("namespace", c.Namespace).with("target", c.Target)
	s.gauge("canary_weight", "Percent of the traffic that the canary has.", float64(c.Weight))
	s.with("phase", string(c.Phase)).gauge("canary_phase", "1 for the canary's phase.", 1)
}

func (s scrape) addTarget(t model.Target) {
	s = s.with("target", t.Name)
	s.flag("target_ready", "1 while the target is Ready.", t.Ready)
	s.gauge("target_removals_owed", "Applications that have left the target, and whose objects are still there.",
		float64(len(t.Removals)))
}

func (s scrape) addApp(app store.AppGauges, started time.Time) {
	s = s.with("app", app.Name)
	for _, status := range model.SyncStatuses {
		labelled := s.with("status", string(status))
		labelled.flag("app_sync_status", "1 for the application's sync status.", app.Sync == status)
	}
	for _, health := range model.Healths {
		labelled := s.with("status", string(health))
		labelled.flag("app_health_status", "1 for the application's health.", app.Health == health)
	}
	s.addConditions("app_condition", app.Conditions)

	reconciled := cmp.Or(app.ReconciledAt, model.TimeOf(started)).Std()
	s.gauge("app_reconciled_age_seconds", "Time since reconciledAt, or since the start if there is none.",
		time.Since(reconciled).Seconds())
	s.gauge("app_observed_age_seconds", "Time since observedAt.", time.Since(app.ObservedAt.Std()).Seconds())
	s.gauge("app_open_drift", "Out-of-band changes that have not ended.", float64(app.OpenDrift))
}

func (s scrape) addNode(n Node, queued int) {
	for repository, received := range n.Fetched() {
		const help = "Bytes received from a repository, without the transport's own."
		s.with("repository", repository).counter("fetched_bytes_total", help, float64(received))
	}

	s.gauge("database_bytes", "Size of the database and its log.", float64(n.DatabaseSize()))
	s.flag("database_writable", "0 while writes fail, as on a full disk.", n.Failure() == nil)
	s.gauge("notifications_queued", "Notifications that wait to be delivered.", float64(queued))
	s.gauge("goroutines", "Goroutines of the daemon.", float64(runtime.NumGoroutine()))
	s.with("version", n.Version).gauge("build_info", "1, with the version.", 1)
}

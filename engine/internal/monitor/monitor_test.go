package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var (
	goodApp = store.AppGauges{Name: "a", Outcome: model.Outcome{Sync: model.Synced, Health: model.Healthy}}
	badApp  = store.AppGauges{Name: "b", Outcome: model.Outcome{Sync: model.OutOfSync, Health: model.Degraded}}
)

func nodeWith(gauges store.Gauges) Node {
	return Node{
		Version:      "v1",
		Gauges:       func(context.Context) (store.Gauges, error) { return gauges, nil },
		Fetched:      func() map[string]int64 { return map[string]int64{"repo": 7} },
		DatabaseSize: func() int64 { return 4096 },
		Failure:      func() error { return nil },
		Alive:        func(context.Context) error { return nil },
	}
}

// get returns the status and the body of an endpoint's answer.
func get(t *testing.T, m *Metrics, n Node, path string) string {
	recorder := httptest.NewRecorder()
	m.handler(n).ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return fmt.Sprintf("status %d\n%s", recorder.Code, recorder.Body)
}

func TestMetrics(t *testing.T) {
	warned := badApp
	warned.Conditions = []model.Condition{{Type: model.RenderWarning}, {Type: model.RenderWarning, Message: "again"}}
	canary := model.Canary{CanaryKey: model.CanaryKey{Name: "till", Namespace: "shop", Target: "edge"}, Weight: 20}
	target := model.Target{Name: "edge\xff"}
	target.Ready = true

	node := nodeWith(store.Gauges{
		Apps:     []store.AppGauges{goodApp, warned},
		Sets:     []model.AppSet{{Name: "shops", Reconciles: 2}},
		Canaries: []model.Canary{canary},
		Targets:  []model.Target{target},
	})
	m := NewMetrics()
	m.Drifted("a", "Modified")

	check.Contains(t, get(t, m, node, "/metrics"),
		`reckon_app_sync_status{app="a",status="Synced"} 1`,
		`reckon_app_sync_status{app="b",status="Synced"} 0`,
		`reckon_app_health_status{app="b",status="Degraded"} 1`,
		`reckon_app_condition{app="b",type="RenderWarning"} 1`,
		`reckon_app_drift_total{app="a",type="Modified"} 1`,
		"# TYPE reckon_appset_passes_total counter",
		`reckon_canary_weight{canary="till",namespace="shop",target="edge"} 20`,
		`reckon_target_ready{target="edge"} 1`,
		`reckon_fetched_bytes_total{repository="repo"} 7`,
		"reckon_database_writable 1",
		`reckon_build_info{version="v1"} 1`,
	)
}

func TestTheEndpointsFailWithTheDaemon(t *testing.T) {
	node := nodeWith(store.Gauges{})
	check.Equal(t, "/healthz", get(t, NewMetrics(), node, "/healthz"), "status 200\nok\n")

	node.Alive = func(context.Context) error { return errors.New("stuck") }
	check.Equal(t, "/healthz", get(t, NewMetrics(), node, "/healthz"), "status 503\nstuck\n")

	node.Gauges = func(context.Context) (store.Gauges, error) { return store.Gauges{}, errors.New("damaged") }
	check.Contains(t, get(t, NewMetrics(), node, "/metrics"), "status 500", "damaged")
}

func TestStatusLine(t *testing.T) {
	const oneBad = "1 of 2 applications Synced and Healthy; b is OutOfSync and Degraded"
	failed := badApp
	failed.Error = "one\nREADY=1"

	for want, apps := range map[string][]store.AppGauges{
		"1 of 1 applications Synced and Healthy": {goodApp},
		oneBad:                                   {goodApp, badApp},
		oneBad + ": one READY=1":                 {goodApp, failed},
	} {
		check.Equal(t, "the line", StatusLine(store.Gauges{Apps: apps}), want)
	}
}

func TestTheWatchdogIsPingedOnlyWhileTheDaemonIsAlive(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "notify")
	systemd := check.Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket}))(t)
	defer systemd.Close()
	check.OK(t, systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	t.Setenv("NOTIFY_SOCKET", socket)
	t.Setenv("WATCHDOG_USEC", "4000000")
	t.Setenv("WATCHDOG_PID", "")

	// The daemon is alive for the first two of five pings.
	synctest.Test(t, func(t *testing.T) {
		stuckAt := time.Now().Add(2500 * time.Millisecond)
		node := nodeWith(store.Gauges{})
		node.Alive = func(context.Context) error {
			if time.Now().After(stuckAt) {
				return errors.New("stuck")
			}
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5500*time.Millisecond)
		defer cancel()
		Supervise(ctx, node, nil, slog.New(slog.DiscardHandler))
	})
	NotifySystemd("STOPPING=1")

	want := []string{"STATUS=0 of 0 applications Synced and Healthy", "WATCHDOG=1", "WATCHDOG=1", "STOPPING=1"}
	for _, message := range want {
		buffer := make([]byte, 1024)
		n := check.Must(systemd.Read(buffer))(t)
		check.Equal(t, "the message", string(buffer[:n]), message)
	}
}

package targets

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/targets/placement"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/test/check"
)

// switchedServer answers heartbeats while it is on.
type switchedServer struct{ on atomic.Bool }

func (s *switchedServer) RoundTrip(*http.Request) (*http.Response, error) {
	if !s.on.Load() {
		return nil, syscall.ECONNREFUSED
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(`{"metadata": {"uid": "the-cluster"}}`)),
	}, nil
}

const kubeconfigYAML = `{current-context: a, contexts: [{name: a, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "http://cluster.invalid"}}]}`

func TestATargetIsReadyUntilItHasBeenSilentForItsThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, server := t.TempDir(), &switchedServer{}
		kubeconfig := filepath.Join(dir, "kubeconfig")
		check.OK(t, os.WriteFile(kubeconfig, []byte(kubeconfigYAML), 0o600))
		db := check.Must(store.Open(t.Context(), filepath.Join(dir, "reckon.db"), store.SystemClock()))(t)
		defer db.Close()
		options := Options{Store: db, Log: slog.New(slog.DiscardHandler), Changed: func() {}, Transport: server}
		registry := check.Must(Open(t.Context(), options))(t)
		defer registry.Close()
		check.Must(registry.Configure(config.Load(dir).Targets, kubeconfig))(t)

		target := registry.Get(api.DefaultTarget)
		after := func(d time.Duration, on bool) placement.Readiness {
			time.Sleep(d)
			server.on.Store(on)
			check.OK(t, Probe(t.Context(), registry.All(), time.Now()))
			return target.facts().Readiness
		}
		check.Equal(t, "before a heartbeat", target.facts().Readiness, placement.Unprobed)
		check.Equal(t, "with an answer", after(time.Second, true), placement.Ready)
		check.Equal(t, "after 30 s without", after(30*time.Second, false), placement.Failing)
		check.Equal(t, "after 70 s without", after(40*time.Second, false), placement.NotReady)
		check.Equal(t, "with an answer again", after(time.Second, true), placement.Ready)
	})
}

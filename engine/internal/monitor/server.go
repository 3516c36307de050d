package monitor

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reckon-cd/reckon/store"
)

const (
	maxConcurrentScrapes = 4
	healthTimeout        = 10 * time.Second
	readHeaderTimeout    = 10 * time.Second
	writeTimeout         = 30 * time.Second
	idleTimeout          = 5 * time.Minute
)

// Node is how the endpoints and the systemd status learn about the daemon.
type Node struct {
	Version string
	Gauges  func(context.Context) (store.Gauges, error)
	// Fetched returns the bytes received from each repository.
	Fetched      func() map[string]int64
	DatabaseSize func() int64
	// Failure returns why the database cannot be written, or nil.
	Failure func() error
	// Alive returns an error if the daemon's main loop is stuck.
	Alive func(context.Context) error
}

// Serve answers /metrics and /healthz on an address until stop is called.
func (m *Metrics) Serve(ctx context.Context, address string, n Node) (stop func(), err error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address for metrics.listen", err)
	}

	server := &http.Server{
		Handler:           m.handler(n),
		ReadHeaderTimeout: readHeaderTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
	}
	// Serve retries a temporary error itself, and returns once the server is closed.
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}

func (m *Metrics) handler(n Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.comparisonTimes, m.syncTimes, m.syncs, m.drifts,
		stateCollector{node: n, started: time.Now()},
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)

	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, options))
	mux.HandleFunc("GET /healthz", n.handleHealth)
	return mux
}

func (n Node) handleHealth(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()

	if err := n.Alive(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

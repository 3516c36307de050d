package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	hubstore "github.com/reckon-cd/reckon/store/hub"
)

const (
	headerTimeout  = 15 * time.Second
	idleTimeout    = 10 * time.Second
	maxHeaderBytes = 16 << 10
	shutdownGrace  = 5 * time.Second
	// certificateReload is how often the certificate's files are read again, so that a renewal needs no restart.
	certificateReload = time.Minute
	retentionInterval = time.Hour
)

var databaseRetries = backoff.Policy{First: 250 * time.Millisecond, Longest: 10 * time.Second}

// Server is 'reckon hub serve'.
type Server struct {
	// Listen and Database are addresses.
	Listen, Database  string
	CertFile, KeyFile string
	// PlainHTTP allows a server with no certificate on an address other than loopback.
	PlainHTTP bool
	Version   string
	Log       *slog.Logger
	// Pages returns the web pages, once the database is open.
	Pages func(*hubstore.DB) http.Handler

	certificate atomic.Pointer[tls.Certificate]
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	if err := s.checkTransport(); err != nil {
		return err
	}
	db, err := s.awaitDatabase(ctx)
	if ctx.Err() != nil {
		// It has been told to stop.
		return nil
	}
	if err != nil {
		return err
	}
	defer db.Close()
	listener, err := s.listen(ctx)
	if err != nil {
		return err
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	applyRetention := func() error { return db.ApplyRetention(ctx) }
	tasks.Go(func() { s.repeat(ctx, retentionInterval, "old records could not be deleted", applyRetention) })
	if s.CertFile != "" {
		tasks.Go(func() { s.repeat(ctx, certificateReload, "the last certificate stays in use", s.loadCertificate) })
	}
	s.Log.Info("started", "version", s.Version, "listen", listener.Addr().String(), "tls", s.CertFile != "")
	monitor.NotifySystemd("READY=1")
	return s.serve(ctx, listener, NewHandler(db, s.Pages(db), s.Version, s.Log))
}

func (s *Server) checkTransport() error {
	host, _, err := net.SplitHostPort(s.Listen)
	switch {
	case err != nil:
		return fmt.Errorf(`--listen: %q is not an address; write it like ":8443" or "127.0.0.1:8080"`, s.Listen)
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case s.CertFile != "":
		return s.loadCertificate()
	case !s.PlainHTTP && !api.IsLoopback(host):
		const format = "%s is not on loopback, so it needs TLS; give --tls-cert and --tls-key, " +
			"or --plain-http if a load balancer ends TLS"
		return fmt.Errorf(format, s.Listen)
	}
	return nil
}

func (s *Server) loadCertificate() error {
	certificate, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	if err != nil {
		return fmt.Errorf("load the certificate: %w; check --tls-cert and --tls-key", err)
	}
	s.certificate.Store(&certificate)
	return nil
}

// CertifiesHost reports whether the server has a certificate, and that is for a name.
func (s *Server) CertifiesHost(name string) bool {
	certificate := s.certificate.Load()
	return certificate != nil && certificate.Leaf.VerifyHostname(name) == nil
}

// awaitDatabase waits for a database that is down, since both may be starting after the same power cut.
func (s *Server) awaitDatabase(ctx context.Context) (*hubstore.DB, error) {
	trouble := logonce.New(s.Log, slog.LevelWarn, "waiting for the database")
	for attempts := 1; ; attempts++ {
		db, err := hubstore.Open(ctx, s.Database)
		if !hubstore.Unreachable(err) {
			return db, err
		}
		trouble.Report(ctx, err)
		if err := backoff.Sleep(ctx, databaseRetries.After(attempts)); err != nil {
			return nil, err
		}
	}
}

func (s *Server) listen(ctx context.Context) (net.Listener, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	// Further connections wait in the kernel, where they cost this process nothing.
	listener = netutil.LimitListener(listener, maxConnections)
	if s.CertFile == "" {
		return listener, nil
	}
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	}), nil
}

func (s *Server) serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       postTimeout,
		WriteTimeout:      postTimeout + longestWait + databaseTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		// Links that break in the middle of a handshake are normal here.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	s.Log.Info("stopping")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		// The sites that are cut off send their reports again.
		return server.Close()
	}
	return nil
}

// repeat runs a task now and then at an interval, until ctx ends.
func (s *Server) repeat(ctx context.Context, interval time.Duration, failure string, task func() error) {
	trouble := logonce.New(s.Log, slog.LevelWarn, failure)
	for {
		trouble.Report(ctx, task())
		if backoff.Sleep(ctx, interval) != nil {
			return
		}
	}
}

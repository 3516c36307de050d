package lab

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/cgi" //nolint:gosec // It runs git on loopback, for tests.
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
)

// GitHTTP serves the repositories in a folder through git's own http-backend.
// The one in the folder "a" is at URL + "/a".
type GitHTTP struct {
	*httptest.Server
	// CA is the authority of an HTTPS server's certificate.
	CA string
	// Listings and Fetches count the requests for refs and for objects, answered
	// or not. Bytes counts what was sent back.
	Listings, Fetches, Bytes atomic.Int64

	backend http.Handler
	frontSlot
}

// ServeHTTP starts a git server on the repositories in dir.
func ServeHTTP(dir string, secure bool) (*GitHTTP, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}

	quiet := log.New(io.Discard, "", 0)
	s := &GitHTTP{backend: &cgi.Handler{
		Path:   git,
		Args:   []string{"http-backend"},
		Env:    append(gitEnvironment(), "GIT_PROJECT_ROOT="+dir, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard,
		Logger: quiet,
	}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.Config.ErrorLog = quiet
	if !secure {
		s.Start()
		return s, nil
	}

	cert, key, err := NewCertificate()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, err
	}
	s.CA = cert
	s.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	s.StartTLS()
	return s, nil
}

// Close ends the server, even with a request in flight.
func (s *GitHTTP) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

func (s *GitHTTP) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		s.Listings.Add(1)
	} else {
		s.Fetches.Add(1)
	}
	if !s.answered(w, r) {
		s.backend.ServeHTTP(countingWriter{ResponseWriter: w, total: &s.Bytes}, r)
	}
}

type countingWriter struct {
	http.ResponseWriter
	total *atomic.Int64
}

func (c countingWriter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

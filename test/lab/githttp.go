package lab

import (
	"bytes"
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
	// Requests counts them all, answered or not. Listings and Fetches count those for refs and for objects.
	Requests, Listings, Fetches atomic.Int64
	// Bytes counts what was sent back.
	Bytes atomic.Int64
	// OldProtocol makes it a server that lacks version 2 of git's protocol.
	OldProtocol atomic.Bool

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
	if s.OldProtocol.Load() {
		r.Header.Del("Git-Protocol")
	}
	// A request that is cut short reaches git as far as it came.
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.Requests.Add(1)
	switch {
	case r.Method == http.MethodGet && r.Header.Get("Git-Protocol") != "":
		// In version 2 this is only the greeting, and the listing follows.
	case r.Method == http.MethodGet || bytes.Contains(body, []byte("command=ls-refs")):
		s.Listings.Add(1)
	default:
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

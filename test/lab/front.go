package lab

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"
)

// A Front sees each request first, and reports whether it has answered it.
type Front func(http.ResponseWriter, *http.Request) bool

type frontSlot struct{ front atomic.Pointer[Front] }

// SetFront puts a Front before the server, or with nil takes it away.
func (f *frontSlot) SetFront(front Front) { f.front.Store(&front) }

func (f *frontSlot) answered(w http.ResponseWriter, r *http.Request) bool {
	front := f.front.Load()
	return front != nil && *front != nil && (*front)(w, r)
}

// Down answers as a server in an outage does.
func Down(w http.ResponseWriter, _ *http.Request) bool {
	http.Error(w, "down", http.StatusServiceUnavailable)
	return true
}

// Silent never answers.
func Silent(_ http.ResponseWriter, r *http.Request) bool {
	// The server notices a client's going only once it has read the request.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	return true
}

// Password turns away a request that has it neither as its basic password nor as its bearer token.
func Password(want string) Front {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if _, got, _ := r.BasicAuth(); got == want || r.Header.Get("Authorization") == "Bearer "+want {
			return false
		}
		http.Error(w, "who is there?", http.StatusUnauthorized)
		return true
	}
}

// Answer gives every request a status.
func Answer(status int) Front {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, http.StatusText(status), status)
		return true
	}
}

// Reset drops the connection in the middle of its answer.
func Reset(w http.ResponseWriter, _ *http.Request) bool {
	w.Header().Set("Content-Length", "1000")
	_, _ = io.WriteString(w, "00")
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// Trickle is never silent, and never finishes.
func Trickle(w http.ResponseWriter, r *http.Request) bool {
	// To git, this announces a long line.
	for text := "fff0"; ; text = " " {
		_, _ = io.WriteString(w, text)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return true
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// APIProxy passes requests on to a cluster's API server, unless its Front answers them.
type APIProxy struct {
	Address string
	frontSlot
	server *httptest.Server
}

// NewAPIProxy starts one, which shows the API server's own certificate.
func (c *Cluster) NewAPIProxy() (*APIProxy, error) {
	pair, err := tls.LoadX509KeyPair(c.path("cert.pem"), c.path("key.pem"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: c.Address})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	g := &APIProxy{}
	g.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.answered(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	g.server.TLS, g.server.EnableHTTP2, g.server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, true, proxy.ErrorLog
	g.server.StartTLS()
	g.Address = g.server.Listener.Addr().String()
	return g, nil
}

// Drop ends the requests in flight, watches too.
func (g *APIProxy) Drop() { g.server.CloseClientConnections() }

// Close ends the gateway.
func (g *APIProxy) Close() {
	g.Drop()
	g.server.Close()
}

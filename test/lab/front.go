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

// A Interceptor intercepts a server's requests. It sees each one first, and reports whether it has answered it.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// frontSlot holds a server's current Front.
type frontSlot struct{ front atomic.Pointer[Interceptor] }

// Intercept makes a Front intercept the server's requests. With nil the server answers them all again.
func (f *frontSlot) Intercept(front Interceptor) { f.front.Store(&front) }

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
	// The server notices that a client has disconnected only once it has read the request.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	return true
}

// Password refuses a request unless its basic password or its bearer token is want.
func Password(want string) Interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if _, got, _ := r.BasicAuth(); got == want || r.Header.Get("Authorization") == "Bearer "+want {
			return false
		}
		http.Error(w, "who is there?", http.StatusUnauthorized)
		return true
	}
}

// Answer answers every request with the given status.
func Answer(status int) Interceptor {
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

// Trickle sends its answer a byte at a time and never finishes, so that no idle timeout ends the request.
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

// NewAPIProxy starts a proxy that presents the API server's own certificate.
func (c *Cluster) NewAPIProxy() (*APIProxy, error) {
	pair, err := tls.LoadX509KeyPair(c.path("cert.pem"), c.path("key.pem"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: c.Address})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	proxy.FlushInterval = -1
	proxy.ErrorLog = log.New(io.Discard, "", 0)

	p := &APIProxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !p.answered(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	p.server.EnableHTTP2 = true
	p.server.Config.ErrorLog = proxy.ErrorLog
	p.server.StartTLS()
	p.Address = p.server.Listener.Addr().String()
	return p, nil
}

// Drop ends the requests in flight, watches too.
func (p *APIProxy) Drop() { p.server.CloseClientConnections() }

// Close stops the proxy.
func (p *APIProxy) Close() {
	p.Drop()
	p.server.Close()
}

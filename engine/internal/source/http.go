package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"golang.org/x/net/http/httpproxy"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
)

// go-git hides multi_ack, which Azure DevOps demands, and thin packs, which keep
// a fetch small. Fetches here cope with both.
var offerAllCapabilities = sync.OnceFunc(func() { transport.UnsupportedCapabilities = nil })

type httpRemote struct {
	url       api.RepoURL
	auth      transport.AuthMethod
	transport *http.Transport
	patient   netfault.Patient
	meter     *atomic.Int64

	mu sync.Mutex
	// session is that of the last listing. It knows where a redirect led.
	session transport.UploadPackSession
}

func newHTTP(u api.RepoURL, access api.Access, meter *atomic.Int64) (*httpRemote, error) {
	offerAllCapabilities()
	r := &httpRemote{url: u, meter: meter}
	switch {
	case access.BearerToken != "":
		r.auth = &githttp.TokenAuth{Token: access.BearerToken}
	case access.Username != "" || access.Password != "":
		// Forges take a token as the password, with any user name but an empty one.
		r.auth = &githttp.BasicAuth{Username: cmp.Or(access.Username, "x-access-token"), Password: access.Password}
	}
	var err error
	r.transport, err = httpTransport(access)
	r.patient.RoundTripper = r.transport
	return r, err
}

func httpTransport(access api.Access) (*http.Transport, error) {
	config := &tls.Config{InsecureSkipVerify: access.Insecure} //nolint:gosec // The operator's own choice, per repository.
	if access.CA != "" {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(access.CA))
	}
	if access.ClientCert != "" {
		pair, err := tls.X509KeyPair([]byte(access.ClientCert), []byte(access.ClientKey))
		if err != nil {
			return nil, fmt.Errorf("read the client certificate at %s: %w", access.From, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxyFor(access, r.URL) },
		TLSClientConfig: config,
		// A connection that outlasts the poll interval saves a handshake on a metered link.
		IdleConnTimeout: 6 * time.Minute,
	}, nil
}

// proxyFor prefers the Secret's proxy to the environment's.
func proxyFor(access api.Access, target *url.URL) (*url.URL, error) {
	if access.Proxy == "" {
		return httpproxy.FromEnvironment().ProxyFunc()(target)
	}
	if access.NoProxy == "" {
		// The library below never proxies loopback, which an explicit setting should.
		return url.Parse(access.Proxy)
	}
	return (&httpproxy.Config{HTTPProxy: access.Proxy, HTTPSProxy: access.Proxy, NoProxy: access.NoProxy}).ProxyFunc()(target)
}

// RoundTrip lets the call's deadline hear the response arrive, and closes it
// when the call ends, which go-git does not do on every path.
func (r *httpRemote) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := r.patient.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body := response.Body
	context.AfterFunc(req.Context(), func() { _ = body.Close() })
	response.Body = struct {
		io.Reader
		io.Closer
	}{wholeAnswer{listen(req.Context(), body, r.meter)}, body}
	return response, nil
}

func (r *httpRemote) newSession() (transport.UploadPackSession, error) {
	endpoint, err := transport.NewEndpoint(r.url.String())
	if err != nil {
		return nil, err
	}
	return githttp.NewClient(&http.Client{Transport: r}).NewUploadPackSession(endpoint, r.auth)
}

func (r *httpRemote) list(ctx context.Context) (*packp.AdvRefs, error) {
	session, err := r.newSession()
	if err != nil {
		return nil, err
	}
	advertised, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = session
	return advertised, nil
}

func (r *httpRemote) upload(ctx context.Context, req *packp.UploadPackRequest, receive func(io.Reader) error) error {
	r.mu.Lock()
	session := r.session
	r.mu.Unlock()
	if session == nil {
		return errors.New("fetch before any listing")
	}
	response, err := session.UploadPack(ctx, req)
	if err != nil {
		return err
	}
	defer response.Close()
	return receive(response)
}

func (r *httpRemote) close() { r.transport.CloseIdleConnections() }

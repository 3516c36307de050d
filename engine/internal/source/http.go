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

// idleConnTimeout outlasts the usual poll interval, which saves a handshake on a metered link.
const idleConnTimeout = 6 * time.Minute

// offerAllCapabilities stops go-git from hiding multi_ack, which Azure DevOps demands,
// and thin packs, which keep a fetch small. The fetches of this package cope with both.
var offerAllCapabilities = sync.OnceFunc(func() { transport.UnsupportedCapabilities = nil })

// httpClient is a gitClient over HTTP. It is also the http.RoundTripper for charts and downloads.
type httpClient struct {
	url       api.RepoURL
	auth      transport.AuthMethod
	transport *http.Transport
	// retryAfter wraps transport.
	retryAfter *netfault.RetryAfterTransport
	received   *atomic.Int64

	mu sync.Mutex
	// session is that of the last listing in version 0. It knows where a redirect led.
	session transport.UploadPackSession
	// v2 is set while the server is known to speak version 2. A poll is then a single request.
	v2 *v2Server
}

func newHTTPClient(u api.RepoURL, access api.Access, received *atomic.Int64) (*httpClient, error) {
	offerAllCapabilities()
	config, err := tlsConfig(access)
	if err != nil {
		return nil, err
	}

	base := &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxyFor(access, r.URL) },
		TLSClientConfig: config,
		IdleConnTimeout: idleConnTimeout,
	}
	return &httpClient{
		url:        u,
		auth:       gitAuth(access),
		transport:  base,
		retryAfter: &netfault.RetryAfterTransport{RoundTripper: base},
		received:   received,
	}, nil
}

func gitAuth(access api.Access) transport.AuthMethod {
	switch {
	case access.BearerToken != "":
		return &githttp.TokenAuth{Token: access.BearerToken}
	case access.Username != "" || access.Password != "":
		// Git hosts take a token as the password, with any user name but an empty one.
		return &githttp.BasicAuth{Username: cmp.Or(access.Username, "x-access-token"), Password: access.Password}
	default:
		return nil
	}
}

func tlsConfig(access api.Access) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: access.Insecure} //nolint:gosec // The operator sets it per repository.

	if access.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			// A node without system certificates can still trust the configured one.
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(access.CA))
		config.RootCAs = roots
	}

	if access.ClientCert != "" {
		pair, err := tls.X509KeyPair([]byte(access.ClientCert), []byte(access.ClientKey))
		if err != nil {
			return nil, fmt.Errorf("read the client certificate at %s: %w", access.From, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// proxyFor prefers the Secret's proxy to the environment's.
func proxyFor(access api.Access, target *url.URL) (*url.URL, error) {
	if access.Proxy == "" {
		return httpproxy.FromEnvironment().ProxyFunc()(target)
	}
	if access.NoProxy == "" {
		// Package httpproxy never proxies loopback, which an explicit setting should.
		return url.Parse(access.Proxy)
	}
	config := httpproxy.Config{HTTPProxy: access.Proxy, HTTPSProxy: access.Proxy, NoProxy: access.NoProxy}
	return config.ProxyFunc()(target)
}

// RoundTrip puts the response under the call's watchdog. It also closes the
// response when the call ends, which go-git does not do on every path.
func (c *httpClient) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := c.retryAfter.RoundTrip(req)
	if err != nil {
		return nil, err
	}

	body := response.Body
	context.AfterFunc(req.Context(), func() { _ = body.Close() })
	response.Body = readCloser{Reader: watchBody(req.Context(), body, c.received), Closer: body}
	return response, nil
}

// escapedPathTransport keeps the escapes of a path, such as %2F, for the requests that follow a listing.
// go-git builds those from the decoded path of the request that the listing's response points to.
type escapedPathTransport struct{ http.RoundTripper }

func (t escapedPathTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	response.Request = req.Clone(req.Context())
	response.Request.URL.Path = req.URL.EscapedPath()
	return response, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

func (c *httpClient) list(ctx context.Context, prefixes []string) (*listing, error) {
	c.mu.Lock()
	known := c.v2
	c.v2 = nil
	c.mu.Unlock()

	if known != nil {
		// After a failure it is greeted again, since the repository may have moved, or to another kind of server.
		l, err := c.listInV2(ctx, known, prefixes)
		if err == nil || ctx.Err() != nil {
			return l, err
		}
	}

	greeter := &greetingTransport{client: c}
	advertised, err := c.listInV0(ctx, greeter)
	switch {
	case greeter.server != nil:
		return c.listInV2(ctx, greeter.server, prefixes)
	case err != nil:
		return nil, err
	}
	return advertisedListing(advertised), nil
}

func (c *httpClient) listInV2(ctx context.Context, server *v2Server, prefixes []string) (*listing, error) {
	l, err := server.list(ctx, prefixes)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.v2 = server
	}
	return l, err
}

func (c *httpClient) listInV0(ctx context.Context, through http.RoundTripper) (*packp.AdvRefs, error) {
	endpoint, err := transport.NewEndpoint(c.url.String())
	if err != nil {
		return nil, err
	}
	// go-git has decoded the path, and would put it into each request as it is.
	endpoint.Path = c.url.EscapedPath()
	client := &http.Client{Transport: escapedPathTransport{RoundTripper: through}}
	session, err := githttp.NewClient(client).NewUploadPackSession(endpoint, c.auth)
	if err != nil {
		return nil, err
	}
	advertised, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = session
	return advertised, nil
}

func (c *httpClient) uploadPack(ctx context.Context, req *packp.UploadPackRequest, receive packReceiver) error {
	c.mu.Lock()
	session := c.session
	c.mu.Unlock()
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

func (c *httpClient) close() { c.transport.CloseIdleConnections() }

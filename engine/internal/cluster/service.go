package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const maxReplySize = 8 << 20

var (
	services = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	// serviceHost matches the DNS names of a Service, and captures its name and its namespace.
	serviceHost = regexp.MustCompile(`^([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(?:\.svc(?:\.cluster\.local)?)?)?\.?$`)
)

// Caller makes HTTP requests to the addresses that git names: a Service of the target, or a host that the node allows.
type Caller struct {
	Target *Target
	// Namespace is that of a Service named without one.
	Namespace string
	// Allowed reports whether an address is on a host in allowHosts.
	Allowed func(*url.URL) bool
	// Trusted is set for an address from the node's own configuration.
	Trusted bool
	// Insecure skips the check of the server's certificate.
	Insecure bool
	// Guarded is set if the call carries the node's credentials. Git can create a Service of
	// any name, so a trusted address then means a Service only if it has .svc in it.
	Guarded bool
	Roots   *x509.CertPool
}

// Reply is a response of any status.
type Reply struct {
	Status int
	Body   []byte
}

// route is the way to an address. Its URL differs from that address if it leads through the API server.
type route struct {
	url       *url.URL
	transport http.RoundTripper
}

// Call makes one request, and follows no redirect. ctx must have a deadline.
func (c Caller) Call(ctx context.Context, method, address string, header http.Header, body []byte) (Reply, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return Reply{}, errors.New("its address is not an http:// or https:// one; correct it")
	}
	hasCredentials := header.Get("Authorization") != "" || u.User != nil
	r, err := c.routeTo(ctx, u, hasCredentials)
	if err != nil {
		return Reply{}, err
	}

	req, err := http.NewRequestWithContext(ctx, method, r.url.String(), bytes.NewReader(body))
	if err != nil {
		return Reply{}, errors.New("its address is malformed; correct it")
	}
	maps.Copy(req.Header, header)

	reply, err := exchange(r.transport, req)
	if err != nil {
		return Reply{}, fmt.Errorf("call %s: %s; check that it is running", u.Host, netfault.Of(err).Text)
	}
	return reply, nil
}

func exchange(transport http.RoundTripper, req *http.Request) (Reply, error) {
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	return Reply{Status: response.StatusCode, Body: body}, err
}

// Check returns an error for an address that could never be called, whatever Services there are.
// It leaves a malformed address for Call to report.
func (c Caller) Check(address string) error {
	u, err := url.Parse(address)
	if err == nil && !c.mayDial(u) && !serviceHost.MatchString(u.Hostname()) {
		return notAllowed(u)
	}
	return nil
}

// mayDial reports whether an address may be called although it is not a Service.
func (c Caller) mayDial(u *url.URL) bool { return c.Trusted || c.Allowed(u) }

func notAllowed(u *url.URL) error {
	const format = "%s is no Service of the cluster; correct it, or add the host to allowHosts in reckon.yaml"
	return fmt.Errorf(format, u.Host)
}

func (c Caller) routeTo(ctx context.Context, u *url.URL, hasCredentials bool) (route, error) {
	conn, service, err := c.findService(ctx, u)
	switch {
	case service != nil && hasCredentials:
		// The API server's proxy drops credentials. A node of the cluster can dial a Service itself.
		return c.routeToClusterIP(service, u)
	case service != nil:
		return conn.routeThroughProxy(service, u), nil
	case c.mayDial(u):
		// A host that the node names must stay in reach while the cluster is not, so err does not count here.
		transport := c.newTransport()
		transport.Proxy = http.ProxyFromEnvironment
		return route{url: u, transport: transport}, nil
	case err != nil:
		return route{}, err
	default:
		return route{}, notAllowed(u)
	}
}

// findService returns the Service that an address means, or nil.
func (c Caller) findService(ctx context.Context, u *url.URL) (*Conn, *manifest.Object, error) {
	match := serviceHost.FindStringSubmatch(u.Hostname())
	needsSuffix := c.Guarded && c.Trusted
	if match == nil || c.Allowed(u) || needsSuffix && !strings.Contains(u.Hostname(), ".svc") {
		return nil, nil, nil
	}

	conn, err := c.Target.Connect(ctx, schedule.Within(heartbeatMaxAge))
	if err != nil {
		return nil, nil, err
	}
	key := model.ResourceKey{Kind: "Service", Namespace: cmp.Or(match[2], c.Namespace, "default"), Name: match[1]}
	service, err := conn.Get(ctx, Ref{Key: key, Resource: services})
	return conn, service, err
}

func (c Caller) newTransport() *http.Transport {
	config := &tls.Config{InsecureSkipVerify: c.Insecure, RootCAs: c.Roots} //nolint:gosec // The user asks for it.
	return &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}
}

func (c Caller) routeToClusterIP(service *manifest.Object, u *url.URL) (route, error) {
	ip, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
	if net.ParseIP(ip) == nil {
		const format = "the Service %s has no cluster IP, which a call with credentials needs; give it one"
		return route{}, fmt.Errorf(format, u.Host)
	}

	transport := c.newTransport()
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(ip, portOf(u)))
	}
	return route{url: u, transport: transport}, nil
}

func (c *Conn) routeThroughProxy(service *manifest.Object, u *url.URL) route {
	// The path is cleaned so that it cannot climb out of the proxy and use reckon's credentials elsewhere.
	inside := path.Clean("/" + u.Path)
	if inside != "/" && strings.HasSuffix(u.Path, "/") {
		inside += "/"
	}

	name := u.Scheme + ":" + service.GetName() + ":" + portOf(u)
	proxy := c.rest.Get().AbsPath("/api/v1/namespaces", service.GetNamespace(), "services", name, "proxy").URL()
	proxy.Path += inside
	proxy.RawQuery = u.RawQuery
	return route{url: proxy, transport: c.client.Transport}
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

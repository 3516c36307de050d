package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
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
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Caller reaches the addresses that git names: a Service of the target, or a host that the node allows.
type Caller struct {
	Target *Target
	// Namespace is that of a Service named without one.
	Namespace string
	Allowed   func(*url.URL) bool
	// Trusted is set for an address from the node's configuration, and Insecure to skip the check of a certificate.
	Trusted, Insecure bool
	// Guarded is set if the call carries the node's credentials. Git can make a Service of any
	// name, so the node's own address then means one only if it says .svc.
	Guarded bool
	Roots   *x509.CertPool
}

// Reply is an answer of any status.
type Reply struct {
	Status int
	Body   []byte
}

const maxReply = 8 << 20

var (
	services    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	serviceHost = regexp.MustCompile(`^([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(?:\.svc(?:\.cluster\.local)?)?)?\.?$`)
)

// Call makes one request, and follows no redirect. ctx must have a deadline.
func (c Caller) Call(ctx context.Context, method, address string, header http.Header, body []byte) (Reply, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return Reply{}, errors.New("its address is not an http:// or https:// one; correct it")
	}
	host := u.Host
	direct := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: c.Insecure, RootCAs: c.Roots}} //nolint:gosec // The user asks for it.
	transport, err := c.route(ctx, u, header.Get("Authorization") != "" || u.User != nil, direct)
	if err != nil {
		return Reply{}, err
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return Reply{}, errors.New("its address is malformed; correct it")
	}
	maps.Copy(req.Header, header)
	response, err := (&http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}).Do(req)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	}
	if err != nil {
		return Reply{}, fmt.Errorf("call %s: %s; check that it is running", host, netfault.Of(err).Text)
	}
	return Reply{response.StatusCode, body}, nil
}

// Check returns an error for an address that could never be called, whatever Services there are.
func (c Caller) Check(address string) error {
	if u, err := url.Parse(address); err == nil && !c.Trusted && !c.Allowed(u) && !serviceHost.MatchString(u.Hostname()) {
		return notAllowed(u)
	}
	return nil
}

func notAllowed(u *url.URL) error {
	return fmt.Errorf("%s is no Service of the cluster; correct it, or add the host to allowHosts in reckon.yaml", u.Host)
}

// route picks the way to an address, and rewrites that if it leads through the API server.
func (c Caller) route(ctx context.Context, u *url.URL, authorised bool, direct *http.Transport) (http.RoundTripper, error) {
	var conn *Conn
	var service *manifest.Object
	var err error
	if match := serviceHost.FindStringSubmatch(u.Hostname()); match != nil && !c.Allowed(u) && (!c.Guarded || !c.Trusted || strings.Contains(u.Hostname(), ".svc")) {
		if conn, err = c.Target.Connect(ctx, schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-time.Minute)}); err == nil {
			service, err = conn.Get(ctx, Ref{model.ResourceKey{Kind: "Service", Namespace: cmp.Or(match[2], c.Namespace, "default"), Name: match[1]}, services})
		}
	}
	switch {
	case service != nil:
	case c.Trusted || c.Allowed(u):
		direct.Proxy = http.ProxyFromEnvironment
		return direct, nil
	default:
		return nil, cmp.Or(err, notAllowed(u))
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	if authorised {
		// The API server's proxy drops credentials. A node of the cluster can dial a Service itself.
		ip, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
		if net.ParseIP(ip) == nil {
			return nil, fmt.Errorf("the Service %s has no cluster IP, which a call with credentials needs; give it one", u.Host)
		}
		direct.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(ip, port))
		}
		return direct, nil
	}
	proxy := conn.rest.Get().AbsPath("/api/v1/namespaces", service.GetNamespace(), "services", u.Scheme+":"+service.GetName()+":"+port, "proxy").URL()
	// Cleaned, so that the path cannot climb out of the proxy and spend reckon's credentials.
	inside := path.Clean("/" + u.Path)
	if inside != "/" && strings.HasSuffix(u.Path, "/") {
		inside += "/"
	}
	proxy.Path, proxy.RawQuery = proxy.Path+inside, u.RawQuery
	*u = *proxy
	return conn.client.Transport, nil
}

// Values reads the keys of a ConfigMap, or of a Secret decoded. It returns nil if there is no such object.
func (c *Conn) Values(ctx context.Context, key model.ResourceKey) (map[string]string, error) {
	live, err := c.Get(ctx, Ref{key, schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(key.Kind) + "s"}})
	if live == nil {
		return nil, err
	}
	data, _, _ := unstructured.NestedStringMap(live.Object, "data")
	values := make(map[string]string, len(data))
	for name, value := range data {
		if values[name] = value; key.Kind == "Secret" {
			plain, _ := base64.StdEncoding.DecodeString(value) // The server has checked it.
			values[name] = string(plain)
		}
	}
	return values, nil
}

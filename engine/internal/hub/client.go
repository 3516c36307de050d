package hub

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// postTimeout lets a full piece through a link of a few kilobytes a second.
	postTimeout = 2 * time.Minute
	// maxReplySize bounds a reply's body, and again its headers.
	maxReplySize = 16 << 10
)

var errUntrusted = errors.New("the hub's certificate is signed by an unknown authority; " +
	"name that authority's certificate in hub.caFile")

// Client posts reports to a hub. It trusts the hub with nothing: it follows no redirect, and bounds each reply.
type Client struct {
	url       string
	http      *http.Client
	transport *http.Transport
}

// NewClient returns a client for the hub that the settings name.
func NewClient(settings api.HubSettings) (*Client, error) {
	// A resumed session spares a metered link the certificates, which are larger than a quiet report.
	// For the same reason the key exchange is a classical one: a hybrid adds two kilobytes to each handshake.
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
		CurvePreferences:   []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
	}
	if settings.CAFile != "" {
		authorities, err := os.ReadFile(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("hub.caFile: %w; create it, and let reckon's user read it", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("hub.caFile: %s holds no certificate; give it in PEM form", settings.CAFile)
		}
	}

	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config,
		DisableCompression: true, MaxResponseHeaderBytes: maxReplySize,
	}
	return &Client{
		url:       strings.TrimRight(settings.URL, "/") + reportPath,
		transport: transport,
		http: &http.Client{
			Transport:     &netfault.RetryAfterTransport{RoundTripper: transport},
			Timeout:       postTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// HangUp closes the connection. A hub could not hold one open for each of thousands of sites.
func (c *Client) HangUp() { c.transport.CloseIdleConnections() }

// Post sends a sealed report, and returns the reply.
func (c *Client) Post(ctx context.Context, frame []byte) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(frame))
	if err != nil {
		return Reply{}, errors.New("hub.url is malformed")
	}
	request.Header.Set("User-Agent", "reckon")
	request.Header.Set("Content-Type", "application/octet-stream")
	response, err := c.http.Do(request)
	if err != nil {
		return Reply{}, describeNetworkError(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if err != nil {
		return Reply{}, describeNetworkError(err)
	}
	return decodeReply(response.StatusCode, body)
}

// errorReply is the body of an answer other than 200.
type errorReply struct {
	Error string `json:"error"`
}

func decodeReply(status int, body []byte) (reply Reply, err error) {
	if status == http.StatusOK {
		if json.Unmarshal(body, &reply) != nil || reply.Ticket == "" && reply.Resume == nil {
			return reply, notAHub(status)
		}
		return reply, nil
	}
	var failure errorReply
	if json.Unmarshal(body, &failure) != nil || failure.Error == "" {
		return reply, notAHub(status)
	}
	return reply, errors.New("the hub says: " + model.Clip(failure.Error))
}

// notAHub describes an answer that has come from something in between, or from another server.
func notAHub(status int) error {
	remedy := "check hub.url, and that the hub is running"
	switch {
	case status == http.StatusRequestEntityTooLarge:
		remedy = "let the proxy in front of the hub take requests of 1 MiB"
	case status == http.StatusBadRequest:
		remedy = "check hub.url, and that it begins with https:// if the hub serves TLS"
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		remedy = "a site follows no redirect, so give hub.url the address to which this one leads"
	}
	return fmt.Errorf("the answer (HTTP %d) is not that of a reckon hub; %s", status, remedy)
}

func describeNetworkError(err error) error {
	cause := netfault.Of(err)
	switch {
	case errors.Is(err, netfault.ErrToldToWait):
		return errors.New(cause.Text)
	case cause.Untrusted:
		return errUntrusted
	case cause.Remedy == "":
		cause.Remedy = "check hub.url and the link"
	}
	return errors.New(cause.Text + "; " + cause.Remedy)
}

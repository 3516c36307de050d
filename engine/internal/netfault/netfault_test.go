package netfault

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestOf(t *testing.T) {
	const broke = "the connection broke off"
	tests := map[string]struct {
		err  error
		want string
	}{
		"an expired certificate": {
			x509.CertificateInvalidError{Reason: x509.Expired},
			"the server's certificate has expired or is not yet valid",
		},
		"an unknown issuer": {
			x509.UnknownAuthorityError{},
			"the server's certificate is signed by an unknown authority",
		},
		"DNS":              {&net.DNSError{Name: "git.example"}, "the name git.example does not resolve"},
		"a deadline":       {context.DeadlineExceeded, "no answer in time"},
		"a reset":          {syscall.ECONNRESET, broke},
		"a short body":     {io.ErrUnexpectedEOF, broke},
		"an HTTP/2 stream": {errors.New("stream error: stream ID 7; CANCEL"), broke},
		"a local port":     {errors.New("write tcp a:50123->b:443: broken pipe"), "write tcp b:443: broken pipe"},
	}
	for name, tt := range tests {
		cause := Of(&url.Error{Op: "Get", URL: "https://git.example/?token=hunter22", Err: tt.err})
		check.Equal(t, name, cause.Text, tt.want)
		check.Equal(t, name+": untrusted", cause.Untrusted, name == "an unknown issuer")
	}
}

// fixedResponse is a transport that always gives the same answer.
type fixedResponse struct {
	status     int
	retryAfter string
}

func (f fixedResponse) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{"Retry-After": {f.retryAfter}, "Date": {"Mon, 01 Jan 1990 00:00:00 GMT"}}
	return &http.Response{StatusCode: f.status, Header: header, Body: http.NoBody}, nil
}

func TestWhenTheNextRequestIsSent(t *testing.T) {
	never := func(*http.Response) bool { return false }
	tests := map[string]struct {
		response fixedResponse
		heeds    func(*http.Response) bool
		// The second request is made after a gap, and then waits or is refused.
		gap, waits time.Duration
		refused    bool
	}{
		"a short pause is waited out":  {response: fixedResponse{429, "2"}, waits: 2 * time.Second},
		"a long pause fails at once":   {response: fixedResponse{503, "60"}, refused: true},
		"until it is over":             {response: fixedResponse{503, "60"}, gap: time.Minute},
		"no pause is over an hour":     {response: fixedResponse{429, "86400"}, gap: time.Hour},
		"another status asks for none": {response: fixedResponse{500, "60"}},
		"nor one that is not heeded":   {response: fixedResponse{429, "60"}, heeds: never},
		"a date counts from the server's clock": {
			response: fixedResponse{429, "Mon, 01 Jan 1990 00:00:01 GMT"},
			waits:    time.Second,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				transport := &RetryAfterTransport{RoundTripper: tt.response, AppliesTo: tt.heeds}
				send := func() error {
					response, err := transport.RoundTrip(&http.Request{})
					if err != nil {
						return err
					}
					return response.Body.Close()
				}
				check.OK(t, send())
				time.Sleep(tt.gap)

				began := time.Now()
				check.Equal(t, "refused", errors.Is(send(), ErrToldToWait), tt.refused)
				check.Equal(t, "the wait", time.Since(began), tt.waits)
			})
		})
	}
}

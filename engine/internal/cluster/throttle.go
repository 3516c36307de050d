package cluster

import (
	"net/http"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/netfault"
)

// obeyThrottling pauses all requests when the server as a whole asks for that.
func obeyThrottling(next http.RoundTripper) http.RoundTripper {
	return &netfault.RetryAfterTransport{RoundTripper: failFast{RoundTripper: next}, AppliesTo: throttlesServer}
}

// throttlesServer reports whether a response says that the server as a whole is
// overloaded. Its flow control, and any proxy before it, say so in plain text. A
// 429 that is a Status object is about one resource, such as one whose watch
// cache cannot start, and a 503 is about one aggregated API or Service.
func throttlesServer(r *http.Response) bool {
	fromService := strings.Contains(r.Request.URL.Path, "/proxy/")
	return r.StatusCode == http.StatusTooManyRequests && !isStatus(r) && !fromService
}

func isStatus(r *http.Response) bool {
	format := r.Header.Get("Content-Type")
	return strings.HasPrefix(format, "application/json") || strings.HasPrefix(format, "application/vnd.kubernetes.")
}

// failFast keeps client-go from waiting out the long pauses that one broken
// resource asks for. The caller gets the server's reason, and the next poll asks again.
type failFast struct{ http.RoundTripper }

func (f failFast) RoundTrip(req *http.Request) (*http.Response, error) {
	r, err := f.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}

	// A new CustomResourceDefinition asks for one second, which is worth the wait.
	if r.StatusCode == http.StatusTooManyRequests && isStatus(r) && r.Header.Get("Retry-After") != "1" {
		r.Header.Del("Retry-After")
	}
	return r, nil
}

// WrappedRoundTripper lets client-go find the connections to close.
func (f failFast) WrappedRoundTripper() http.RoundTripper { return f.RoundTripper }

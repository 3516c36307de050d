package netfault

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
)

const (
	// maxSleep is the longest pause that a request waits out. During a longer one it fails at once.
	maxSleep = 3 * time.Second
	// maxRetryAfter bounds the pause that a server can ask for.
	maxRetryAfter = time.Hour
)

// ErrToldToWait is the error of a request that was not sent.
var ErrToldToWait = errors.New("the server has asked for a pause with Retry-After, and is left alone until then")

// RetryAfterTransport is a transport that obeys Retry-After across calls, and so across polls.
type RetryAfterTransport struct {
	http.RoundTripper
	// AppliesTo reports whether a 429 or a 503 speaks for the server as a whole. If it is nil, each one does.
	AppliesTo func(*http.Response) bool

	pausedUntil atomic.Pointer[time.Time]
}

// RoundTrip implements http.RoundTripper.
func (p *RetryAfterTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := p.waitOutPause(req.Context()); err != nil {
		return nil, err
	}
	response, err := p.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}

	if pause := p.requestedPause(response); pause > 0 {
		p.pausedUntil.Store(new(time.Now().Add(min(pause, maxRetryAfter))))
	}
	return response, nil
}

// WrappedRoundTripper lets client-go find the connections to close.
func (p *RetryAfterTransport) WrappedRoundTripper() http.RoundTripper { return p.RoundTripper }

func (p *RetryAfterTransport) waitOutPause(ctx context.Context) error {
	until := p.pausedUntil.Load()
	if until == nil {
		return nil
	}

	remaining := time.Until(*until)
	switch {
	case remaining > maxSleep:
		return ErrToldToWait
	case remaining > 0:
		return backoff.Sleep(ctx, remaining)
	default:
		return nil
	}
}

func (p *RetryAfterTransport) requestedPause(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	if p.AppliesTo != nil && !p.AppliesTo(response) {
		return 0
	}
	return retryAfter(response.Header)
}

// retryAfter counts a date from the server's own clock, since the node's may be wrong.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}

	retryAt, retryErr := http.ParseTime(value)
	serverNow, dateErr := http.ParseTime(header.Get("Date"))
	if retryErr != nil || dateErr != nil {
		return 0
	}
	return retryAt.Sub(serverNow)
}

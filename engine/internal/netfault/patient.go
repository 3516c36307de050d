package netfault

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// A wait up to shortWait is sat out. No server is left alone for over longestWait.
	shortWait   = 3 * time.Second
	longestWait = time.Hour
)

// ErrToldToWait is the error of a request that was not sent.
var ErrToldToWait = errors.New("the server has asked for a pause with Retry-After, and is left alone until then")

// Patient is a transport that obeys Retry-After across calls, and so across polls.
type Patient struct {
	http.RoundTripper
	// Heeds picks the answers that speak for the server as a whole. With nil, a 429 or a 503 does.
	Heeds func(*http.Response) bool

	until atomic.Pointer[time.Time]
}

// RoundTrip is http.RoundTripper's.
func (p *Patient) RoundTrip(req *http.Request) (*http.Response, error) {
	if until := p.until.Load(); until != nil && time.Until(*until) > shortWait {
		return nil, ErrToldToWait
	} else if until != nil && time.Until(*until) > 0 {
		select {
		case <-time.After(time.Until(*until)):
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		}
	}
	response, err := p.RoundTripper.RoundTrip(req)
	if err != nil || response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return response, err
	}
	if wait := retryAfter(response.Header); wait > 0 && (p.Heeds == nil || p.Heeds(response)) {
		p.until.Store(new(time.Now().Add(min(wait, longestWait))))
	}
	return response, nil
}

// WrappedRoundTripper lets client-go find the connections to close.
func (p *Patient) WrappedRoundTripper() http.RoundTripper { return p.RoundTripper }

// retryAfter counts a date from the server's own clock, since the node's may be wrong.
func retryAfter(header http.Header) time.Duration {
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(header.Get("Retry-After"))
	now, dateErr := http.ParseTime(header.Get("Date"))
	if err != nil || dateErr != nil {
		return 0
	}
	return at.Sub(now)
}

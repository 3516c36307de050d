package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
)

const (
	// sessionIdle is how long a token that nobody uses is still renewed.
	sessionIdle = 48 * time.Hour
	// minRenewalWait keeps a token with a very short life from being renewed in a tight loop.
	minRenewalWait = time.Second / 2
	// maxRenewalRetry is the longest pause after a renewal that failed.
	maxRenewalRetry = time.Minute
)

// session is a Vault token, which is renewed at half of its life.
type session struct {
	mu sync.Mutex
	// token is empty until a login, and again once it has expired.
	token    string
	lastUsed time.Time
	renewal  *time.Timer
	closed   bool
}

func (r *Resolver) sessionFor(v vault) *session {
	id := fmt.Sprint(v.values)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions[id] == nil {
		r.sessions[id] = &session{}
	}
	return r.sessions[id]
}

// get reads an address with the session's token. If that is refused and may have expired, it tries once more.
func (s *session) get(ctx context.Context, v vault, address string) (response, error) {
	token, isNew, err := s.currentToken(ctx, v)
	if err != nil {
		return response{}, err
	}
	secret, err := v.call(ctx, http.MethodGet, address, token, nil)
	if !errors.Is(err, errDenied) || isNew {
		return secret, err
	}

	s.dropIfExpired(ctx, v, token)
	token, _, err = s.currentToken(ctx, v)
	if err != nil {
		return response{}, err
	}
	return v.call(ctx, http.MethodGet, address, token, nil)
}

// currentToken logs in if the session has no token.
func (s *session) currentToken(ctx context.Context, v vault) (token string, isNew bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUsed = time.Now()
	if s.token != "" {
		return s.token, false, nil
	}

	l, err := v.login(ctx)
	if err != nil {
		return "", false, fmt.Errorf("log in with %s: %w", v.authMethod(), err)
	}
	s.token = l.Token
	if l.Renewable {
		s.scheduleRenewalLocked(v, l, 0)
	}
	return s.token, true, nil
}

// dropIfExpired asks Vault first, because its policy may deny only the one path
// that was read. A new login for each such read would pile up tokens.
func (s *session) dropIfExpired(ctx context.Context, v vault, refused string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == refused && v.hasExpired(ctx, refused) {
		s.token = ""
	}
}

// scheduleRenewalLocked plans the next attempt to renew a lease, after a number of failures in a row.
func (s *session) scheduleRenewalLocked(v vault, l lease, failures int) {
	wait := max(time.Duration(l.Seconds)*time.Second/2, minRenewalWait)
	if failures > 0 {
		wait = backoff.Policy{First: wait, Longest: maxRenewalRetry}.After(failures)
	}

	if s.renewal != nil {
		s.renewal.Stop()
	}
	s.renewal = time.AfterFunc(wait, func() { s.renew(v, l, failures) })
}

func (s *session) renew(v vault, l lease, failures int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.token == "" || time.Since(s.lastUsed) > sessionIdle {
		s.token = ""
		return
	}

	renewed, err := v.renew(context.Background(), s.token)
	switch {
	case errors.Is(err, errDenied):
		s.token = ""
	case err != nil:
		// The next read reports the error if it lasts.
		s.scheduleRenewalLocked(v, l, failures+1)
	default:
		s.scheduleRenewalLocked(v, renewed, 0)
	}
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

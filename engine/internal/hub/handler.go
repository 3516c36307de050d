package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	hubstore "github.com/reckon-cd/reckon/store/hub"
)

const (
	// databaseTimeout bounds the work on one request.
	databaseTimeout = 30 * time.Second
	// busyPause is about how long a site is asked to stay away from a hub that cannot take its report.
	busyPause = 20 * time.Second
)

var (
	errBusy     = errors.New("it is busy; the site will try again")
	errTooOften = fmt.Errorf("a site may send %d reports a minute; report less often", maxReportsAMinute)
	errDatabase = errors.New("it cannot write to its database; the site will try again")
)

// handler answers a hub's requests. What it holds only protects this process, and may be lost at any time.
type handler struct {
	db      *hubstore.DB
	log     *slog.Logger
	metrics *metrics

	heldBytes *semaphore.Weighted
	slots     *workerSlots
	rate      rateLimit

	troubleMu sync.Mutex
	trouble   *logonce.Logger
}

// NewHandler returns the HTTP interface of a hub. pages gets all requests that are not for one of its own paths.
func NewHandler(db *hubstore.DB, pages http.Handler, version string, log *slog.Logger) http.Handler {
	h := &handler{
		db: db, log: log, metrics: newMetrics(db, version),
		heldBytes: semaphore.NewWeighted(maxHeldBytes), slots: newWorkerSlots(),
		trouble: logonce.New(log, slog.LevelError, "reports cannot be stored"),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+reportPath, h.handleReport)
	mux.HandleFunc("GET /healthz", h.handleHealth)
	mux.Handle("GET /metrics", h.forReaders(h.metrics.handler()))
	mux.Handle("/", pages)
	return mux
}

func (h *handler) handleReport(w http.ResponseWriter, r *http.Request) {
	reply, status, err := h.takeReport(r)
	h.metrics.countReport(status)
	w.Header().Set("Content-Type", "application/json")
	if errors.Is(err, errBusy) || errors.Is(err, errTooOften) {
		w.Header().Set("Retry-After", fmt.Sprint(int(backoff.Jitter(busyPause).Seconds())))
	}
	w.WriteHeader(status)

	// If the reply is lost, the site asks again.
	if err != nil {
		_ = json.NewEncoder(w).Encode(errorReply{Error: err.Error()})
		return
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// takeReport returns the reply to a request, or the error that the site is told.
func (h *handler) takeReport(r *http.Request) (reply Reply, status int, err error) {
	if r.ContentLength > maxFrameSize {
		return reply, http.StatusRequestEntityTooLarge, unacceptable(errTooLarge)
	}
	// The upload comes before the wait for a slot, so that a slow link holds up no other site.
	frame, err := io.ReadAll(io.LimitReader(r.Body, smallFrameSize))
	if err == nil && len(frame) == smallFrameSize {
		// A proxy may pass the body on without its length.
		size := cmp.Or(max(r.ContentLength, 0), maxFrameSize)
		if !h.heldBytes.TryAcquire(size) {
			return reply, http.StatusServiceUnavailable, errBusy
		}
		defer h.heldBytes.Release(size)
		frame, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(frame), r.Body), maxFrameSize+1))
	}

	switch {
	case err != nil:
		return reply, http.StatusBadRequest, errors.New("the report did not arrive whole")
	case len(frame) > maxFrameSize:
		return reply, http.StatusRequestEntityTooLarge, unacceptable(errTooLarge)
	case !h.slots.take(r.Context()):
		return reply, http.StatusServiceUnavailable, errBusy
	}
	defer h.slots.release()
	return h.storeReport(r.Context(), frame)
}

func (h *handler) storeReport(ctx context.Context, frame []byte) (reply Reply, status int, err error) {
	report, err := unseal(frame)
	if err != nil {
		return reply, http.StatusBadRequest, unacceptable(err)
	}
	if !h.rate.allows(report.key, time.Now()) {
		return reply, http.StatusTooManyRequests, errTooOften
	}

	limited, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	reply, err = receive(limited, h.db, report)
	if _, refused := errors.AsType[*Refusal](err); refused {
		h.log.Warn("refused a report", "site", report.Site, "why", err)
		return reply, http.StatusForbidden, err
	}
	if errors.Is(err, errMalformed) || hubstore.BadData(err) {
		h.log.Warn("refused a report", "site", report.Site, "why", err)
		return reply, http.StatusBadRequest, unacceptable(err)
	}

	h.troubleMu.Lock()
	defer h.troubleMu.Unlock()
	h.trouble.Report(ctx, err)
	if err != nil {
		// The cause may name the database's host and user, which are none of a site's business.
		return reply, http.StatusServiceUnavailable, errDatabase
	}
	reply.Busy = h.slots.crowded()
	return reply, http.StatusOK, nil
}

func unacceptable(why error) error { return fmt.Errorf("the report cannot be taken: %w", why) }

func (h *handler) handleHealth(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), databaseTimeout)
	defer cancel()
	if h.db.CheckWritable(ctx) != nil {
		http.Error(w, "the database does not answer, or cannot be written", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// forReaders lets only those requests through that carry a token for reading. Every site can reach the hub, and none
// should learn of the others.
func (h *handler) forReaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mayRead, err := MayRead(r.Context(), h.db, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		switch {
		case err != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		case !mayRead:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send a bearer token from 'reckon hub token create --read'", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

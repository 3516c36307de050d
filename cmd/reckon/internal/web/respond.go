package web

import (
	"compress/gzip"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// refreshHeader marks a request by which an open page asks for its content again. See script.js.
// The answer has it too, which tells that from the page of a proxy or a captive portal.
const refreshHeader = "Reckon-Refresh"

// buildTimeout bounds the wait for a slot and the reading of a page's data.
const buildTimeout = 30 * time.Second

// pageServer is what the servers of a node and of a fleet have in common.
type pageServer struct {
	owner string
	log   *slog.Logger
	// slots has room for as many pages as may be made at once.
	slots chan struct{}
}

// serve makes a page with build, and sends it or the reason why there is none.
func (s *pageServer) serve(w http.ResponseWriter, r *http.Request, build func(context.Context, *pageView) error) {
	v := newPageView(r, s.owner)
	err := checkAddressIsText(r.URL)
	if err == nil {
		err = s.withSlot(r.Context(), func(ctx context.Context) error { return build(ctx, v) })
	}
	if to, moved := errors.AsType[redirect](err); moved {
		http.Redirect(w, r, string(to), http.StatusSeeOther)
		return
	}
	if r.Context().Err() != nil {
		// The visitor has gone on.
		return
	}
	if err == nil {
		v.send(w, r, http.StatusOK)
		return
	}

	fault, isPageError := errors.AsType[pageError](err)
	if !isPageError {
		s.log.Error("a page could not be made", "path", r.URL.Path, "error", err)
		fault = pageError{
			status:  http.StatusServiceUnavailable,
			message: "The history cannot be read at the moment. The server's log has the cause.",
		}
	}
	if err := v.show("error", http.StatusText(fault.status), fault.message); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	v.send(w, r, fault.status)
}

// checkAddressIsText refuses the bytes that no name has, and that a database would refuse to look for.
func checkAddressIsText(address *url.URL) error {
	parts := append(slices.Concat(slices.Collect(maps.Values(address.Query()))...), address.Path)
	if text := strings.Join(parts, " "); !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return badAddress("The address has bytes in it that are not text. Copy it again.")
	}
	return nil
}

func (s *pageServer) withSlot(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
		return work(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send puts the frame around the page's content. A page that is refreshing itself gets the content alone, and
// nothing if that has not changed.
func (v *pageView) send(w http.ResponseWriter, r *http.Request, status int) {
	top, topErr := v.render("top", v)
	banner, bannerErr := v.render("banner", v)
	bottom, bottomErr := v.render("bottom", v)
	if err := errors.Join(topErr, bannerErr, bottomErr); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}

	content := slices.Concat(banner, v.body)
	if r.Header.Get(refreshHeader) == "" {
		writeHTML(w, r, status, slices.Concat(top, content, bottom))
		return
	}
	tag := `W/"` + digest(content) + `"`
	w.Header().Set("ETag", tag)
	w.Header().Set(refreshHeader, "1")
	if status == http.StatusOK && r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	writeHTML(w, r, status, content)
}

// writeHTML ignores the errors of writing, which only mean that the visitor has gone.
func writeHTML(w http.ResponseWriter, r *http.Request, status int, page []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.WriteHeader(status)
		_, _ = w.Write(page) //nolint:gosec // html/template has escaped it.
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	compressed := gzip.NewWriter(w)
	_, _ = compressed.Write(page)
	_ = compressed.Close()
}

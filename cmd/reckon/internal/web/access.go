package web

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// signInPath takes the form in which a visitor pastes a token.
const signInPath = "/sign-in"

const maxFormSize = 8 << 10

// Access says who may see the pages.
type Access struct {
	// Accepts reports whether a token lets its bearer read.
	Accepts func(ctx context.Context, token string) (bool, error)
	// TokenHint tells a visitor where to get one.
	TokenHint string
	// Hosts lists the names under which the server may be called, besides localhost and any IP address.
	Hosts []string
	// CertifiesHost, if not nil, reports whether the server's certificate is for a further name.
	CertifiesHost func(name string) bool
}

// guard lets only those requests through that are meant for this server and carry a token.
func (a Access) guard(pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setSafetyHeaders(w.Header())
		host := (&url.URL{Host: r.Host}).Hostname()
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead && r.URL.Path != signInPath:
			// This is most likely a site whose hub.url has a wrong path.
			http.NotFound(w, r)
		case !a.knowsHost(host):
			const format = "This server does not answer to the name %q. Use its IP address, or start it with --host."
			http.Error(w, fmt.Sprintf(format, host), http.StatusMisdirectedRequest)
		case r.Method == http.MethodPost && r.URL.Path == signInPath:
			r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
			a.signIn(w, r, r.PostFormValue("token"), localAddress(r.PostFormValue("next")))
		case r.URL.Query().Has("token"):
			a.signIn(w, r, r.URL.Query().Get("token"), localAddress(r.RequestURI))
		case a.admits(w, r, tokenOf(r), localAddress(r.RequestURI)):
			pages.ServeHTTP(w, r)
		}
	})
}

func setSafetyHeaders(header http.Header) {
	header.Set("Content-Security-Policy",
		contentPolicy()+"; connect-src 'self'; form-action 'self'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// A page from a cache would show an old state as the present.
	header.Set("Cache-Control", "no-store")
}

// knowsHost keeps out a page from elsewhere whose name has been made to resolve to this server.
// That trick needs a name, so any IP address will do.
func (a Access) knowsHost(host string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress == nil || host == "localhost" ||
		slices.ContainsFunc(a.Hosts, func(known string) bool { return strings.EqualFold(known, host) }) ||
		a.CertifiesHost != nil && a.CertifiesHost(host)
}

// localAddress makes sure that an address leads to this server, and takes any token out of it.
func localAddress(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return "/"
	}
	return address(parsed.EscapedPath(), parsed.Query(), "token", "")
}

// cookieName has the port in it, because a browser keeps one set of cookies for all the servers of a host.
func cookieName(r *http.Request) string { return "reckon" + (&url.URL{Host: r.Host}).Port() }

func tokenOf(r *http.Request) string {
	if token, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); found {
		return token
	}
	if cookie, err := r.Cookie(cookieName(r)); err == nil {
		return cookie.Value
	}
	return ""
}

// signIn turns a token into a cookie, so that the addresses which people pass on have none.
func (a Access) signIn(w http.ResponseWriter, r *http.Request, token, next string) {
	token = strings.TrimSpace(token)
	if !a.admits(w, r, token, next) {
		return
	}
	//nolint:gosec // On plain HTTP, which is the rule on loopback, a browser would not keep a secure cookie.
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: token, Path: "/", HttpOnly: true,
		// A link from a colleague's message must work, and no page changes anything.
		SameSite: http.SameSiteLaxMode,
		Secure:   r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
	http.Redirect(w, r, next, http.StatusSeeOther) //nolint:gosec // localAddress has checked it.
}

// signInForm is all that a visitor without a token sees. It names neither the node nor the fleet.
type signInForm struct {
	Hint, Next string
	Refused    bool
}

// admits reports whether a token is good. If not, it has answered the request with a form that leads on to next.
func (a Access) admits(w http.ResponseWriter, r *http.Request, token, next string) bool {
	if token != "" {
		accepted, err := a.Accepts(r.Context(), token)
		if err != nil {
			http.Error(w, "The token cannot be checked: the database does not answer.", http.StatusServiceUnavailable)
			return false
		}
		if accepted {
			return true
		}
	}

	v := newPageView(r, "")
	form := signInForm{Hint: a.TokenHint, Next: next, Refused: token != ""}
	if err := v.show("sign-in", "Sign in", form); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return false
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	v.send(w, r, http.StatusUnauthorized)
	return false
}

package source

import (
	"net/url"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// The setting "mirrors" changes only where something is fetched from. Its identity, and so its place on disk and its
// name in a bundle and in the history, stays that of the address in the manifest.

// redirect returns the site's mirror of an origin, or else the origin itself.
func (s *Sources) redirect(from origin) origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.redirectLocked(from)
}

func (s *Sources) redirectLocked(from origin) origin {
	to, plainHTTP, mirrored := s.siteMirrors.Rewrite(from.url)
	if !mirrored || from.isMirror {
		return from
	}
	// The original's login must not go to another server.
	access := s.credentials.For(to)
	access.PlainHTTP = access.PlainHTTP || plainHTTP
	return origin{url: to, access: access, isMirror: true}
}

// redirectFile is redirect for the address of one file.
func (s *Sources) redirectFile(address *url.URL) (to *url.URL, from origin) {
	from = s.redirect(origin{url: api.FromURL(address)})
	to, err := url.Parse(from.url.Address())
	if !from.isMirror || err != nil || api.HTTPHost(from.url.Address()) == "" {
		// A mirror that only git can read has no such file.
		return address, origin{url: api.FromURL(address)}
	}
	return to, from
}

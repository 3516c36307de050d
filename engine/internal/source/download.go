package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// absentDownload stands in a bundle for a file that its server did not have.
const absentDownload = "\x00absent"

// Download returns a small file. No credentials go with the request, and no redirect leaves the allowed hosts.
func (s *Sources) Download(ctx context.Context, address *url.URL, allowed func(*url.URL) bool) (data []byte, err error) {
	u := api.RepoURL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
	access := api.Access{CA: s.access(u).CA}
	remote, err := newHTTP(u, access, &atomic.Int64{})
	if s.isOffline() {
		err = errOffline
	}
	name := bundle.Digest([]byte(address.String()))
	if err == nil {
		defer remote.close()
		client := &http.Client{Transport: remote, CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if !allowed(next.URL) || len(via) > 9 {
				return advise("it redirects to %s; add that host to allowHosts in reckon.yaml", next.URL.Host)
			}
			return nil
		}}
		err = within(ctx, s.deadlines.List, s.deadlines.Silence, func(ctx context.Context) (err error) {
			data, err = download(ctx, client, address.String(), access)
			return err
		})
	}
	l, _ := s.imports.read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.tally.note(func() { s.tally.downloads[name] = []byte(absentDownload) })
		return nil, fmt.Errorf("fetch %s: %w", u, fs.ErrNotExist)
	case err != nil && l.Downloads[name] != "":
		if data, err = os.ReadFile(s.imports.blobs().Path(l.Downloads[name])); string(data) == absentDownload {
			return nil, fmt.Errorf("fetch %s: %w", u, fs.ErrNotExist)
		}
		return data, err
	case err != nil:
		return nil, fmt.Errorf("fetch %s: %w", u, explain(err, u, access))
	}
	s.tally.note(func() { s.tally.downloads[name] = data })
	return data, nil
}

package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

const (
	// absentDownload is what a bundle holds for a file that its server did not have.
	absentDownload = "\x00absent"
	maxRedirects   = 10
)

// Download returns a small file. No credentials go with the request, and no redirect leaves the
// allowed hosts. If the server cannot be asked, a bundle's copy is used. A 404 is fs.ErrNotExist.
func (s *Sources) Download(ctx context.Context, address *url.URL, allowed func(*url.URL) bool) ([]byte, error) {
	// The query may hold a token, so messages leave it out, and bundles know the address only by its digest.
	u := api.FromURL(address)
	key := bundle.Digest([]byte(address.String()))
	noteReads(ctx, downloadRead(key))
	address, from := s.redirectFile(address)
	from.access = api.Access{CA: s.originOf(from.url).access.CA}
	notFound := fmt.Errorf("fetch %s: %w", u, fs.ErrNotExist)

	data, fetchErr := s.fetchFile(ctx, from, address, allowed)
	if fetchErr == nil {
		s.usage.addDownload(key, data)
		return data, nil
	}
	if errors.Is(fetchErr, fs.ErrNotExist) {
		s.usage.addDownload(key, []byte(absentDownload))
		return nil, notFound
	}

	data, imported, err := s.imports.download(key)
	switch {
	case err != nil:
		return nil, err
	case !imported:
		return nil, fmt.Errorf("fetch %s: %w", u, explain(fetchErr, from))
	case string(data) == absentDownload:
		return nil, notFound
	default:
		return data, nil
	}
}

func (s *Sources) fetchFile(
	ctx context.Context, from origin, address *url.URL, allowed func(*url.URL) bool,
) ([]byte, error) {
	if s.isOffline() {
		return nil, errOffline
	}
	transport, err := newHTTPClient(from.url, from.access, &atomic.Int64{})
	if err != nil {
		return nil, err
	}
	defer transport.close()

	checkRedirect := func(next *http.Request, via []*http.Request) error {
		if len(via) >= maxRedirects {
			return explainedf("it redirects %d times without end; check the address", maxRedirects)
		}
		if !allowed(next.URL) {
			return explainedf("it redirects to %s; add that host to allowHosts in reckon.yaml", next.URL.Host)
		}
		return nil
	}
	client := &http.Client{Transport: transport, CheckRedirect: checkRedirect}

	var data []byte
	err = s.deadlines.run(ctx, s.deadlines.List, func(ctx context.Context) (err error) {
		data, err = download(ctx, client, address.String(), from.access, nil)
		return err
	})
	return data, err
}

// download reads a file of at most maxChartSize into memory.
func download(
	ctx context.Context, client *http.Client, address string, access api.Access, header http.Header,
) ([]byte, error) {
	response, err := httpGet(ctx, client, address, access, header)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	data, err := io.ReadAll(io.LimitReader(response.Body, maxChartSize+1))
	if len(data) > maxChartSize {
		return nil, explainedf("the file is over %d MiB; use a smaller one", maxChartSize>>20)
	}
	return data, err
}

// httpGet returns a successful response, or a 304 if header asks for one. Any other status is an error.
func httpGet(
	ctx context.Context, client *http.Client, address string, access api.Access, header http.Header,
) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, explainedf("the address is not a URL; correct it")
	}
	maps.Copy(req.Header, header)
	switch {
	case access.BearerToken != "":
		req.Header.Set("Authorization", "Bearer "+access.BearerToken)
	case access.Username != "" || access.Password != "":
		req.SetBasicAuth(access.Username, access.Password)
	}

	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	isConditional := header.Get("If-None-Match") != "" || header.Get("If-Modified-Since") != ""
	isCurrent := isConditional && response.StatusCode == http.StatusNotModified
	// A proxy that has rewritten a file answers 203. The other statuses of 2xx come without the whole file.
	isWhole := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNonAuthoritativeInfo
	if !isWhole && !isCurrent {
		return nil, errors.Join(statusError(response.StatusCode, path.Base(req.URL.Path)), response.Body.Close())
	}
	return response, nil
}

package source

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
)

// maxTagListSize is that of the largest page which the registry client reads.
const maxTagListSize = 4 << 20

// tagListCache asks a registry whether a page of tags has changed, in place of fetching it again.
// That works with the registries which give such a page an ETag or a date.
type tagListCache struct {
	http.RoundTripper
	// pages holds a cachedPage for each address.
	pages sync.Map
}

type cachedPage struct {
	header, conditions http.Header
	body               []byte
}

func (c *tagListCache) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(req.URL.Path, "/tags/list") {
		return c.RoundTripper.RoundTrip(req)
	}
	entry, _ := c.pages.Load(req.URL.String())
	page, isCached := entry.(cachedPage)
	req = req.Clone(req.Context())
	maps.Copy(req.Header, page.conditions)
	response, err := c.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}

	switch conditions := conditionsFor(response.Header); {
	case response.StatusCode == http.StatusNotModified && isCached:
		response.StatusCode, response.Header = http.StatusOK, page.header.Clone()
	case response.StatusCode == http.StatusOK && conditions != nil:
		page = cachedPage{header: response.Header.Clone(), conditions: conditions}
		if page.body, err = io.ReadAll(io.LimitReader(response.Body, maxTagListSize)); err != nil {
			return nil, errors.Join(err, response.Body.Close())
		}
		c.pages.Store(req.URL.String(), page)
	default:
		return response, nil
	}
	response.Body = readCloser{Reader: bytes.NewReader(page.body), Closer: response.Body}
	return response, nil
}

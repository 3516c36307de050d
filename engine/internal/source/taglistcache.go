package source

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// maxTagListSize is that of the largest page which the registry client reads.
	maxTagListSize = 4 << 20
	// tagPageLife is how long a page is kept. A full last page does not change when another is added behind it, and
	// a registry need not name that one in its answer of "not modified".
	tagPageLife = time.Hour
)

// tagListCache asks a registry whether a page of tags has changed, in place of fetching it again.
// That works with the registries which give such a page an ETag or a date.
type tagListCache struct {
	http.RoundTripper
	// pages holds a cachedPage for each address.
	pages sync.Map
}

type cachedPage struct {
	validator validator
	header    http.Header
	body      []byte
}

func (c *tagListCache) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(req.URL.Path, "/tags/list") {
		return c.RoundTripper.RoundTrip(req)
	}
	entry, _ := c.pages.Load(req.URL.String())
	page, _ := entry.(cachedPage)
	isCached := time.Since(page.validator.receivedAt) < tagPageLife
	if isCached {
		req = req.Clone(req.Context())
		maps.Copy(req.Header, page.validator.conditions())
	}
	response, err := c.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}

	switch offered := validatorOf(response.Header); {
	case response.StatusCode == http.StatusNotModified && isCached:
		header := page.header.Clone()
		if next := response.Header.Get("Link"); next != "" {
			header.Set("Link", next)
		}
		response.StatusCode, response.Header = http.StatusOK, header
	case response.StatusCode == http.StatusOK && offered.conditions() != nil:
		page = cachedPage{validator: offered, header: response.Header.Clone()}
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

package source

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

// pagedTags is a registry's first page of tags. Its ETag is of the body alone.
type pagedTags struct {
	tags, next string
	// linksAlways is set if it names the next page in an answer of "not modified" too.
	linksAlways bool
	bodiesSent  int
}

func (p *pagedTags) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	isCurrent := req.Header.Get("If-None-Match") == p.tags
	w.Header().Set("ETag", p.tags)
	if p.next != "" && (p.linksAlways || !isCurrent) {
		w.Header().Set("Link", p.next)
	}
	if isCurrent {
		w.WriteHeader(http.StatusNotModified)
	} else {
		p.bodiesSent++
		fmt.Fprint(w, p.tags)
	}
	return w.Result(), nil
}

func readTags(t *testing.T, cache *tagListCache) (tags, next string) {
	response, err := cache.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/a/tags/list", nil))
	check.OK(t, err)
	defer response.Body.Close()
	return string(check.Must(io.ReadAll(response.Body))(t)), response.Header.Get("Link")
}

func TestAnUnchangedListOfTagsIsNotSentAgain(t *testing.T) {
	registry := &pagedTags{}
	cache := &tagListCache{RoundTripper: registry}
	for _, want := range []string{"a", "a", "a b", "a b"} {
		registry.tags = want
		tags, _ := readTags(t, cache)
		check.Equal(t, "the tags", tags, want)
	}
	check.Equal(t, "lists sent", registry.bodiesSent, 2)
}

func TestANewPageOfTagsBehindAnUnchangedOneIsFound(t *testing.T) {
	for linksAlways, after := range map[bool]time.Duration{true: 0, false: tagPageLife} {
		synctest.Test(t, func(t *testing.T) {
			registry := &pagedTags{tags: "a b", linksAlways: linksAlways}
			cache := &tagListCache{RoundTripper: registry}
			readTags(t, cache)

			registry.next = "page 2"
			time.Sleep(after)
			_, next := readTags(t, cache)
			check.Equal(t, fmt.Sprint("the next page after ", after), next, "page 2")
		})
	}
}

func TestADateDoesNotHideAFileThatWasPutBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dated := func(age time.Duration) http.Header {
			now := time.Now().UTC()
			return http.Header{
				"Date": {now.Format(http.TimeFormat)}, "Last-Modified": {now.Add(-age).Format(http.TimeFormat)},
			}
		}
		v := validatorOf(dated(time.Minute))
		check.Equal(t, "whether it asks by date", v.conditions().Get("If-Modified-Since") != "", true)
		check.Equal(t, "the same date contradicts", v.isContradictedBy(dated(time.Minute)), false)
		check.Equal(t, "an older date contradicts", v.isContradictedBy(dated(time.Hour)), true)

		time.Sleep(dateLife)
		check.Equal(t, "the conditions after a day", len(v.conditions()), 0)
	})
}

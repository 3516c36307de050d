package source

import (
	"net/http"
	"time"
)

// dateLife is how long a date is trusted. A file that is put back with its older date passes for unchanged.
const dateLife = 24 * time.Hour

// validator is what a response has offered for asking whether it is still current. The zero value is nothing.
type validator struct {
	etag, lastModified string
	receivedAt         time.Time
}

func validatorOf(response http.Header) validator {
	v := validator{etag: response.Get("ETag"), receivedAt: time.Now()}

	// The time is in whole seconds, so a very recent one could hide a second change.
	modified, modifiedErr := http.ParseTime(response.Get("Last-Modified"))
	served, servedErr := http.ParseTime(response.Get("Date"))
	if v.etag == "" && modifiedErr == nil && servedErr == nil && served.Sub(modified) > time.Second {
		v.lastModified = response.Get("Last-Modified")
	}
	return v
}

// conditions returns the headers that ask whether the response is still current, or nil if it must be fetched.
func (v validator) conditions() http.Header {
	switch {
	case v.etag != "":
		return http.Header{"If-None-Match": {v.etag}}
	case v.lastModified != "" && time.Since(v.receivedAt) < dateLife:
		return http.Header{"If-Modified-Since": {v.lastModified}}
	}
	return nil
}

// isContradictedBy reports whether an answer of "not modified" is about a file with another date.
func (v validator) isContradictedBy(notModified http.Header) bool {
	date := notModified.Get("Last-Modified")
	return v.lastModified != "" && date != "" && date != v.lastModified
}

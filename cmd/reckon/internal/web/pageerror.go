package web

import (
	"fmt"
	"net/http"
)

// pageError is a fault in the address, which the visitor can mend.
type pageError struct {
	status  int
	message string
}

func (e pageError) Error() string { return e.message }

func notFound(format string, values ...any) error {
	return pageError{status: http.StatusNotFound, message: fmt.Sprintf(format, values...)}
}

func badAddress(format string, values ...any) error {
	return pageError{status: http.StatusBadRequest, message: fmt.Sprintf(format, values...)}
}

// redirect is returned in place of a page that has a better address.
type redirect string

func (r redirect) Error() string { return "the page is at " + string(r) }

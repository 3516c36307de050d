// Package check holds the few assertions that reckon's tests share.
package check

import (
	"errors"
	"os"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/reckon-cd/reckon/test/lab"
)

// T is the part of testing.T that the assertions need. The T of a property test has it too.
type T interface {
	Helper()
	Fatalf(format string, values ...any)
	Skip(values ...any)
}

// OK stops the test on an error. For a missing program it skips, except in CI.
func OK(t T, err error) {
	t.Helper()
	if errors.Is(err, lab.ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must is OK for a call with a result: check.Must(f())(t).
func Must[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		OK(t, err)
		return value
	}
}

// Equal stops the test unless got is want. Nil and empty collections are the same.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Contains stops the test unless text has every part.
func Contains(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// Lacks stops the test if text has any part.
func Lacks(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q must not be in:\n%s", part, text)
		}
	}
}

// Fails stops the test unless there is an error with every part.
func Fails(t T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
		return
	}
	Contains(t, err.Error(), parts...)
}

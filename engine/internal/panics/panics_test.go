package panics

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAPanicBecomesAnErrorWithItsPlace(t *testing.T) {
	var missing *int
	err := Call(func() error {
		*missing++
		return nil
	})
	check.Fails(t, err, "internal error", "nil pointer", "(at panics_test.go:12)")
}

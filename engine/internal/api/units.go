package api

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Duration is a length of time as people write it.
type Duration time.Duration

var (
	longPrefix = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])(.*)$`)
	longUnits  = map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour}
)

// ParseDuration reads Go's durations, after an optional count of days or weeks.
func ParseDuration(text string) (time.Duration, error) {
	var long float64
	rest := strings.TrimSpace(text)
	if match := longPrefix.FindStringSubmatch(rest); match != nil {
		// A count that is too large becomes infinity, which is refused below.
		count, _ := strconv.ParseFloat(match[1], 64)
		long = count * float64(longUnits[match[2]])
		rest = cmp.Or(match[3], "0")
	}

	short, err := time.ParseDuration(rest)
	if err != nil || short < 0 || long+float64(short) >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a length of time; write it like 30s, 90m, 12h, 7d or 2w", text)
	}
	return time.Duration(long) + short, nil
}

// UnmarshalText reads what ParseDuration does.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Deadline is how long something may take. Zero means that there is none.
type Deadline time.Duration

// UnmarshalText reads a length of time, or "off" or nothing for none.
func (d *Deadline) UnmarshalText(text []byte) error {
	if word := strings.ToLower(strings.TrimSpace(string(text))); word == "" || word == "off" {
		*d = 0
		return nil
	}
	parsed, err := ParseDuration(string(text))
	if err != nil || parsed < time.Second {
		return fmt.Errorf(`%q is not a deadline; write one of a second or more, such as 10m, or "off"`, text)
	}
	*d = Deadline(parsed)
	return nil
}

// Size is a number of bytes, written as Kubernetes writes one.
type Size int64

// UnmarshalText reads sizes such as 256Mi and 1G.
func (s *Size) UnmarshalText(text []byte) error {
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(string(text), "B"))
	if err != nil || quantity.Sign() <= 0 {
		return fmt.Errorf("%q is not a size; write it like 256Mi or 1Gi", text)
	}
	*s = Size(quantity.Value())
	return nil
}

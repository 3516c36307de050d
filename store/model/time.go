package model

import (
	"encoding/json"
	"time"
)

// Time is a wall-clock reading in Unix milliseconds. Zero means never, and is
// null in JSON. It orders nothing: sequence numbers do.
type Time int64

// TimeOf converts t. A clock that reads the epoch exactly is still not "never".
func TimeOf(t time.Time) Time {
	if ms := t.UnixMilli(); ms != 0 {
		return Time(ms)
	}
	return 1
}

// Std returns t in UTC.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// String is RFC 3339 in UTC with milliseconds, or empty for never.
func (t Time) String() string {
	if t == 0 {
		return ""
	}
	return t.Std().Format("2006-01-02T15:04:05.000Z")
}

// MarshalJSON writes String, or null.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return json.Marshal(t.String())
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (t *Time) UnmarshalJSON(data []byte) error {
	var parsed *time.Time
	if err := json.Unmarshal(data, &parsed); err != nil {
		return err
	}
	*t = 0
	if parsed != nil {
		*t = TimeOf(*parsed)
	}
	return nil
}

package store

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/reckon-cd/reckon/store/model"
)

// detail is the part of a state or a drift record that has no fixed size.
type detail struct {
	Message string
	Fields  []model.FieldDiff
}

// A detail is stored as the JSON array [message, path, desired, live, path, ...].
// A long one is deflated, and then starts with a zero byte.
const (
	deflateFrom = 512
	deflated    = 0
)

func (d detail) encode() ([]byte, error) {
	if d.Message == "" && len(d.Fields) == 0 {
		return nil, nil
	}
	parts := []any{d.Message}
	for _, f := range d.Fields {
		parts = append(parts, f.Path, f.Desired, f.Live)
	}
	plain, err := json.Marshal(parts)
	if err != nil || len(plain) < deflateFrom {
		return plain, err
	}
	packed := bytes.NewBuffer([]byte{deflated})
	w, err := flate.NewWriter(packed, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// Scan reads what encode wrote.
func (d *detail) Scan(src any) (err error) {
	*d = detail{}
	data, _ := src.([]byte)
	if len(data) == 0 {
		return nil
	}
	if data[0] == deflated {
		if data, err = io.ReadAll(flate.NewReader(bytes.NewReader(data[1:]))); err != nil {
			return fmt.Errorf("inflate a stored diff: %w", err)
		}
	}
	var parts []json.RawMessage
	if err := json.Unmarshal(data, &parts); err != nil || len(parts)%3 != 1 {
		return errors.New("a stored diff is unreadable; the database may be damaged")
	}
	for rest := parts[1:]; len(rest) > 0; rest = rest[3:] {
		field := model.FieldDiff{Desired: model.Present(rest[1]), Live: model.Present(rest[2])}
		err = errors.Join(err, json.Unmarshal(rest[0], &field.Path))
		d.Fields = append(d.Fields, field)
	}
	return errors.Join(err, json.Unmarshal(parts[0], &d.Message))
}

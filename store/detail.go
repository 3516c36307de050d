package store

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/store/model"
)

// detail is the part of a state or a drift record that has no fixed size.
type detail struct {
	Message string
	Fields  []model.FieldDiff
}

// A detail is stored as the JSON array [message, path, desired, live, path, ...].
// If that makes it shorter it is deflated, and then starts with a zero byte.
const deflated = 0

// dictionary primes the compressor, since most details are too short to repeat
// themselves. It is part of the format, and never changes.
const dictionary = `["not bound to a volume"]["being deleted"]["no load balancer has given it an address"]` +
	`["running"]["not ready: the rollout passed its progress deadline"]` +
	`["","metadata.labels[\"app.kubernetes.io/version\"]","metadata.labels[\"helm.sh/chart\"]",` +
	`"metadata.annotations[\"checksum/config\"]","(secret ",null,"data.","spec.ports[name=",` +
	`"spec.replicas",true,false,].resources.limits.memory",].resources.requests.cpu",` +
	`"spec.template.spec.volumes[name=].configMap.name",].env[name=].value",` +
	`{"name":"","value":"ghcr.io/","docker.io/","registry.@sha256:"spec.template.metadata.annotations[\"` +
	`["not all pods are available"]["pods are being updated"]["","spec.template.spec.containers[name=].image","`

// streamEnd is how every deflated stream ends, so it is not stored.
var streamEnd = []byte{0, 0, 0xff, 0xff}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriterDict(nil, flate.BestCompression, []byte(dictionary)) // The level is valid.
	return w
}}

func (d detail) encode() ([]byte, error) {
	if d.Message == "" && len(d.Fields) == 0 {
		return nil, nil
	}
	parts := []any{d.Message}
	for _, f := range d.Fields {
		parts = append(parts, f.Path, f.Desired, f.Live)
	}
	plain, err := json.Marshal(parts)
	if err != nil {
		return nil, err
	}
	return deflate(plain)
}

// deflate packs JSON, if that makes it shorter.
func deflate(plain []byte) ([]byte, error) {
	packed := bytes.NewBuffer([]byte{deflated})
	w, _ := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(packed)
	_, err := w.Write(plain)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	if packed.Len() >= len(plain) {
		return plain, nil
	}
	return bytes.TrimSuffix(packed.Bytes(), streamEnd), nil
}

func inflate(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] != deflated {
		return data, nil
	}
	return io.ReadAll(flate.NewReaderDict(bytes.NewReader(slices.Concat(data[1:], streamEnd)), []byte(dictionary)))
}

// Scan reads what encode wrote.
func (d *detail) Scan(src any) (err error) {
	const partsPerField = 3
	*d = detail{}
	data, _ := src.([]byte)
	if len(data) == 0 {
		return nil
	}
	if data, err = inflate(data); err != nil {
		return fmt.Errorf("inflate a stored diff: %w", err)
	}

	var parts []json.RawMessage
	if err := json.Unmarshal(data, &parts); err != nil || len(parts)%partsPerField != 1 {
		return errors.New("a stored diff is unreadable; the database may be damaged")
	}
	for triple := range slices.Chunk(parts[1:], partsPerField) {
		field := model.FieldDiff{Desired: model.Present(triple[1]), Live: model.Present(triple[2])}
		if err := json.Unmarshal(triple[0], &field.Path); err != nil {
			return err
		}
		d.Fields = append(d.Fields, field)
	}
	return json.Unmarshal(parts[0], &d.Message)
}

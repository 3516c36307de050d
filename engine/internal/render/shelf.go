package render

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Kept is a render as it is stored. It may be the node's only copy.
type Kept struct {
	// Namespace is for the objects that name none.
	Namespace  string
	Objects    [][]byte
	Conditions []model.Condition
	// Pending is set for one whose placeholders have not been replaced.
	Pending []Pending
}

// Last says how an application's last render came about.
type Last struct {
	// ID is the render that is applied, and Raw the same before its placeholders were replaced.
	ID, Raw   string
	Plugins   map[int]string
	Namespace string
	Recipe    Recipe
	Manifests []string
	Random    bool
	// Edits lead to it from the last render that was compared.
	Edits []model.Edit
}

const lastFile = "last"

// Shelf keeps one application's renders on disk, encrypted with the node's key.
type Shelf struct {
	dir string
	key *secrets.Key
}

// NewShelf returns the shelf in dir, whose parent exists.
func NewShelf(dir string, key *secrets.Key) Shelf { return Shelf{dir, key} }

// Put stores a render durably. Equal objects get an equal id.
func (s Shelf) Put(k Kept) (string, error) {
	id := s.key.Hash(bytes.Join(append([][]byte{fmt.Append(nil, k.Namespace, k.Pending)}, k.Objects...), []byte{0}))
	if old, err := s.Get(id); err == nil && slices.Equal(old.Conditions, k.Conditions) {
		return id, nil
	}
	return id, write(s, id, k)
}

// Get returns a stored render.
func (s Shelf) Get(id string) (Kept, error) {
	k, err := read[Kept](s, id)
	if err != nil {
		return k, fmt.Errorf("the kept render is lost or damaged (%w); it is made again once its source can be read", err)
	}
	return k, nil
}

// Last returns what SetLast stored. With an error it is a zero value, whose recipe never holds.
func (s Shelf) Last() (Last, error) {
	last, err := read[Last](s, lastFile)
	if err != nil {
		return Last{}, err
	}
	return last, nil
}

// SetLast stores how the last render came about.
func (s Shelf) SetLast(last Last) error { return write(s, lastFile, last) }

// Sweep removes every render but the given ones.
func (s Shelf) Sweep(keep ...string) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); name != lastFile && !slices.Contains(keep, name) {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, name)))
		}
	}
	return err
}

// compressors are shared, since each is over a megabyte.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
	return w
}}

func write[T Kept | Last](s Shelf, name string, value T) error {
	var packed bytes.Buffer
	w, _ := compressors.Get().(*flate.Writer)
	w.Reset(&packed)
	err := errors.Join(gob.NewEncoder(w).Encode(value), w.Close())
	compressors.Put(w)
	if err := errors.Join(err, durable.Mkdir(s.dir, 0o700)); err != nil {
		return fmt.Errorf("keep a render: %w", err)
	}
	return durable.WriteFile(filepath.Join(s.dir, name), s.key.Seal(packed.Bytes()), 0o600)
}

func read[T Kept | Last](s Shelf, name string) (value T, err error) {
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	if err == nil {
		data, err = s.key.Open(data)
	}
	if err == nil {
		err = gob.NewDecoder(flate.NewReader(bytes.NewReader(data))).Decode(&value)
	}
	return value, err
}

package desired

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// The two types below are stored with gob, so their fields keep their names.

// cachedRender is a render as it is stored. It may be the node's only copy.
type cachedRender struct {
	// Namespace is for the objects that name none.
	Namespace  string
	Objects    [][]byte
	Conditions []model.Condition
	// Pending is set for one whose placeholders have not been replaced.
	Pending []render.Pending
}

// lastRender says how an application's last render came about.
type lastRender struct {
	// ID is the render with its secrets filled in, and Raw the same before its placeholders were replaced.
	ID, Raw   string
	Plugins   map[int]string
	Namespace string
	// Recipe is its cache key.
	Recipe render.CacheKey
	// Manifests lists the plain files that held objects.
	Manifests []string
	// Random is set if it has generated values.
	Random bool
	// HasLookup is false if it, or an earlier render of the same source, is from a release that had no lookup.
	HasLookup bool
	// MadeOnce tells the next render which objects to keep, should it fail to find that out by itself.
	MadeOnce render.MadeOnce
	// Edits lead to it from the last render that was compared.
	Edits []model.Edit
	// Reads lists the repositories, commits, charts and downloads that it was made from.
	Reads []source.Read
}

const lastFile = "last"

// cache is the manifest cache of one application. It keeps renders on disk, encrypted
// with the node's key. With no folder it keeps them in memory, for a preview.
type cache struct {
	dir    string
	key    *secrets.Key
	memory sync.Map
}

// put stores a render durably. Equal objects get an equal id.
func (c *cache) put(r cachedRender) (string, error) {
	parts := append([][]byte{fmt.Append(nil, r.Namespace, r.Pending)}, r.Objects...)
	id := c.key.Hash(bytes.Join(parts, []byte{0}))
	if old, err := c.get(id); err == nil && slices.Equal(old.Conditions, r.Conditions) {
		return id, nil
	}
	return id, write(c, id, r)
}

func (c *cache) get(id string) (cachedRender, error) {
	r, err := read[cachedRender](c, id)
	if err != nil {
		const format = "the kept render is lost or damaged (%w); it is made again once its source can be read"
		return r, fmt.Errorf(format, err)
	}
	return r, nil
}

// last returns what setLast stored. With an error it is a zero value, whose key never holds.
func (c *cache) last() (lastRender, error) { return read[lastRender](c, lastFile) }

func (c *cache) setLast(last lastRender) error { return write(c, lastFile, last) }

// sweep removes every render but the given ones.
func (c *cache) sweep(keep ...string) error {
	if c.dir == "" {
		return nil
	}
	isKept := func(name string) bool { return name == lastFile || slices.Contains(keep, name) }
	return durable.RemoveExcept(c.dir, isKept)
}

// These are shared, since a compressor is over a megabyte, and even a decompressor is larger than most renders.
var (
	compressors = sync.Pool{New: func() any {
		w, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
		return w
	}}
	decompressors = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

// decompressor is what flate.NewReader is documented to return.
type decompressor interface {
	io.Reader
	flate.Resetter
}

func write[T cachedRender | lastRender](c *cache, name string, value T) error {
	if c.dir == "" {
		c.memory.Store(name, value)
		return nil
	}

	packed, err := pack(value)
	if err := errors.Join(err, durable.Mkdir(c.dir, 0o700)); err != nil {
		return fmt.Errorf("keep a render: %w", err)
	}
	return c.key.WriteFile(filepath.Join(c.dir, name), packed)
}

// pack returns a value as it is stored, before it is encrypted. Its compressor is free again before the slow write.
func pack[T cachedRender | lastRender](value T) ([]byte, error) {
	var packed bytes.Buffer
	w, _ := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	err := errors.Join(gob.NewEncoder(w).Encode(value), w.Close())
	return packed.Bytes(), err
}

func read[T cachedRender | lastRender](c *cache, name string) (T, error) {
	var zero T
	if c.dir == "" {
		stored, _ := c.memory.Load(name)
		if value, found := stored.(T); found {
			return value, nil
		}
		return zero, fs.ErrNotExist
	}

	packed, err := c.key.ReadFile(filepath.Join(c.dir, name))
	if err != nil {
		return zero, err
	}
	return unpack[T](packed)
}

// unpack returns the value that pack was given.
func unpack[T cachedRender | lastRender](packed []byte) (T, error) {
	var zero, value T
	r, _ := decompressors.Get().(decompressor)
	defer decompressors.Put(r)
	if err := r.Reset(bytes.NewReader(packed), nil); err != nil {
		return zero, err
	}
	if err := gob.NewDecoder(r).Decode(&value); err != nil {
		return zero, err
	}
	return value, nil
}

// Forget removes the cached renders of an application that is not managed, but for some.
func (p *Pipeline) Forget(app string, keep ...string) error {
	dir := filepath.Join(p.CacheDir, app)
	if len(keep) == 0 {
		return os.RemoveAll(dir)
	}
	return durable.RemoveExcept(dir, func(name string) bool { return slices.Contains(keep, name) })
}

// Cached names the applications that have renders in the cache.
func (p *Pipeline) Cached() (apps []string, err error) {
	entries, err := os.ReadDir(p.CacheDir)
	for _, entry := range entries {
		apps = append(apps, entry.Name())
	}
	return apps, err
}

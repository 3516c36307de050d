package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// Store is the folder of the images that bundles have brought. It may hold the site's only copies.
//
// It keeps nothing in memory, so any process may read it. Only the holder of the state folder changes it, one change
// at a time. Replacing the catalog is the one step that makes a change count.
type Store string

// Catalog lists what a store holds.
type Catalog struct {
	// Images is sorted by name.
	Images []bundle.Image `json:"images"`
	// Skipped holds, for each application, its last bundle's globs of the images that reach the node another way.
	Skipped map[string][]string `json:"skipped"`
	// Extra holds, for each commit or version of a chart, the extra images of the last bundle that had it.
	// No render names those, so only this tells that a rollback needs them.
	Extra map[string][]string `json:"extra"`
}

func (s Store) catalogFile() string { return filepath.Join(string(s), "catalog.json") }

// Content is the folder of manifests, configurations and layers.
func (s Store) Content() bundle.Parts { return bundle.Parts(filepath.Join(string(s), "blobs")) }

// Catalog reads what the store holds now.
func (s Store) Catalog() (Catalog, error) {
	c := Catalog{Skipped: map[string][]string{}, Extra: map[string][]string{}}
	data, err := os.ReadFile(s.catalogFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return c, nil
	case errors.Is(err, fs.ErrPermission):
		return c, fmt.Errorf("%w; use sudo", err)
	case err == nil:
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return Catalog{}, fmt.Errorf("read %s: %w; remove that file, and import a full bundle", s.catalogFile(), err)
	}
	return c, nil
}

func (s Store) writeCatalog(c Catalog) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(s.catalogFile(), data, 0o600)
}

// Find returns the image that a name leads to. A digest names the same content in any repository.
func (c Catalog) Find(name Name) (bundle.Image, bool) {
	i := slices.IndexFunc(c.Images, func(image bundle.Image) bool { return answersTo(image, name) })
	if i < 0 {
		return bundle.Image{}, false
	}
	return c.Images[i], true
}

func answersTo(image bundle.Image, name Name) bool {
	if name.Digest == "" {
		return image.Name == name.String()
	}
	return image.MediaTypes[name.Digest.Encoded()] != ""
}

// IsComplete reports whether all the files of an image are there. It does not read them.
func (s Store) IsComplete(image bundle.Image) bool {
	for digest, size := range image.Content {
		if !s.Content().Has(digest, size) {
			return false
		}
	}
	return true
}

// LooksIntact is IsComplete, and also checks the image's small files against their digests.
// Reading the large layers too could take an hour on an SD card.
func (s Store) LooksIntact(image bundle.Image) bool {
	for digest, size := range image.Content {
		if size <= maxManifestSize && !s.Content().HasIntact(digest, io.Discard) {
			return false
		}
	}
	return s.IsComplete(image)
}

// MovedTags names those of some images whose tags lead to another digest now.
func (c Catalog) MovedTags(incoming []bundle.Image) (names []string) {
	for _, image := range incoming {
		if i, held := c.position(image.Name); held && c.Images[i].Digest != image.Digest {
			names = append(names, image.Name)
		}
	}
	return names
}

func (c Catalog) position(name string) (i int, held bool) {
	return slices.BinarySearchFunc(c.Images, name, func(image bundle.Image, name string) int {
		return strings.Compare(image.Name, name)
	})
}

// Add takes in a bundle's images, and says what has changed. Their content must be in the store, or else in staged.
func (s Store) Add(m bundle.Manifest, staged bundle.Parts) (changes []string, err error) {
	c, err := s.Catalog()
	isUnused := len(c.Images)+len(c.Skipped)+len(m.Carried)+len(m.SkippedImages) == 0
	if err != nil || isUnused {
		return nil, err
	}
	if err := s.moveIn(m.ImageContent(), staged); err != nil {
		return nil, err
	}

	setAll(c.Skipped, m.Applications, m.SkippedImages)
	setAll(c.Extra, m.Revisions(), m.ExtraImages)
	for _, image := range m.Carried {
		i, held := c.position(image.Name)
		if held && c.Images[i].Digest == image.Digest {
			// The content of another platform may have come before.
			c.Images[i] = merged(c.Images[i], image)
			continue
		}
		if held {
			c.Images = slices.Delete(c.Images, i, i+1)
		}
		c.Images = slices.Insert(c.Images, i, image)
		changes = append(changes, "image "+image.Name)
	}
	return changes, s.writeCatalog(c)
}

// setAll gives some keys the same list, or removes them if that is empty.
func setAll(lists map[string][]string, keys, list []string) {
	for _, key := range keys {
		lists[key] = list
		if len(list) == 0 {
			delete(lists, key)
		}
	}
}

// Restore takes back an Add, given the catalog from before it. The content stays for the collector.
func (s Store) Restore(before Catalog) error { return s.writeCatalog(before) }

func (s Store) moveIn(content map[string]int64, staged bundle.Parts) error {
	if err := durable.MkdirAll(string(s.Content()), 0o700); err != nil {
		return err
	}
	for digest, size := range content {
		if !staged.Has(digest, size) {
			continue
		}
		// A part was synced when it was staged.
		if err := os.Rename(staged.Path(digest), s.Content().Path(digest)); err != nil {
			return err
		}
	}
	return durable.SyncDir(string(s.Content()))
}

func merged(old, next bundle.Image) bundle.Image {
	maps.Copy(old.Content, next.Content)
	maps.Copy(old.MediaTypes, next.MediaTypes)
	old.Platforms = union(old.Platforms, next.Platforms)
	old.Applications = next.Applications
	return old
}

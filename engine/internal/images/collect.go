package images

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// Collect removes the images that nothing needs, and the content that no image has.
//
// ofBundles is the content that the next bundle may build on. inUse lists the images that run, or that a rollback
// could bring back. It is called only if an image may have to go, and if it fails, none does.
func (s Store) Collect(ofBundles map[string]int64, inUse func() ([]string, error)) error {
	c, err := s.Catalog()
	if err != nil {
		return err
	}
	isOfBundle := func(image bundle.Image) bool {
		_, listed := ofBundles[image.Digest]
		return listed
	}

	if slices.ContainsFunc(c.Images, func(image bundle.Image) bool { return !isOfBundle(image) }) {
		written, err := inUse()
		if err != nil {
			return err
		}
		names := parseAll(written)
		before := len(c.Images)
		c.Images = slices.DeleteFunc(c.Images, func(image bundle.Image) bool {
			isIt := func(name Name) bool { return answersTo(image, name) }
			return !isOfBundle(image) && !slices.ContainsFunc(names, isIt)
		})
		if len(c.Images) < before {
			// The catalog goes first, so that it never lists an image whose content has gone.
			if err := s.writeCatalog(c); err != nil {
				return err
			}
		}
	}

	keep := map[string]int64{}
	maps.Copy(keep, ofBundles)
	for _, image := range c.Images {
		maps.Copy(keep, image.Content)
	}
	return durable.RemoveExcept(string(s.Content()), func(name string) bool {
		_, kept := keep[name]
		return kept
	})
}

// parseAll leaves out the texts that are no names of images, since nothing can be held under those.
func parseAll(written []string) (names []Name) {
	for _, text := range written {
		if name, err := ParseName(text); err == nil {
			names = append(names, name)
		}
	}
	return names
}

package images

import (
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// Lacking returns those of some images that the node's registry cannot serve on this platform. It leaves out those
// that come another way, as skip or the application's last bundle says, and any text that is no name of an image.
func (s Store) Lacking(app string, written, skip []string) ([]string, error) {
	c, err := s.Catalog()
	if err != nil {
		return written, err
	}
	skip = slices.Concat(skip, c.Skipped[app])
	return slices.DeleteFunc(slices.Clone(written), func(text string) bool {
		name, err := ParseName(text)
		if err != nil || Skipped(skip, text) {
			return true
		}
		return slices.ContainsFunc(c.Images, func(image bundle.Image) bool {
			return answersTo(image, name) && ThisPlatform().Runs(image.Platforms) && s.IsComplete(image)
		})
	}), nil
}

// Without returns those of some images that are not among others, however each is spelled.
func Without(written, others []string) []string {
	held := parseAll(others)
	return slices.DeleteFunc(slices.Clone(written), func(text string) bool {
		name, err := ParseName(text)
		return err == nil && slices.Contains(held, name)
	})
}

// HoldsAny reports whether the store has one of some images.
func (s Store) HoldsAny(written []string) (bool, error) {
	c, err := s.Catalog()
	return slices.ContainsFunc(parseAll(written), func(name Name) bool {
		_, held := c.Find(name)
		return held
	}), err
}

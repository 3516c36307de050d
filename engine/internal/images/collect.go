package images

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// Needs says which images must stay.
type Needs struct {
	// OfBundles is the content that the next bundle may build on.
	OfBundles map[string]int64
	// Revisions lists the commits and versions of charts that are in those bundles, run, or could be rolled back to.
	Revisions []string
	// InUse lists the images that run, or that a rollback could bring back.
	// It is called only if an image may have to go, and if it fails, none does.
	InUse func() ([]string, error)
}

// Collect removes the images that nothing needs, and the content that no image has.
func (s Store) Collect(needs Needs) error {
	c, err := s.Catalog()
	if err != nil {
		return err
	}
	entriesBefore := len(c.Images) + len(c.Extra)
	isPast := func(revision string, _ []string) bool { return !slices.Contains(needs.Revisions, revision) }
	maps.DeleteFunc(c.Extra, isPast)
	isOfBundle := func(image bundle.Image) bool {
		_, listed := needs.OfBundles[image.Digest]
		return listed
	}

	if slices.ContainsFunc(c.Images, func(image bundle.Image) bool { return !isOfBundle(image) }) {
		inUse, err := needs.InUse()
		if err != nil {
			return err
		}
		for _, extra := range c.Extra {
			inUse = append(inUse, extra...)
		}
		names := parseAll(inUse)
		c.Images = slices.DeleteFunc(c.Images, func(image bundle.Image) bool {
			isIt := func(name Name) bool { return answersTo(image, name) }
			return !isOfBundle(image) && !slices.ContainsFunc(names, isIt)
		})
	}
	if len(c.Images)+len(c.Extra) < entriesBefore {
		// The catalog goes first, so that it never lists an image whose content has gone.
		if err := s.writeCatalog(c); err != nil {
			return err
		}
	}

	keep := map[string]int64{}
	maps.Copy(keep, needs.OfBundles)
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

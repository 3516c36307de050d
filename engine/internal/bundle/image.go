package bundle

import (
	"maps"
	"slices"
)

// Image is a container image, with all that a runtime pulls for it on some platforms.
// Its digests are SHA-256 sums in hexadecimal, like those of all parts.
type Image struct {
	// Name is normalized, and ends in either a tag or a digest.
	Name string `json:"name"`
	// Digest is that of the manifest or the index that the name leads to.
	Digest string `json:"digest"`
	// Platforms lists those whose content is here. It is empty for an image that is the same for all.
	Platforms []string `json:"platforms"`
	// Content holds the size of each manifest, configuration and layer by its digest.
	Content map[string]int64 `json:"content"`
	// MediaTypes holds the type of each manifest and index by its digest.
	MediaTypes   map[string]string `json:"mediaTypes"`
	Applications []string          `json:"applications"`
}

// Total adds up the sizes of some parts.
func Total(parts map[string]int64) (total int64) {
	for _, size := range parts {
		total += size
	}
	return total
}

// ImageContent holds the size of each piece of image content that a node has once it has imported the bundle.
func (m Manifest) ImageContent() map[string]int64 {
	all := map[string]int64{}
	maps.Copy(all, m.EarlierContent)
	for _, image := range m.Carried {
		maps.Copy(all, image.Content)
	}
	return all
}

func (i Image) digests() []string {
	all := slices.AppendSeq([]string{i.Digest}, maps.Keys(i.Content))
	return slices.AppendSeq(all, maps.Keys(i.MediaTypes))
}

// Package bundle reads and writes the file that carries sources and images across an air gap.
//
// A bundle is a tar file: manifest.json, manifest.sum, manifest.sig if it is
// signed, and then each part under blobs/, named by its SHA-256. The manifest
// names every part, so its signature covers them all.
package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// The versions of the format. A bundle gets the oldest that can hold it, so that older nodes read what they can.
const (
	// sourcesFormat has sources and configuration.
	sourcesFormat = 1
	// imagesFormat adds container images, which a node of the first release would silently leave out.
	imagesFormat = 2
	newestFormat = imagesFormat
)

const (
	manifestName  = "manifest.json"
	sumName       = "manifest.sum"
	signatureName = "manifest.sig"
	blobPrefix    = "blobs/"

	// maxInMemory limits the entries that are read into memory, such as the manifest.
	maxInMemory = 32 << 20
)

// Manifest says what a bundle holds.
type Manifest struct {
	Format       int        `json:"format"`
	CreatedAt    model.Time `json:"createdAt"`
	Applications []string   `json:"applications"`
	// Images lists those that the applications name, as they are written, whether or not they are carried.
	Images       []string     `json:"images"`
	Repositories []Repository `json:"repositories"`
	Charts       []Chart      `json:"charts"`
	// Downloads maps the digest of a URL to the digest of its file. The URL itself may hold a token.
	Downloads map[string]string `json:"downloads"`
	// Config is the digest of conf.d's objects, without its Secrets.
	Config string `json:"config"`
	// Parts holds the size of each part by its digest. A part that an earlier bundle carried is left out.
	Parts map[string]int64 `json:"parts"`

	// The first release does not know the rest, and ignores it in a bundle of format 1.

	// Follows is the bundle that this one leaves out the content of.
	Follows Predecessor `json:"follows,omitzero"`
	// PieceSize is the size of each file but the last, if the bundle is split.
	PieceSize int64 `json:"pieceSize,omitempty"`
	// Carried holds the images that the node has once it has imported the bundle.
	Carried []Image `json:"carried,omitempty"`
	// Platforms lists those that images were asked for, by this bundle or by the one that it follows.
	Platforms []string `json:"platforms,omitempty"`
	// EarlierContent is the image content of the bundle that this one follows, if this one carries no images.
	// It lets the next bundle leave that out too.
	EarlierContent map[string]int64 `json:"earlierContent,omitempty"`
	// ExtraImages lists those of Images that no manifest shows.
	ExtraImages []string `json:"extraImages,omitempty"`
	// SkippedImages holds the globs of the images that reach the node another way.
	SkippedImages []string `json:"skippedImages,omitempty"`
}

// Predecessor is an earlier bundle.
type Predecessor struct {
	// ID is the digest of its manifest, and Name the name that its file had.
	ID   string `json:"id"`
	Name string `json:"name"`
	// WasImported is set by a node that has imported it, and may since have collected its content.
	WasImported bool `json:"-"`
}

// Revisions lists the commits, and the versions of charts, that the applications are at in the bundle.
func (m Manifest) Revisions() (all []string) {
	for _, repo := range m.Repositories {
		all = append(all, repo.Commits...)
	}
	for _, c := range m.Charts {
		all = append(all, c.Version)
	}
	return all
}

// Lacks returns the error for a node that does not have something which the bundle leaves out.
func (m Manifest) Lacks(what string) error {
	if m.Follows.WasImported {
		const format = "this node no longer has %s, which came with %s; make a bundle since the last one, or a full one"
		return fmt.Errorf(format, what, m.Follows.Name)
	}
	const format = "this node lacks %s, which the bundle builds on; import %s first, or make a bundle without --since"
	return fmt.Errorf(format, what, cmp.Or(m.Follows.Name, "the earlier bundle"))
}

// leastFormat is the oldest format that can hold the bundle.
func (m Manifest) leastFormat() int {
	if len(m.Carried) > 0 {
		return imagesFormat
	}
	return sourcesFormat
}

// Repository holds some commits of one git repository, with all their files.
type Repository struct {
	URL  string         `json:"url"`
	Refs map[string]Ref `json:"refs"`
	// Commits are the commits that applications need. Requires are those that the node must have already.
	Commits  []string `json:"commits"`
	Requires []string `json:"requires"`
	// Ancestors lists the history of the refs, back to Requires.
	Ancestors map[string][]string `json:"ancestors"`
	// Pack is the digest of a git pack, if anything is new.
	Pack string `json:"pack"`
}

// Ref is a git ref. It points at Object, which is either Commit or a tag of it.
type Ref struct {
	Object string `json:"object"`
	Commit string `json:"commit"`
}

// Chart is one version of a chart.
type Chart struct {
	Repo    string `json:"repo"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
}

// digests lists every value in the manifest that is used as the name of a file.
func (m Manifest) digests() []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(m.Parts)), maps.Values(m.Downloads))
	for _, c := range m.Charts {
		all = append(all, c.Digest)
	}
	for _, r := range m.Repositories {
		if r.Pack != "" {
			all = append(all, r.Pack)
		}
	}
	if m.Config != "" {
		all = append(all, m.Config)
	}
	for _, image := range m.Carried {
		all = append(all, image.digests()...)
	}
	return slices.AppendSeq(all, maps.Keys(m.EarlierContent))
}

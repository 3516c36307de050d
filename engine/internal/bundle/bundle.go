// Package bundle reads and writes the file that carries sources across an air gap.
//
// A bundle is a tar file: manifest.json, manifest.sum, manifest.sig if it is
// signed, and then each part under blobs/, named by its SHA-256. The manifest
// names every part, so its signature covers them all.
package bundle

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Format is the version that this release writes, and the newest that it reads.
const Format = 1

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
	Format       int          `json:"format"`
	CreatedAt    model.Time   `json:"createdAt"`
	Applications []string     `json:"applications"`
	Images       []string     `json:"images"`
	Repositories []Repository `json:"repositories"`
	Charts       []Chart      `json:"charts"`
	// Downloads maps the digest of a URL to the digest of its file. The URL itself may hold a token.
	Downloads map[string]string `json:"downloads"`
	// Config is the digest of conf.d's objects, without its Secrets.
	Config string `json:"config"`
	// Parts holds the size of each part by its digest. A part that an earlier bundle carried is left out.
	Parts map[string]int64 `json:"parts"`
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
	return all
}

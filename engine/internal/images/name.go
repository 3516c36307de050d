// Package images carries container images across an air gap. It pulls them for a bundle, keeps on the node those that
// bundles have brought, and serves them to the container runtime as a pull-only registry.
//
// No byte of an image is ever changed, so a digest in a manifest from git stays valid. An index is kept whole, with
// the content of only some of its platforms.
package images

import (
	_ "crypto/sha256" // The package digest needs the hash to be linked in.
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/gobwas/glob"
	"github.com/opencontainers/go-digest"
)

// Name is an image's name as a container runtime looks it up: nginx is docker.io/library/nginx:latest.
type Name struct {
	// Repository starts with the registry's host.
	Repository string
	// One of Tag and Digest is set. Where both were written, the runtime ignores the tag.
	Tag    string
	Digest digest.Digest
}

// ParseName normalizes the name of an image.
func ParseName(text string) (Name, error) {
	parsed, err := reference.ParseDockerRef(strings.TrimSpace(text))
	if err != nil {
		return Name{}, errors.New("it is not the name of an image, such as registry.example.com/shop/till:1.2")
	}
	name := Name{Repository: parsed.Name()}
	switch parsed := parsed.(type) {
	case reference.Digested:
		name.Digest = parsed.Digest()
	case reference.Tagged:
		name.Tag = parsed.Tag()
	}
	return name, nil
}

func (n Name) String() string {
	if n.Digest != "" {
		return n.Repository + "@" + n.Digest.String()
	}
	return n.Repository + ":" + n.Tag
}

// Reference is what a registry is asked for: the digest or the tag.
func (n Name) Reference() string { return n.Digest.String() + n.Tag }

// partName returns the name that content has in a bundle and on disk.
func partName(d digest.Digest) (string, error) {
	if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
		return "", fmt.Errorf("it has the digest %.80q, and only SHA-256 is supported", d)
	}
	return d.Encoded(), nil
}

// FullDigest returns a part's name as registries write it.
func FullDigest(part string) string { return digest.NewDigestFromEncoded(digest.SHA256, part).String() }

// Skipped reports whether an image fits one of some globs. A glob may be written for the name as the manifest has it,
// or for the normalized one, with or without the tag. Its * also matches slashes.
func Skipped(globs []string, written string) bool {
	spellings := []string{written}
	if parsed, err := reference.ParseDockerRef(written); err == nil {
		spellings = append(spellings,
			parsed.String(), parsed.Name(), reference.FamiliarString(parsed), reference.FamiliarName(parsed))
	}
	return slices.ContainsFunc(globs, func(pattern string) bool {
		// The configuration has refused a malformed glob.
		compiled, err := glob.Compile(pattern)
		return err == nil && slices.ContainsFunc(spellings, compiled.Match)
	})
}

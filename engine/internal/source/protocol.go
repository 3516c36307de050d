package source

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// gitClient speaks git's upload-pack protocol to one repository.
type gitClient interface {
	// list returns at least the refs whose names start with one of some prefixes. With none it returns all.
	list(ctx context.Context, prefixes []string) (*listing, error)
	// uploadPack is for a server whose listing was in version 0. It hands the server's response to receive.
	uploadPack(ctx context.Context, req *packp.UploadPackRequest, receive packReceiver) error
	close()
}

type packReceiver func(response io.Reader) error

func newGitClient(u api.RepoURL, access api.Access, received *atomic.Int64) (gitClient, error) {
	if u.Scheme == "ssh" {
		return newSSHClient(u, access, received)
	}
	return newHTTPClient(u, access, received)
}

// fetchSpec describes one fetch.
type fetchSpec struct {
	wants []plumbing.Hash
	haves []plumbing.Hash
	// depth is nil for all history. In that case haves lists commits whose history is here.
	depth packp.Depth
}

// thin reports whether the pack may refer to objects that are already here.
func (f fetchSpec) thin() bool { return f.depth != nil && len(f.haves) > 0 }

func (f fetchSpec) request(offered *capability.List) (*packp.UploadPackRequest, error) {
	req := packp.NewUploadPackRequestFromCapabilities(offered)
	req.Wants = f.wants
	req.Haves = slices.Clone(f.haves) // go-git sorts it.
	if !f.thin() {
		req.Capabilities.Delete(capability.ThinPack)
	}

	var needed []capability.Capability
	if offered.Supports(capability.NoProgress) {
		needed = append(needed, capability.NoProgress)
	}
	if f.depth != nil && offered.Supports(capability.Shallow) {
		// It is always safe to call a commit shallow, and it saves keeping track of which ones have their parents.
		req.Shallows = req.Haves
		req.Depth = f.depth
		needed = append(needed, capability.Shallow)
		if _, isSince := f.depth.(packp.DepthSince); isSince {
			needed = append(needed, capability.DeepenSince)
		}
	}

	for _, c := range needed {
		if err := req.Capabilities.Set(c); err != nil {
			return nil, err
		}
	}
	return req, req.Validate()
}

// packIn strips the framing from a response.
func packIn(req *packp.UploadPackRequest, response io.Reader) io.Reader {
	switch {
	case req.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response)
	case req.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response)
	default:
		return response
	}
}

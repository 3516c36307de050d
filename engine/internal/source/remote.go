package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// remote speaks git's upload-pack protocol to one repository.
type remote interface {
	list(context.Context) (*packp.AdvRefs, error)
	// upload follows a list, and hands the response to receive.
	upload(ctx context.Context, req *packp.UploadPackRequest, receive func(io.Reader) error) error
	close()
}

func newRemote(u api.RepoURL, access api.Access, meter *atomic.Int64) (remote, error) {
	if u.Scheme == "ssh" {
		return newSSH(u, access, meter)
	}
	return newHTTP(u, access, meter)
}

// want describes one fetch.
type want struct {
	objects []plumbing.Hash
	have    []plumbing.Hash
	// depth is nil for all history, and have then lists commits whose history is here.
	depth packp.Depth
}

// thin reports whether the pack may refer to objects that are already here.
func (w want) thin() bool { return w.depth != nil && len(w.have) > 0 }

func (w want) request(offered *capability.List) (*packp.UploadPackRequest, error) {
	req := packp.NewUploadPackRequestFromCapabilities(offered)
	req.Wants, req.Haves = w.objects, w.have
	var ask []capability.Capability
	if offered.Supports(capability.NoProgress) {
		ask = append(ask, capability.NoProgress)
	}
	if w.depth != nil && offered.Supports(capability.Shallow) {
		// Calling every commit here shallow is always true enough, and saves
		// keeping track of which ones have their parents.
		req.Depth, req.Shallows, ask = w.depth, w.have, append(ask, capability.Shallow)
		if _, since := w.depth.(packp.DepthSince); since {
			ask = append(ask, capability.DeepenSince)
		}
	}
	if !w.thin() {
		req.Capabilities.Delete(capability.ThinPack)
	}
	for _, c := range ask {
		if err := req.Capabilities.Set(c); err != nil {
			return nil, err
		}
	}
	return req, req.Validate()
}

// packOf strips the framing from a response.
func packOf(req *packp.UploadPackRequest, response io.Reader) io.Reader {
	switch {
	case req.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response)
	case req.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response)
	default:
		return response
	}
}

// ErrRefused means that a remote did not accept the credentials.
var ErrRefused = errors.New("authentication failed")

// advice is an error that already has its remedy.
type advice struct{ error }

func advise(format string, values ...any) error { return advice{fmt.Errorf(format, values...)} }

// explain gives a remote's error its remedy. It leaves out what the server
// said in a page, which differs each time and may echo a credential.
func explain(err error, u api.RepoURL, access api.Access) error {
	add := "'reckon repo add " + u.String()
	credentials := "add credentials with " + add + " --token-file FILE'"
	if u.Scheme == "ssh" {
		credentials = "add a key with " + add + " --ssh-key-file FILE'"
	}
	if access.From != "" {
		credentials = "check the credentials at " + access.From
	}
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	var message string
	cause := netfault.Of(err)
	status, answered := errors.AsType[*githttp.Err](err)
	known, advised := errors.AsType[advice](err)
	switch {
	case advised:
		message = known.Error()
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed),
		strings.Contains(cause.Text, "unable to authenticate"):
		return fmt.Errorf("%w; %s", ErrRefused, credentials)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		message = "repository not found; check repoURL, and if it is private, " + credentials
	case errors.Is(err, transport.ErrEmptyRemoteRepository), errors.Is(err, packp.ErrEmptyAdvRefs):
		message = "the repository is empty; push a commit to it"
	case answered:
		message = "the server answered " + status.Response.Status + "; check the git server"
	case cause.Untrusted:
		message = cause.Text + "; trust its CA with " + add + " --ca-file FILE'"
	case isUnreadable(err):
		message = "the answer is not that of a git server with SHA-1 objects; check repoURL, and that no proxy or login page is in the way"
	default:
		message = cause.Text + "; " + cmp.Or(cause.Remedy, "check the link and the server")
	}
	return errors.New(secrets.Redact(message, access.Secrets()))
}

func isUnreadable(err error) bool {
	_, unexpected := errors.AsType[*packp.ErrUnexpectedData](err)
	return unexpected || strings.Contains(err.Error(), "pkt-len")
}

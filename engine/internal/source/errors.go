package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/disk"
)

// ErrRefused means that a remote did not accept the credentials.
var ErrRefused = errors.New("authentication failed")

var errOffline = explainedf("offline is set in reckon.yaml, and no bundle has brought this; " +
	"import one that has it, or unset offline")

var errEmptyRepository = errors.New("the repository is empty; push a commit to it")

// ErrNoSuchRevision matches an error which says that a repository has answered, and has no such ref or commit.
var ErrNoSuchRevision = errors.New("no such revision")

type noSuchRevisionError struct{ error }

func (noSuchRevisionError) Is(target error) bool { return target == ErrNoSuchRevision }

func noSuchRevisionf(format string, values ...any) error {
	return noSuchRevisionError{error: fmt.Errorf(format, values...)}
}

// explainedError is an error that already names its remedy.
type explainedError struct{ error }

func (e explainedError) Unwrap() error { return e.error }

func explainedf(format string, values ...any) error {
	return explainedError{error: fmt.Errorf(format, values...)}
}

func isExplained(err error) bool {
	_, ok := errors.AsType[explainedError](err)
	return ok
}

// notFoundError is a 404. It matches fs.ErrNotExist, since some callers can do without the file.
type notFoundError struct{ error }

func (notFoundError) Is(target error) bool { return target == fs.ErrNotExist }
func (e notFoundError) Unwrap() error      { return e.error }

// statusError describes an HTTP status in the answer to a request for what.
func statusError(code int, what string) error {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return transport.ErrAuthenticationRequired
	case http.StatusNotFound:
		return notFoundError{error: explainedf("the server has no %s; check the address and the name", what)}
	default:
		return explainedf("the server answered %d %s; check the server", code, http.StatusText(code))
	}
}

// explain gives a remote's error its remedy. It leaves out the body of the server's
// answer, which differs each time and may echo a credential.
func explain(err error, from origin) error {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	switch {
	case disk.IsFull(err) || errors.Is(err, errDiskFull):
		return errDiskFull
	case errors.Is(err, transport.ErrEmptyRemoteRepository), errors.Is(err, packp.ErrEmptyAdvRefs):
		err = errEmptyRepository
	case !isExplained(err) && isAuthFailure(err):
		err = fmt.Errorf("%w; %s", ErrRefused, credentialsHint(from))
	default:
		err = errors.New(secrets.Redact(describeFailure(err, from), from.access.Secrets()))
	}
	if from.isMirror {
		return fmt.Errorf("its mirror %s: %w", from.url, err)
	}
	return err
}

func describeFailure(err error, from origin) string {
	if explained, ok := errors.AsType[explainedError](err); ok {
		return explained.Error()
	}

	cause := netfault.Of(err)
	status, hasStatus := errors.AsType[*githttp.Err](err)
	switch {
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return "repository not found; check repoURL, and if it is private, " + credentialsHint(from)
	case hasStatus:
		return "the server answered " + status.Response.Status + "; check the git server"
	case cause.Untrusted:
		return fmt.Sprintf("%s; trust its CA with 'reckon repo add %s --ca-file FILE'", cause.Text, from.url)
	case isProtocolError(err):
		return "the answer is not that of a git server with SHA-1 objects; " +
			"check repoURL, and that no proxy or login page is in the way"
	default:
		return cause.Text + "; " + cmp.Or(cause.Remedy, "check the link and the server")
	}
}

func credentialsHint(from origin) string {
	switch {
	case from.access.From != "":
		return "check the credentials at " + from.access.From
	case from.url.Scheme == "ssh":
		return fmt.Sprintf("add a key with 'reckon repo add %s --ssh-key-file FILE'", from.url)
	default:
		return fmt.Sprintf("add credentials with 'reckon repo add %s --token-file FILE'", from.url)
	}
}

func isAuthFailure(err error) bool {
	// The SSH library has no error value for this.
	return errors.Is(err, transport.ErrAuthenticationRequired) ||
		errors.Is(err, transport.ErrAuthorizationFailed) ||
		strings.Contains(netfault.Of(err).Text, "unable to authenticate")
}

func isProtocolError(err error) bool {
	_, unexpected := errors.AsType[*packp.ErrUnexpectedData](err)
	return unexpected || errors.Is(err, errNotGit) || strings.Contains(err.Error(), "pkt-len")
}

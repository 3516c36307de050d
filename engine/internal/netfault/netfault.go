// Package netfault words a network error the same way each time it happens, so
// that one outage is one line in the history and in the log.
package netfault

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"
	"syscall"
)

// Cause is what went wrong, without the details that change between attempts.
type Cause struct {
	Text string
	// Remedy is set if the cause alone suggests one.
	Remedy string
	// Untrusted is set when the server's certificate has no known issuer.
	Untrusted bool
}

// localAddress matches this node's end of a connection, whose port differs each time.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

// Of describes err, which must not be nil.
func Of(err error) Cause {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		const text = "the server's certificate has expired or is not yet valid"
		return Cause{Text: text, Remedy: "check this node's clock"}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return Cause{Text: "the server's certificate is signed by an unknown authority", Untrusted: true}
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		text := "the name " + dns.Name + " does not resolve"
		return Cause{Text: text, Remedy: "check the address and this node's DNS"}
	}

	switch {
	case errors.Is(err, ErrToldToWait):
		return Cause{Text: ErrToldToWait.Error(), Remedy: "poll it less often"}
	case errors.Is(err, context.DeadlineExceeded):
		return Cause{Text: "no answer in time"}
	case isBrokenConnection(err):
		return Cause{Text: "the connection broke off"}
	}

	// The URL is left out, since it may hold a token.
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return Cause{Text: localAddress.ReplaceAllString(err.Error(), "")}
}

func isBrokenConnection(err error) bool {
	// HTTP/2's own error is not exported, and has the number of the stream in it.
	isStreamError := strings.Contains(err.Error(), "stream error: stream ID")
	return isStreamError || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

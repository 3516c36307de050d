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

// Cause is what went wrong, less what changes between attempts. Remedy is set
// where the cause alone suggests one.
type Cause struct {
	Text, Remedy string
	// Untrusted is set when the server's certificate has no known issuer.
	Untrusted bool
}

// localEnd matches the local address, whose port differs on each connection.
var localEnd = regexp.MustCompile(`\S+:\d+->`)

// Of describes err.
func Of(err error) Cause {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return Cause{Text: "the server's certificate has expired or is not yet valid", Remedy: "check this node's clock"}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return Cause{Text: "the server's certificate is signed by an unknown authority", Untrusted: true}
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return Cause{Text: "the name " + dns.Name + " does not resolve", Remedy: "check the address and this node's DNS"}
	}
	if errors.Is(err, ErrToldToWait) {
		return Cause{Text: ErrToldToWait.Error(), Remedy: "poll it less often"}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Cause{Text: "no answer in time"}
	}
	// HTTP/2's own error is not exported, and numbers the stream.
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || strings.Contains(err.Error(), "stream error: stream ID") {
		return Cause{Text: "the connection broke off"}
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return Cause{Text: localEnd.ReplaceAllString(err.Error(), "")}
}

package source

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// listing is one answer of a server to a request for its refs.
type listing struct {
	refs refs
	// prefixes are those that were asked for. They are nil if it has every ref.
	prefixes []string
	// v2 is the server if that speaks version 2 of the protocol. Otherwise offered holds its capabilities.
	v2      *v2Server
	offered *capability.List
	// failed holds the commits that could not be fetched under this listing, so
	// that the applications which share it do not each wait out the same failure.
	failed map[plumbing.Hash]error
}

func advertisedListing(advertised *packp.AdvRefs) *listing {
	return &listing{refs: advertisedRefs(advertised), offered: advertised.Capabilities}
}

// covers reports whether the listing has all refs with some prefixes.
func (l *listing) covers(prefixes []string) bool {
	isMissing := func(wanted string) bool {
		return !slices.ContainsFunc(l.prefixes, func(asked string) bool { return strings.HasPrefix(wanted, asked) })
	}
	return l.prefixes == nil || !slices.ContainsFunc(prefixes, isMissing)
}

func (l *listing) supports(c capability.Capability) bool {
	if l.v2 != nil {
		return l.v2.supports(c)
	}
	return l.offered.Supports(c)
}

// fetch asks the listing's server for a pack, in the version of the protocol that it has answered in.
func (l *listing) fetch(ctx context.Context, client gitClient, spec fetchSpec, receive packReceiver) error {
	if l.v2 != nil {
		return l.v2.fetch(ctx, spec, receive)
	}
	req, err := spec.request(l.offered)
	if err != nil {
		return err
	}
	return client.uploadPack(ctx, req, func(response io.Reader) error { return receive(packIn(req, response)) })
}

// forgetPrefixAfter is how long a poll goes on asking for refs that nobody has wanted since.
const forgetPrefixAfter = 2 * time.Hour

// prefixesInUse lets one listing serve all the applications that share a repository. The zero value is ready to use.
type prefixesInUse struct {
	mu       sync.Mutex
	lastUsed map[string]time.Time
}

func (p *prefixesInUse) add(prefixes []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastUsed == nil {
		p.lastUsed = map[string]time.Time{}
	}
	now := time.Now()
	for _, prefix := range prefixes {
		p.lastUsed[prefix] = now
	}
}

// all returns at least one prefix, since a request with none would list every ref.
func (p *prefixesInUse) all() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.lastUsed, func(_ string, at time.Time) bool { return time.Since(at) > forgetPrefixAfter })
	if len(p.lastUsed) == 0 {
		return []string{head}
	}
	return slices.Sorted(maps.Keys(p.lastUsed))
}

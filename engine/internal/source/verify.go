package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

var (
	// signatureHeader matches a commit's gpgsig header with its continuation lines.
	signatureHeader = regexp.MustCompile(`(?m)^gpgsig .*\n(?: .*\n)*`)
	signatureStart  = regexp.MustCompile(`(?m)^-----BEGIN (PGP|SSH) SIGNATURE-----`)
)

// verify checks the signature of what a ref points at: an annotated tag's own, or else the commit's.
func (s *Sources) verify(ctx context.Context, repo repository, ref string, hash plumbing.Hash, asked time.Time) error {
	keys, verified := s.trustedKeys()
	cacheKey := ref + hash.String()
	if _, done := verified.Load(cacheKey); len(keys) == 0 || done {
		return nil
	}

	o, err := repo.objectsWith(ctx, hash, asked)
	if err != nil {
		return err
	}
	signed, err := o.raw(hash)
	if err != nil {
		// The next poll fetches it again.
		_, discardErr := repo.discard(o)
		return errors.Join(err, discardErr)
	}

	if err := checkSignature(keys, ref, signed); err != nil {
		return err
	}
	verified.Store(cacheKey, true)
	return nil
}

// trustedKeys returns the keys, and the cache of what has been verified with them.
func (s *Sources) trustedKeys() (trust.Keys, *sync.Map) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, s.verified
}

func checkSignature(keys trust.Keys, ref string, signed rawObject) error {
	if signed.kind != plumbing.TagObject {
		message, signature := splitCommit(signed.data)
		return verifyWith(keys, "the commit "+model.ShortSHA(signed.hash.String()), message, signature)
	}

	// Otherwise a signed tag of an old release could be pushed under the name of a new one.
	name, isTagRef := strings.CutPrefix(ref, refTags)
	headers, _, _ := bytes.Cut(signed.data, []byte("\n\n"))
	if isTagRef && !bytes.Contains(headers, []byte("\ntag "+name+"\n")) {
		return fmt.Errorf("the tag %s was made under another name; tag the commit anew", name)
	}
	message, signature := splitTag(signed.data)
	return verifyWith(keys, "the tag "+name, message, signature)
}

func verifyWith(keys trust.Keys, subject string, message, signature []byte) error {
	if _, err := keys.Verify(trust.Git, message, signature); err != nil {
		return fmt.Errorf("%s %w; sign it with a key in trust.keys of reckon.yaml", subject, err)
	}
	return nil
}

// splitCommit takes the signature out of a commit's headers. It works on the very
// bytes that were signed, which a parsed commit would not give back.
func splitCommit(raw []byte) (message, signature []byte) {
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	withLastNewline := raw[:min(len(headers)+1, len(raw))]
	match := signatureHeader.FindIndex(withLastNewline)
	if match == nil {
		return raw, nil
	}

	start, end := match[0], match[1]
	indented := raw[start+len("gpgsig ") : end]
	return slices.Concat(raw[:start], raw[end:]), bytes.ReplaceAll(indented, []byte("\n "), []byte("\n"))
}

// splitTag cuts a tag before its last signature, since its message may quote another.
func splitTag(raw []byte) (message, signature []byte) {
	matches := signatureStart.FindAllIndex(raw, -1)
	if len(matches) == 0 {
		return raw, nil
	}
	start := matches[len(matches)-1][0]
	return raw[:start], raw[start:]
}

package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

// signers is a list of keys, and where an operator finds it.
type signers struct {
	keys  trust.Keys
	place string
}

func (s *Sources) nodeSigners() signers {
	s.mu.Lock()
	defer s.mu.Unlock()
	return signers{keys: s.keys, place: "trust.keys of reckon.yaml"}
}

// verifySigners checks the signatures that the source itself demands. Its keys must have been filled in.
func (s *Sources) verifySigners(ctx context.Context, repo repository, ref string, found tip, q Query) error {
	if q.Signers == nil {
		return nil
	}
	by := signers{keys: q.Signers.Keys, place: "the " + q.Signers.Secret.String()}
	if q.Signers.OfTag {
		if found.object == found.commit {
			return fmt.Errorf("%s is not a signed tag; make it with 'git tag -s'", q.TargetRevision)
		}
		if err := s.verify(ctx, repo, by, ref, found.object, q.Asked); err != nil {
			return err
		}
	}
	if !q.Signers.OfCommit {
		return nil
	}
	return s.verify(ctx, repo, by, ref, found.commit, q.Asked)
}

// verify checks the signature of an annotated tag or of a commit. With no keys, none is needed.
func (s *Sources) verify(
	ctx context.Context, repo repository, by signers, ref string, hash plumbing.Hash, asked time.Time,
) error {
	if len(by.keys) == 0 {
		return nil
	}
	cacheKey := sha256.Sum256(fmt.Append(nil, by.keys, ref, hash))
	if _, done := s.verified.Load(cacheKey); done {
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

	if err := checkSignature(by, ref, signed); err != nil {
		return err
	}
	s.verified.Store(cacheKey, true)
	return nil
}

func checkSignature(by signers, ref string, signed rawObject) error {
	if signed.kind != plumbing.TagObject {
		message, signature := splitCommit(signed.data)
		return verifyWith(by, "the commit "+model.ShortSHA(signed.hash.String()), message, signature)
	}

	// Otherwise a signed tag of an old release could be pushed under the name of a new one.
	name, isTagRef := strings.CutPrefix(ref, refTags)
	headers, _, _ := bytes.Cut(signed.data, []byte("\n\n"))
	if isTagRef && !bytes.Contains(headers, []byte("\ntag "+name+"\n")) {
		return fmt.Errorf("the tag %s was made under another name; tag the commit anew", name)
	}
	message, signature := splitTag(signed.data)
	return verifyWith(by, "the tag "+name, message, signature)
}

func verifyWith(by signers, subject string, message, signature []byte) error {
	if _, err := by.keys.Verify(trust.Git, message, signature); err != nil {
		return fmt.Errorf("%s %w; sign it with a key in %s", subject, err, by.place)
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

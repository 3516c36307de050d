package source

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

// verify checks the signature of what a ref points at: an annotated tag's own, else the commit's.
func (s *Sources) verify(ctx context.Context, repo repository, ref string, hash plumbing.Hash, asked time.Time) error {
	s.mu.Lock()
	keys, verified := s.keys, s.verified
	s.mu.Unlock()
	if _, done := verified.Load(ref + hash.String()); len(keys) == 0 || done {
		return nil
	}
	o, err := repo.obtain(ctx, hash, asked)
	if err != nil {
		return err
	}
	kind, raw, err := o.raw(hash)
	if err != nil {
		// The next poll fetches it afresh.
		_, _ = repo.discard(o)
		return err
	}
	if err := checkSignature(keys, ref, hash, kind, raw); err != nil {
		return err
	}
	verified.Store(ref+hash.String(), true)
	return nil
}

func (s *Sources) trusted() trust.Keys {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys
}

func checkSignature(keys trust.Keys, ref string, hash plumbing.Hash, kind plumbing.ObjectType, raw []byte) error {
	what, split := "the commit "+model.ShortSHA(hash.String()), splitCommit
	if name, isTag := strings.CutPrefix(ref, tags); kind == plumbing.TagObject {
		what, split = "the tag "+name, splitTag
		if header, _, _ := bytes.Cut(raw, []byte("\n\n")); isTag && !bytes.Contains(header, []byte("\ntag "+name+"\n")) {
			return fmt.Errorf("%s was made under another name; tag the commit anew", what)
		}
	}
	message, signature := split(raw)
	if _, err := keys.Verify(trust.Git, message, signature); err != nil {
		return fmt.Errorf("%s %w; sign it with a key in trust.keys of reckon.yaml", what, err)
	}
	return nil
}

var (
	signatureHeader = regexp.MustCompile(`(?m)^gpgsig .*\n(?: .*\n)*`)
	signatureStart  = regexp.MustCompile(`(?m)^-----BEGIN (PGP|SSH) SIGNATURE-----`)
)

// splitCommit takes the signature out of a commit's headers. It works on the very
// bytes that were signed, which a parsed commit would not give back.
func splitCommit(raw []byte) (message, signature []byte) {
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	at := signatureHeader.FindIndex(raw[:min(len(headers)+1, len(raw))])
	if at == nil {
		return raw, nil
	}
	return slices.Concat(raw[:at[0]], raw[at[1]:]), bytes.ReplaceAll(raw[at[0]+len("gpgsig "):at[1]], []byte("\n "), []byte("\n"))
}

func splitTag(raw []byte) (message, signature []byte) {
	all := signatureStart.FindAllIndex(raw, -1)
	if len(all) == 0 {
		return raw, nil
	}
	start := all[len(all)-1][0]
	return raw[:start], raw[start:]
}

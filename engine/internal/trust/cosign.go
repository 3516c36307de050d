package trust

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// cosignPredicate marks a statement as a signature. One with another predicate only says something about an artifact.
const cosignPredicate = "https://sigstore.dev/cosign/sign/v1"

// CosignSignature is one signature of an OCI artifact, as a registry holds it. It is stored under its JSON keys.
type CosignSignature struct {
	// Layer is a Sigstore bundle, as cosign 3 writes. With Detached it is the payload that cosign 2 signs.
	Layer    []byte `json:"layer"`
	Detached []byte `json:"detached,omitempty"`
}

// CheckCosignKey says what is wrong with the content of a file that should be a cosign.pub.
func CheckCosignKey(content string) error {
	_, err := parseCosignKey(content)
	return err
}

func parseCosignKey(content string) (crypto.PublicKey, error) {
	if block, _ := pem.Decode([]byte(strings.TrimPrefix(content, byteOrderMark))); block != nil {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("it is not a public key in PEM form; give the cosign.pub of 'cosign generate-key-pair'")
}

// VerifyCosign checks that one of some keys has signed the artifact with a digest. It asks no transparency log.
// Its error has no subject, so that the caller can put the artifact's name before it.
func VerifyCosign(keys []string, digest string, signatures []CosignSignature) error {
	var parsed []crypto.PublicKey
	for _, content := range keys {
		key, err := parseCosignKey(content)
		if err != nil {
			return fmt.Errorf("cannot be checked with one of the keys: %w", err)
		}
		parsed = append(parsed, key)
	}
	if len(signatures) == 0 {
		return errors.New("is not signed; sign it with 'cosign sign --key'")
	}

	for _, s := range signatures {
		message, candidates := s.about(digest)
		for _, signature := range candidates {
			if slices.ContainsFunc(parsed, func(key crypto.PublicKey) bool { return signs(key, message, signature) }) {
				return nil
			}
		}
	}
	return errors.New("has no signature by a trusted key; sign it with one, using 'cosign sign --key'")
}

// about returns the signed bytes and their signatures. It returns no signature if they speak of another artifact.
func (s CosignSignature) about(digest string) (message []byte, signatures [][]byte) {
	if s.Detached == nil {
		return bundleAbout(s.Layer, digest)
	}
	var payload struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if json.Unmarshal(s.Layer, &payload) != nil || payload.Critical.Image.Digest != digest {
		return nil, nil
	}
	return s.Layer, [][]byte{s.Detached}
}

// bundleAbout reads the DSSE envelope of a Sigstore bundle, whose payload is an in-toto statement.
func bundleAbout(layer []byte, digest string) (message []byte, signatures [][]byte) {
	var bundle struct {
		Envelope struct {
			Payload     []byte `json:"payload"`
			PayloadType string `json:"payloadType"`
			Signatures  []struct {
				Sig []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	type subject struct {
		Digest map[string]string `json:"digest"`
	}
	var statement struct {
		Subject       []subject `json:"subject"`
		PredicateType string    `json:"predicateType"`
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(layer, &bundle) != nil || json.Unmarshal(envelope.Payload, &statement) != nil {
		return nil, nil
	}
	isArtifact := func(s subject) bool { return "sha256:"+s.Digest["sha256"] == digest }
	if statement.PredicateType != cosignPredicate || !slices.ContainsFunc(statement.Subject, isArtifact) {
		return nil, nil
	}

	for _, s := range envelope.Signatures {
		signatures = append(signatures, s.Sig)
	}
	kind, payload := envelope.PayloadType, envelope.Payload
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(kind), kind, len(payload), payload), signatures
}

func signs(key crypto.PublicKey, message, signature []byte) bool {
	sum := sha256.Sum256(message)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		// cosign 2 hashes with SHA-256 on any curve, and cosign 3 with a hash of the curve's size.
		sum384, sum512 := sha512.Sum384(message), sha512.Sum512(message)
		return slices.ContainsFunc([][]byte{sum[:], sum384[:], sum512[:]}, func(hash []byte) bool {
			return ecdsa.VerifyASN1(key, hash, signature)
		})
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(key, message, signature)
	}
	return false
}

// Package trust makes and checks SSH and OpenPGP signatures.
package trust

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// The purposes of an SSH signature, so that one made for another is worth nothing here.
const (
	Git    = "git"
	Bundle = "reckon-bundle"
)

const (
	pgpKeyHeader = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	sshHeader    = "-----BEGIN SSH SIGNATURE-----"
)

// Keys is the content of files of public keys. It is text, so that it can be compared.
type Keys []string

// Check says what is wrong with the content of a file of keys.
func Check(content string) error {
	sshKeys, pgpKeys, err := Keys{content}.parse()
	if err == nil && len(sshKeys)+len(pgpKeys) == 0 {
		err = errors.New("it holds no key")
	}
	if err != nil {
		return fmt.Errorf("%w; give an SSH .pub or allowed_signers file, or the output of 'gpg --export --armor'", err)
	}
	return nil
}

func (k Keys) parse() (sshKeys []ssh.PublicKey, pgpKeys openpgp.EntityList, err error) {
	for _, content := range k {
		var ring openpgp.EntityList
		switch {
		case strings.Contains(content, "PRIVATE KEY"):
			return nil, nil, errors.New("it is a private key")
		case strings.Contains(content, pgpKeyHeader):
			for _, block := range strings.Split(content, pgpKeyHeader)[1:] {
				more, blockErr := openpgp.ReadArmoredKeyRing(strings.NewReader(pgpKeyHeader + block))
				ring, err = append(ring, more...), cmp.Or(err, blockErr)
			}
		case content != "" && content[0]&0x80 != 0 && !strings.HasPrefix(content, "\ufeff"):
			ring, err = openpgp.ReadKeyRing(strings.NewReader(content))
		default:
			sshKeys, err = appendSSH(sshKeys, strings.TrimPrefix(content, "\ufeff"))
		}
		if pgpKeys = append(pgpKeys, ring...); err != nil {
			return nil, nil, err
		}
	}
	return sshKeys, pgpKeys, nil
}

var sshKey = regexp.MustCompile(`\S+ AAAA\S+`)

func appendSSH(keys []ssh.PublicKey, content string) ([]ssh.PublicKey, error) {
	for i, line := range strings.Split(content, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(sshKey.FindString(line)))
		if err != nil {
			return nil, fmt.Errorf("line %d is not a public key", i+1)
		}
		if before, _, _ := strings.Cut(line, key.Type()); strings.Contains(before, "cert-authority") || strings.Contains(before, "valid-") {
			return nil, fmt.Errorf("line %d has an option that reckon does not enforce", i+1)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Verify returns the fingerprint of the key that signed a message. The error
// completes a sentence about the thing signed.
func (k Keys) Verify(purpose string, message, signature []byte) (signer string, err error) {
	sshKeys, pgpKeys, err := k.parse()
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be checked: %w", err)
	case len(signature) == 0:
		return "", errors.New("is not signed")
	case bytes.Contains(signature, []byte(sshHeader)):
		return verifySSH(sshKeys, purpose, message, signature)
	}
	check := func(now time.Time) (*packet.Signature, *openpgp.Entity, error) {
		block, err := armor.Decode(bytes.NewReader(signature))
		if err != nil {
			return nil, nil, err
		}
		return openpgp.VerifyDetachedSignature(pgpKeys, bytes.NewReader(message), block.Body, &packet.Config{Time: func() time.Time { return now }})
	}
	made, entity, err := check(time.Now())
	if err != nil && made != nil && made.CreationTime.After(time.Now()) {
		// This node's clock is behind.
		_, entity, err = check(made.CreationTime)
	}
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return "", errors.New("is signed by an OpenPGP key that is not trusted")
	case err != nil:
		return "", fmt.Errorf("has a signature that does not hold (%w)", err)
	}
	return fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint), nil
}

func verifySSH(keys []ssh.PublicKey, purpose string, message, armored []byte) (string, error) {
	signature, err := sshsig.Unarmor(armored)
	if err != nil {
		return "", errors.New("has a signature that is unreadable")
	}
	signer := ssh.FingerprintSHA256(signature.PublicKey)
	i := slices.IndexFunc(keys, func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), signature.PublicKey.Marshal()) })
	if i < 0 {
		return "", fmt.Errorf("is signed by the key %s, which is not trusted", signer)
	}
	if sshsig.Verify(bytes.NewReader(message), signature, keys[i], signature.HashAlgorithm, purpose) != nil {
		return "", errors.New("has a signature that does not hold")
	}
	return signer, nil
}

// Signer signs messages for one purpose.
type Signer func(message []byte) ([]byte, error)

// NewSigner reads a private SSH or OpenPGP key. passphrase may be empty.
func NewSigner(purpose string, key, passphrase []byte) (Signer, error) {
	unusable := func(err error) error {
		return fmt.Errorf("%w; give a private SSH key or the output of 'gpg --export-secret-keys --armor', and any passphrase with --passphrase-file", err)
	}
	if bytes.Contains(key, []byte("PGP PRIVATE KEY BLOCK")) {
		ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(key))
		if err == nil {
			err = ring[0].DecryptPrivateKeys(passphrase)
		}
		if err != nil {
			return nil, unusable(err)
		}
		return func(message []byte) ([]byte, error) {
			var signature bytes.Buffer
			err := openpgp.ArmoredDetachSign(&signature, ring[0], bytes.NewReader(message), nil)
			return signature.Bytes(), err
		}, nil
	}
	signer, err := ssh.ParsePrivateKey(key)
	if len(passphrase) > 0 && err != nil {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, passphrase)
	}
	if err != nil {
		return nil, unusable(err)
	}
	return func(message []byte) ([]byte, error) {
		signature, err := sshsig.Sign(bytes.NewReader(message), signer, sshsig.HashSHA512, purpose)
		if err != nil {
			return nil, err
		}
		return sshsig.Armor(signature), nil
	}, nil
}

package trust

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

const sshSignatureHeader = "-----BEGIN SSH SIGNATURE-----"

// Verify returns the fingerprint of the key that signed a message. Its error has no subject, so that the caller can
// put the name of the signed thing before it.
func (k Keys) Verify(purpose string, message, signature []byte) (signer string, err error) {
	var ring keyring
	for _, content := range k {
		if err := ring.add(content); err != nil {
			return "", fmt.Errorf("cannot be checked: %w", err)
		}
	}

	switch {
	case len(signature) == 0:
		return "", errors.New("is not signed")
	case bytes.Contains(signature, []byte(sshSignatureHeader)):
		return verifySSH(ring.ssh, purpose, message, signature)
	}
	return verifyPGP(ring.pgp, message, signature)
}

func verifySSH(keys []ssh.PublicKey, purpose string, message, armored []byte) (string, error) {
	signature, err := sshsig.Unarmor(armored)
	if err != nil {
		return "", errors.New("has a signature that is unreadable")
	}

	fingerprint := ssh.FingerprintSHA256(signature.PublicKey)
	signingKey := signature.PublicKey.Marshal()
	i := slices.IndexFunc(keys, func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), signingKey) })
	if i < 0 {
		return "", fmt.Errorf("is signed by the key %s, which is not trusted", fingerprint)
	}
	err = sshsig.Verify(bytes.NewReader(message), signature, keys[i], signature.HashAlgorithm, purpose)
	if err != nil {
		return "", errors.New("has a signature that does not hold")
	}
	return fingerprint, nil
}

func verifyPGP(keys openpgp.EntityList, message, armored []byte) (string, error) {
	verifyAt := func(now time.Time) (*packet.Signature, *openpgp.Entity, error) {
		block, err := armor.Decode(bytes.NewReader(armored))
		if err != nil {
			return nil, nil, err
		}
		config := &packet.Config{Time: func() time.Time { return now }}
		return openpgp.VerifyDetachedSignature(keys, bytes.NewReader(message), block.Body, config)
	}

	signature, signer, err := verifyAt(time.Now())
	if err != nil && signature != nil && signature.CreationTime.After(time.Now()) {
		// This node's clock is behind, so the signature is checked as of the time when it was made.
		_, signer, err = verifyAt(signature.CreationTime)
	}
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return "", errors.New("is signed by an OpenPGP key that is not trusted")
	case err != nil:
		return "", fmt.Errorf("has a signature that does not hold (%w)", err)
	}
	return fmt.Sprintf("%X", signer.PrimaryKey.Fingerprint), nil
}

package trust

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Signer signs messages for one purpose.
type Signer func(message []byte) ([]byte, error)

// NewSigner reads a private SSH or OpenPGP key. passphrase may be empty.
func NewSigner(purpose string, key, passphrase []byte) (sign Signer, err error) {
	if bytes.Contains(key, []byte("PGP PRIVATE KEY BLOCK")) {
		sign, err = newPGPSigner(key, passphrase)
	} else {
		sign, err = newSSHSigner(purpose, key, passphrase)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give a private SSH key or the output of 'gpg --export-secret-keys --armor', "+
			"and any passphrase with --passphrase-file", err)
	}
	return sign, nil
}

func newPGPSigner(key, passphrase []byte) (Signer, error) {
	ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(key))
	if err != nil {
		return nil, err
	}
	if len(ring) == 0 {
		return nil, errors.New("it holds no key")
	}
	if err := ring[0].DecryptPrivateKeys(passphrase); err != nil {
		return nil, err
	}

	return func(message []byte) ([]byte, error) {
		var signature bytes.Buffer
		err := openpgp.ArmoredDetachSign(&signature, ring[0], bytes.NewReader(message), nil)
		return signature.Bytes(), err
	}, nil
}

func newSSHSigner(purpose string, key, passphrase []byte) (Signer, error) {
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil && len(passphrase) > 0 {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, passphrase)
	}
	if err != nil {
		return nil, err
	}

	return func(message []byte) ([]byte, error) {
		signature, err := sshsig.Sign(bytes.NewReader(message), signer, sshsig.HashSHA512, purpose)
		if err != nil {
			return nil, err
		}
		return sshsig.Armor(signature), nil
	}, nil
}

// Package sops decrypts the files that SOPS has encrypted to age recipients.
// It does not use the SOPS library, which would bring three cloud SDKs with it.
package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const (
	// nonceSize is that of SOPS, which is larger than GCM's usual one.
	nonceSize = 32
	// maxDataKeySize bounds the read of a file's key, which has 32 bytes.
	maxDataKeySize = 64
)

var (
	macEntry    = regexp.MustCompile(`(?m)(\bmac"?\s*[:=]\s*|^sops_mac=)["']?ENC\[AES256_GCM,`)
	metadataKey = regexp.MustCompile(`(?m)^(sops:|sops_mac=|\[sops\])|"sops"\s*:`)
	// operatorKind matches an object that an operator in the cluster decrypts.
	operatorKind = regexp.MustCompile(`(?m)^kind: *SopsSecret\b`)

	errAltered = errors.New("it has been changed since it was encrypted, and its MAC does not match; " +
		"edit it with sops, or restore it")
)

// Encrypted reports whether SOPS has encrypted a file, other than for an operator in the cluster to open.
func Encrypted(data []byte) bool {
	// This quick test saves the others for nearly every file.
	if !bytes.Contains(data, []byte("ENC[AES256_GCM,")) {
		return false
	}
	return macEntry.Match(data) && metadataKey.Match(data) && !operatorKind.Match(data)
}

// Plain is a decrypted file.
type Plain struct {
	Data []byte
	// Values are those that were encrypted.
	Values []string
}

// metadata is what SOPS writes under the key sops.
type metadata struct {
	Age       []recipient
	KeyGroups []struct{ Age []recipient } `yaml:"key_groups"`
	Modified  string                      `yaml:"lastmodified"`
	MAC       string
	// OnlyEncrypted is set when the MAC leaves out the values that are not encrypted.
	OnlyEncrypted bool `yaml:"mac_only_encrypted"`
}

// recipient is an age public key, and the file's data key encrypted to it.
type recipient struct{ Recipient, Enc string }

// Decrypter is Decrypt or DecryptEdited.
type Decrypter func(name string, data []byte, identities []age.Identity) (Plain, error)

// Decrypt opens a YAML, JSON, dotenv or binary file and verifies its MAC.
func Decrypt(name string, data []byte, identities []age.Identity) (Plain, error) {
	return decryptFile(name, data, identities, true)
}

// DecryptEdited is Decrypt for a file whose plain fields may have been changed since, so that its MAC is of no use.
// Each encrypted value is still bound to its place.
func DecryptEdited(name string, data []byte, identities []age.Identity) (Plain, error) {
	return decryptFile(name, data, identities, false)
}

func decryptFile(name string, data []byte, identities []age.Identity, checkMAC bool) (Plain, error) {
	f, err := parse(name, data)
	if err != nil {
		return Plain{}, fmt.Errorf("%s:%w", name, err)
	}
	aead, err := f.dataKey(identities)
	if err != nil {
		return Plain{}, fmt.Errorf("%s: %w", name, err)
	}

	plain, err := f.decrypt(aead, checkMAC)
	if err != nil {
		return Plain{}, fmt.Errorf("%s: %w", name, err)
	}
	return plain, nil
}

// Blank returns a file with a dummy for each encrypted value, for a caller who lacks the key and needs only its shape.
func Blank(name string, data []byte) (Plain, error) {
	f, err := parse(name, data)
	if err != nil {
		return Plain{}, fmt.Errorf("%s:%w", name, err)
	}

	plain, err := f.decrypt(nil, false)
	if err != nil {
		return Plain{}, fmt.Errorf("%s: %w", name, err)
	}
	return plain, nil
}

// dataKey returns the cipher for a file's values, from the first recipient that one of the identities opens.
func (m metadata) dataKey(identities []age.Identity) (cipher.AEAD, error) {
	recipients := m.Age
	if len(m.KeyGroups) == 1 {
		recipients = m.KeyGroups[0].Age
	}
	switch {
	case len(m.KeyGroups) > 1:
		return nil, errors.New("its key is split among key groups, which is not supported; " +
			"encrypt it to age recipients alone")
	case len(recipients) == 0:
		return nil, errors.New("SOPS has encrypted it with no age recipient, " +
			"and reckon supports no PGP, KMS or transit key; add one with 'sops rotate --add-age'")
	case len(identities) == 0:
		return nil, errors.New("SOPS has encrypted it, and the node has no key; set secrets.ageKeyFile in reckon.yaml")
	}

	for _, r := range recipients {
		if key, err := age.Decrypt(armor.NewReader(strings.NewReader(r.Enc)), identities...); err == nil {
			return newCipher(key)
		}
	}
	const format = "it is encrypted to %.70s, and the node's age key is not among its recipients; " +
		"add that with 'sops rotate --add-age'"
	return nil, fmt.Errorf(format, recipients[0].Recipient)
}

func newCipher(key io.Reader) (cipher.AEAD, error) {
	data, err := io.ReadAll(io.LimitReader(key, maxDataKeySize))
	if err != nil {
		return nil, errAltered
	}
	block, err := aes.NewCipher(data)
	if err != nil {
		return nil, errAltered
	}
	return cipher.NewGCMWithNonceSize(block, nonceSize)
}

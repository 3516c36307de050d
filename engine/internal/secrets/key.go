// Package secrets keeps secret values out of all that reckon stores and shows.
package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/reckon-cd/reckon/engine/internal/durable"
)

const (
	keySize = 32
	// hashBytes is how much of an HMAC a hash keeps, and maskDigits how much of that hash a mask shows.
	hashBytes  = 16
	maskDigits = 8
)

// Key is the node's own secret. Its hashes show that a value changed without
// letting a reader of the history guess the value.
type Key struct {
	hashing []byte
	sealing cipher.AEAD
}

// LoadKey reads the key at path, and creates one if there is none.
func LoadKey(path string) (*Key, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := durable.WriteFile(path, newSeed(), 0o600); err != nil {
			return nil, fmt.Errorf("create the node's key: %w", err)
		}
	}
	return ReadKey(path)
}

// ReadKey reads the key at path.
func ReadKey(path string) (*Key, error) {
	seed, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("load the node's key: %w", err)
	}
	if len(seed) != keySize {
		const format = "the node's key %s is damaged; restore it, or remove it and let reckon render everything again"
		return nil, fmt.Errorf(format, path)
	}
	return newKey(seed)
}

// NewKey returns a key that is stored nowhere, for a process that keeps nothing.
func NewKey() (*Key, error) { return newKey(newSeed()) }

func newSeed() []byte {
	seed := make([]byte, keySize)
	_, _ = rand.Read(seed) // It never fails.
	return seed
}

// newKey derives one key for hashing and another for sealing.
func newKey(seed []byte) (*Key, error) {
	derived, err := hkdf.Expand(sha256.New, seed, "reckon node key", 2*keySize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[keySize:])
	if err != nil {
		return nil, err
	}
	sealing, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Key{hashing: derived[:keySize], sealing: sealing}, nil
}

// Hash returns a keyed hash of data, in 32 hex digits.
func (k *Key) Hash(data []byte) string {
	mac := hmac.New(sha256.New, k.hashing)
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil)[:hashBytes])
}

// Mask returns what is shown in place of a secret value.
func (k *Key) Mask(value string) string { return "(secret " + k.Hash([]byte(value))[:maskDigits] + ")" }

// Seal encrypts data for this node alone.
func (k *Key) Seal(data []byte) []byte {
	return k.sealing.Seal(nil, nil, data, nil) //nolint:gosec // This cipher draws its own nonce.
}

// Open decrypts what Seal returned, and fails if any of it has changed.
func (k *Key) Open(sealed []byte) ([]byte, error) { return k.sealing.Open(nil, nil, sealed, nil) }

// WriteFile seals data, and writes it durably to a file that only its owner can read.
func (k *Key) WriteFile(file string, data []byte) error {
	return durable.WriteFile(file, k.Seal(data), 0o600)
}

// ReadFile returns the data that WriteFile was given.
func (k *Key) ReadFile(file string) ([]byte, error) {
	sealed, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data, err := k.Open(sealed)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", file, err)
	}
	return data, nil
}

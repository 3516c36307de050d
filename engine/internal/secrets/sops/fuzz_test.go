package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/reckon-cd/reckon/test/check"
)

// bare is an age key that hides nothing, so that each of the fuzzer's processes opens what another has sealed.
type bare struct{}

func (bare) Wrap(key []byte) ([]*age.Stanza, error) {
	return []*age.Stanza{{Type: "bare", Body: key}}, nil
}

func (bare) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if len(stanzas) == 0 {
		return nil, age.ErrIncorrectIdentity
	}
	return stanzas[0].Body, nil
}

// sealed returns a file of each format whose one value is hunter22.
func sealed(t check.T) map[string]string {
	const modified = "2026-01-01T00:00:00Z"
	key, nonce := make([]byte, 32), make([]byte, 32)
	aead := check.Must(cipher.NewGCMWithNonceSize(check.Must(aes.NewCipher(key))(t), len(nonce)))(t)
	seal := func(value, place string) string {
		nonce[0]++
		data, text := aead.Seal(nil, nonce, []byte(value), []byte(place)), base64.StdEncoding.EncodeToString
		return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:str]", text(data[:len(value)]), text(nonce), text(data[len(value):]))
	}
	var wrapped strings.Builder
	armored := armor.NewWriter(&wrapped)
	w := check.Must(age.Encrypt(armored, bare{}))(t)
	check.Must(w.Write(key))(t)
	check.OK(t, errors.Join(w.Close(), armored.Close()))

	value, mac := seal("hunter22", "data:"), seal(fmt.Sprintf("%X", sha512.Sum512([]byte("hunter22"))), modified)
	meta := fmt.Sprintf(`{"age": [{"enc": %q}], "lastmodified": %q, "mac": %q}`, &wrapped, modified, mac)
	asJSON := fmt.Sprintf(`{"data": %q, "sops": %s}`, value, meta)
	return map[string]string{
		"a.yaml": fmt.Sprintf("data:\n- %s\nsops: %s\n", value, meta), "a.json": asJSON, "a.bin": asJSON,
		"a.env": fmt.Sprintf("data=%s\nsops_age__list_0__map_enc=%s\nsops_lastmodified=%s\nsops_mac=%s\n", value, strings.ReplaceAll(wrapped.String(), "\n", `\n`), modified, mac),
	}
}

// FuzzDecrypt checks that a file opens to what was sealed or not at all, and that neither an error nor a blank has the plaintext.
func FuzzDecrypt(f *testing.F) {
	keys := []age.Identity{bare{}}
	for name, text := range sealed(f) {
		check.Contains(f, string(check.Must(Decrypt(name, []byte(text), keys))(f).Data), "hunter22")
		f.Add(name, []byte(text))
	}
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		if strings.Contains(name, "hunter22") || bytes.Contains(data, []byte("hunter22")) {
			t.Skip("it is in the clear already")
		}
		blank, _ := Blank(name, data)
		check.Lacks(t, string(blank.Data), "hunter22")
		plain, err := Decrypt(name, data, keys)
		if err != nil {
			check.Contains(t, err.Error(), name+":")
			check.Lacks(t, fmt.Sprint(err, string(plain.Data), plain.Values), "hunter22")
			return
		}
		check.Equal(t, "the values", plain.Values, []string{"hunter22"})
	})
}

package sops

import (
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

const lastModified = "2026-01-01T00:00:00Z"

// openKey is an age key that hides nothing, so that each of the fuzzer's processes opens what another has sealed.
type openKey struct{}

func (openKey) Wrap(key []byte) ([]*age.Stanza, error) {
	return []*age.Stanza{{Type: "bare", Body: key}}, nil
}

func (openKey) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if len(stanzas) == 0 {
		return nil, age.ErrIncorrectIdentity
	}
	return stanzas[0].Body, nil
}

var testKeys = []age.Identity{openKey{}}

// sealer encrypts values as SOPS does, to openKey.
type sealer struct {
	aead  cipher.AEAD
	nonce []byte
	// wrappedKey is the data key as an armored age file.
	wrappedKey string
}

func newSealer(t check.T) *sealer {
	key := make([]byte, 32)
	var wrapped strings.Builder
	armored := armor.NewWriter(&wrapped)
	w := check.Must(age.Encrypt(armored, openKey{}))(t)
	check.Must(w.Write(key))(t)
	check.OK(t, errors.Join(w.Close(), armored.Close()))

	nonce := make([]byte, 32)
	aead := check.Must(cipher.NewGCMWithNonceSize(check.Must(aes.NewCipher(key))(t), len(nonce)))(t)
	return &sealer{aead: aead, nonce: nonce, wrappedKey: wrapped.String()}
}

func (s *sealer) seal(value, kind, path string) string {
	s.nonce[0]++
	sealed := s.aead.Seal(nil, s.nonce, []byte(value), []byte(path))
	data, tag := sealed[:len(value)], sealed[len(value):]
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:%s]", encode(data), encode(s.nonce), encode(tag), kind)
}

// mac returns the encrypted MAC of a file whose values, one after the other, are text.
func (s *sealer) mac(text string) string {
	return s.seal(fmt.Sprintf("%X", sha512.Sum512([]byte(text))), "str", lastModified)
}

func (s *sealer) metadata(values string) string {
	const format = `{"age": [{"enc": %q}], "lastmodified": %q, "mac": %q}`
	return fmt.Sprintf(format, s.wrappedKey, lastModified, s.mac(values))
}

// sealedFiles returns a file of each format whose one value is hunter22.
func sealedFiles(t check.T) map[string]string {
	const dotenv = "data=%s\nsops_age__list_0__map_enc=%s\nsops_lastmodified=%s\nsops_mac=%s\n"
	s := newSealer(t)
	value := s.seal("hunter22", "str", "data:")
	asJSON := fmt.Sprintf(`{"data": %q, "sops": %s}`, value, s.metadata("hunter22"))
	keyOnOneLine := strings.ReplaceAll(s.wrappedKey, "\n", `\n`)

	return map[string]string{
		"a.yaml": fmt.Sprintf("data:\n- %s\nsops: %s\n", value, s.metadata("hunter22")),
		"a.json": asJSON,
		"a.bin":  asJSON,
		"a.env":  fmt.Sprintf(dotenv, value, keyOnOneLine, lastModified, s.mac("hunter22")),
	}
}

func TestEachFormatIsDecryptedToItself(t *testing.T) {
	want := map[string]string{
		"a.yaml": "---\ndata:\n    - \"hunter22\"\n",
		"a.json": `{"data":"hunter22"}`,
		"a.bin":  "hunter22",
		"a.env":  "data=hunter22\n",
	}
	for name, text := range sealedFiles(t) {
		check.Equal(t, name+" is encrypted", Encrypted([]byte(text)), true)
		check.Equal(t, name, string(check.Must(Decrypt(name, []byte(text), testKeys))(t).Data), want[name])
	}
}

// typedFile has a value of each type, and one that is not encrypted.
func typedFile(t *testing.T) string {
	s := newSealer(t)
	return fmt.Sprintf("count: %s\nflag: %s\nlist:\n- %s\n- %s\nclear: true\nsops: %s\n",
		s.seal("3", "int", "count:"),
		s.seal("True", "bool", "flag:"),
		s.seal("a note", "comment", "list:"),
		s.seal("007", "str", "list:"),
		s.metadata("3"+"True"+"007"+"True"))
}

func TestValuesKeepTheirTypes(t *testing.T) {
	data := []byte(typedFile(t))
	plain := check.Must(Decrypt("a.yaml", data, testKeys))(t)
	check.Equal(t, "the file", string(plain.Data), "---\ncount: 3\nflag: true\nlist:\n    - \"007\"\nclear: true\n")
	check.Equal(t, "the values", plain.Values, []string{"3", "true", "007"})

	blank := check.Must(Blank("a.yaml", data))(t)
	check.Contains(t, string(blank.Data), "count: 1\nflag: false\nlist:\n    - \"a")
}

func TestWhatCannotBeDecrypted(t *testing.T) {
	const altered = "its MAC does not match"
	text := typedFile(t)
	_, withoutFirst, _ := strings.Cut(text, "\n")
	replaced := func(old, replacement string) string { return strings.Replace(text, old, replacement, 1) }
	otherKeys := []age.Identity{check.Must(age.GenerateX25519Identity())(t)}

	tests := map[string]struct {
		text string
		keys []age.Identity
		want string
	}{
		"a changed value in the clear": {replaced("clear: true", "clear: false"), testKeys, altered},
		"a value under another key":    {replaced("count:", "other:"), testKeys, altered},
		"a removed value":              {withoutFirst, testKeys, altered},
		"a flipped MAC setting":        {replaced(`{"age"`, `{"mac_only_encrypted": true, "age"`), testKeys, altered},
		"no key":                       {text, nil, "the node has no key"},
		"another key":                  {text, otherKeys, "not among its recipients"},
		"no age recipient":             {replaced(`"age"`, `"pgp"`), testKeys, "no age recipient"},
		"several key groups":           {replaced(`{"age"`, `{"key_groups": [{}, {}], "age"`), testKeys, "key groups"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := Decrypt("a.yaml", []byte(tt.text), tt.keys)
			check.Fails(t, err, "a.yaml: ", tt.want)
		})
	}
}

func TestAnOperatorsObjectIsLeftEncrypted(t *testing.T) {
	check.Equal(t, "a SopsSecret", Encrypted([]byte("kind: SopsSecret\n"+typedFile(t))), false)
}

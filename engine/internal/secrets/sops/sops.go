// Package sops decrypts the files that SOPS has encrypted to age recipients. The
// SOPS library would bring three cloud SDKs with it.
package sops

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
	"go.yaml.in/yaml/v3"
)

var (
	hasMAC    = regexp.MustCompile(`(?m)(\bmac"?\s*[:=]\s*|^sops_mac=)["']?ENC\[AES256_GCM,`)
	operators = regexp.MustCompile(`(?m)^kind: *SopsSecret\b`)
	envelope  = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)
	topLevel  = regexp.MustCompile(`(?m)^(sops:|sops_mac=|\[sops\])|"sops"\s*:`)
)

// Encrypted reports whether SOPS has encrypted a file, other than for an operator in the cluster to open.
func Encrypted(data []byte) bool {
	return bytes.Contains(data, []byte("ENC[AES256_GCM,")) && hasMAC.Match(data) && topLevel.Match(data) && !operators.Match(data)
}

// Plain is a decrypted file.
type Plain struct {
	Data []byte
	// Values are those that were encrypted.
	Values []string
}

type metadata struct {
	Age       []recipient
	KeyGroups []struct{ Age []recipient } `yaml:"key_groups"`
	Modified  string                      `yaml:"lastmodified"`
	MAC       string
	// OnlyEncrypted is set when the MAC leaves out the values that are in the clear.
	OnlyEncrypted bool `yaml:"mac_only_encrypted"`
}

type recipient struct{ Recipient, Enc string }

// opener decrypts the values of one file, in order. With no cipher it makes stand-ins.
type opener struct {
	metadata
	aead   cipher.AEAD
	sum    hash.Hash
	values []string
}

var errAltered = errors.New("it has been changed since it was encrypted, and its MAC does not match; edit it with sops, or restore it")

// Decrypt opens a YAML, JSON, dotenv or binary file and verifies its MAC.
func Decrypt(name string, data []byte, identities []age.Identity) (Plain, error) {
	return open(name, data, func(m metadata) (cipher.AEAD, error) { return m.unlock(identities) })
}

// Blank returns a file with a stand-in for each encrypted value, for one who lacks the key and needs only its shape.
func Blank(name string, data []byte) (Plain, error) {
	return open(name, data, func(metadata) (cipher.AEAD, error) { return nil, nil })
}

func open(name string, data []byte, unlock func(metadata) (cipher.AEAD, error)) (plain Plain, err error) {
	f, err := parse(name, data)
	if err != nil {
		return plain, fmt.Errorf("%s:%w", name, err)
	}
	o := &opener{metadata: f.metadata, sum: sha512.New()}
	if o.OnlyEncrypted {
		// The format starts such a MAC differently, so that the setting cannot be flipped.
		start := sha256.Sum256([]byte("sops"))
		o.sum.Write(start[:])
	}
	o.aead, err = unlock(f.metadata)
	for i := 0; err == nil && i < len(f.documents); i++ {
		err = o.walk(f.documents[i], "")
	}
	if err == nil && o.aead != nil {
		if mac, _, macErr := o.decrypt(o.MAC, o.Modified); macErr != nil || mac != fmt.Sprintf("%X", o.sum.Sum(nil)) {
			err = errAltered
		}
	}
	if err == nil {
		plain.Data, err = f.encode(f.documents)
	}
	if plain.Values = o.values; err != nil {
		return Plain{}, fmt.Errorf("%s: %w", name, err)
	}
	return plain, nil
}

func (m metadata) unlock(identities []age.Identity) (cipher.AEAD, error) {
	if len(m.KeyGroups) > 1 {
		return nil, errors.New("its key is split among key groups, which is not supported; encrypt it to age recipients alone")
	} else if len(m.KeyGroups) == 1 {
		m.Age = m.KeyGroups[0].Age
	}
	switch {
	case len(m.Age) == 0:
		return nil, errors.New("SOPS has encrypted it with no age recipient, and reckon supports no PGP, KMS or transit key; add one with 'sops rotate --add-age'")
	case len(identities) == 0:
		return nil, errors.New("SOPS has encrypted it, and the node has no key; set secrets.ageKeyFile in reckon.yaml")
	}
	for _, r := range m.Age {
		opened, err := age.Decrypt(armor.NewReader(strings.NewReader(r.Enc)), identities...)
		if err != nil {
			continue
		}
		key, _ := io.ReadAll(io.LimitReader(opened, 64))
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, errAltered
		}
		return cipher.NewGCMWithNonceSize(block, 32)
	}
	return nil, fmt.Errorf("it is encrypted to %.70s, and the node's age key is not among its recipients; add that with 'sops rotate --add-age'", m.Age[0].Recipient)
}

func (o *opener) decrypt(text, place string) (value, kind string, err error) {
	match := envelope.FindStringSubmatch(text)
	if match == nil {
		return "", "", errAltered
	}
	if kind = match[4]; o.aead == nil {
		return cmp.Or(map[string]string{"int": "1", "float": "1", "bool": "False"}[kind], fmt.Sprintf("a%07x", crc32.ChecksumIEEE([]byte(text))>>4)), kind, nil
	}
	var parts [3][]byte
	for i := range parts {
		parts[i], _ = base64.StdEncoding.DecodeString(match[i+1]) // What is damaged does not open.
	}
	if len(parts[1]) != o.aead.NonceSize() {
		return "", "", errAltered
	}
	opened, err := o.aead.Open(nil, parts[1], append(parts[0], parts[2]...), []byte(place))
	if err != nil {
		return "", "", errAltered
	}
	return string(opened), kind, nil
}

// commentTag marks a list item that was a comment before it was encrypted.
const commentTag = "!comment"

// walk decrypts a tree in place. Each value is bound to the keys that lead to it.
func (o *opener) walk(node *yaml.Node, place string) (err error) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	switch node.Kind {
	case yaml.ScalarNode:
		return o.leaf(node, place)
	case yaml.MappingNode:
		for i := 0; err == nil && i < len(node.Content); i += 2 {
			key := node.Content[i]
			key.HeadComment, key.LineComment, key.FootComment = "", "", ""
			err = o.walk(node.Content[i+1], place+key.Value+":")
		}
	case yaml.SequenceNode:
		for i := 0; err == nil && i < len(node.Content); i++ {
			err = o.walk(node.Content[i], place)
		}
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool { return item.Tag == commentTag })
	default:
		// SOPS writes no alias, and one would bring in a value that the MAC has not seen there.
		return errAltered
	}
	return err
}

func (o *opener) leaf(node *yaml.Node, place string) error {
	if !envelope.MatchString(node.Value) {
		if !o.OnlyEncrypted {
			o.sum.Write([]byte(canonical(node)))
		}
		return nil
	}
	value, kind, err := o.decrypt(node.Value, place)
	if node.Value, node.Tag, node.Style = value, "!!"+kind, 0; kind == "comment" {
		node.Tag = commentTag
		return err
	}
	switch o.sum.Write([]byte(value)); kind {
	case "bool":
		node.Value = strings.ToLower(value)
	case "int", "float":
		node.Tag = ""
	default:
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
	o.values = append(o.values, node.Value)
	return err
}

// canonical is the form in which a value in the clear enters the MAC.
func canonical(node *yaml.Node) string {
	var value any
	if node.Decode(&value) != nil {
		return node.Value
	}
	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}

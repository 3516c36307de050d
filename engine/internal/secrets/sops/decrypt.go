package sops

import (
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// commentTag marks a list item that was a comment before it was encrypted.
const commentTag = "!comment"

var envelopePattern = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

// envelope is one encrypted value. Its data, nonce and tag are in base64.
type envelope struct {
	text, data, nonce, tag string
	// kind is the type of the value, such as str or int.
	kind string
}

func parseEnvelope(text string) (envelope, bool) {
	match := envelopePattern.FindStringSubmatch(text)
	if match == nil {
		return envelope{}, false
	}
	return envelope{text: text, data: match[1], nonce: match[2], tag: match[3], kind: match[4]}, true
}

// open decrypts the value, which SOPS has bound to some additional data.
func (e envelope) open(aead cipher.AEAD, additionalData string) (string, error) {
	data, dataErr := base64.StdEncoding.DecodeString(e.data)
	nonce, nonceErr := base64.StdEncoding.DecodeString(e.nonce)
	tag, tagErr := base64.StdEncoding.DecodeString(e.tag)
	if errors.Join(dataErr, nonceErr, tagErr) != nil || len(nonce) != aead.NonceSize() {
		return "", errAltered
	}

	plain, err := aead.Open(nil, nonce, append(data, tag...), []byte(additionalData))
	if err != nil {
		return "", errAltered
	}
	return string(plain), nil
}

// dummy returns a value of the right type. Text differs from one value to the next, and is a valid name and base64.
func (e envelope) dummy() string {
	switch e.kind {
	case "int", "float":
		return "1"
	case "bool":
		return "False"
	default:
		return fmt.Sprintf("a%07x", crc32.ChecksumIEEE([]byte(e.text))>>4)
	}
}

// decrypter decrypts the values of one file, in order, and computes their MAC.
type decrypter struct {
	// aead is nil if the values are to become dummies.
	aead             cipher.AEAD
	mac              hash.Hash
	macOnlyEncrypted bool
	values           []string
}

// decrypt changes the file's documents in place. With a nil aead it makes dummies.
func (f file) decrypt(aead cipher.AEAD, checkMAC bool) (Plain, error) {
	d := &decrypter{aead: aead, mac: sha512.New(), macOnlyEncrypted: f.OnlyEncrypted}
	if f.OnlyEncrypted {
		// The format starts such a MAC differently, so that the setting cannot be flipped.
		start := sha256.Sum256([]byte("sops"))
		d.mac.Write(start[:])
	}

	for _, document := range f.documents {
		if err := d.decryptNode(document, ""); err != nil {
			return Plain{}, err
		}
	}
	if checkMAC && !d.matchesMAC(f.metadata) {
		return Plain{}, errAltered
	}

	data, err := f.encode(f.documents)
	return Plain{Data: data, Values: d.values}, err
}

func (d *decrypter) matchesMAC(m metadata) bool {
	encrypted, ok := parseEnvelope(m.MAC)
	if !ok {
		return false
	}
	mac, err := encrypted.open(d.aead, m.Modified)
	return err == nil && mac == fmt.Sprintf("%X", d.mac.Sum(nil))
}

// decryptNode decrypts a tree in place. path is the keys that lead to it, each followed by a colon.
func (d *decrypter) decryptNode(node *yaml.Node, path string) error {
	dropComments(node)
	switch node.Kind {
	case yaml.ScalarNode:
		return d.decryptScalar(node, path)
	case yaml.MappingNode:
		return d.decryptMapping(node, path)
	case yaml.SequenceNode:
		return d.decryptSequence(node, path)
	default:
		// SOPS writes no alias, and one would bring in a value that the MAC has not seen there.
		return errAltered
	}
}

func dropComments(node *yaml.Node) {
	node.HeadComment = ""
	node.LineComment = ""
	node.FootComment = ""
}

func (d *decrypter) decryptMapping(node *yaml.Node, path string) error {
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		dropComments(key)
		if err := d.decryptNode(value, path+key.Value+":"); err != nil {
			return err
		}
	}
	return nil
}

func (d *decrypter) decryptSequence(node *yaml.Node, path string) error {
	for _, item := range node.Content {
		if err := d.decryptNode(item, path); err != nil {
			return err
		}
	}
	node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool { return item.Tag == commentTag })
	return nil
}

func (d *decrypter) decryptScalar(node *yaml.Node, path string) error {
	encrypted, isEncrypted := parseEnvelope(node.Value)
	if !isEncrypted {
		if !d.macOnlyEncrypted {
			d.mac.Write([]byte(canonical(node)))
		}
		return nil
	}

	value, err := d.open(encrypted, path)
	if err != nil {
		return err
	}
	setScalar(node, encrypted.kind, value)
	if node.Tag != commentTag {
		d.mac.Write([]byte(value))
		d.values = append(d.values, node.Value)
	}
	return nil
}

func (d *decrypter) open(e envelope, path string) (string, error) {
	if d.aead == nil {
		return e.dummy(), nil
	}
	return e.open(d.aead, path)
}

// setScalar gives a node a decrypted value, written so that it is read back as the same type.
func setScalar(node *yaml.Node, kind, value string) {
	node.Value = value
	node.Style = 0
	switch kind {
	case "comment":
		node.Tag = commentTag
	case "bool":
		node.Tag = "!!bool"
		node.Value = strings.ToLower(value)
	case "int", "float":
		node.Tag = ""
	default:
		node.Tag = "!!str"
		node.Style = yaml.DoubleQuotedStyle
	}
}

// canonical is the form in which a value that is not encrypted enters the MAC.
func canonical(node *yaml.Node) string {
	var value any
	if err := node.Decode(&value); err != nil {
		return node.Value
	}

	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		if value {
			return "True"
		}
		return "False"
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(value)
	}
}

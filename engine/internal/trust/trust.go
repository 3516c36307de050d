// Package trust makes and checks SSH and OpenPGP signatures.
package trust

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"golang.org/x/crypto/ssh"
)

// The purposes of an SSH signature. A signature that was made for one purpose is not valid for another.
const (
	Git    = "git"
	Bundle = "reckon-bundle"
)

const (
	pgpKeyHeader  = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	byteOrderMark = "\ufeff"
)

// Keys holds the content of files of public keys. The keys stay text, so that settings can be compared.
type Keys []string

// keyring is Keys after parsing.
type keyring struct {
	ssh []ssh.PublicKey
	pgp openpgp.EntityList
}

// Check says what is wrong with the content of a file of keys.
func Check(content string) error {
	const remedy = "give an SSH .pub or allowed_signers file, or the output of 'gpg --export --armor'"
	var ring keyring
	if err := ring.add(content); err != nil {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	if len(ring.ssh) == 0 && len(ring.pgp) == 0 {
		return errors.New("it holds no key; " + remedy)
	}
	return nil
}

// add reads the keys in one file.
func (r *keyring) add(content string) error {
	switch {
	case strings.Contains(content, "PRIVATE KEY"):
		return errors.New("it is a private key")
	case strings.Contains(content, pgpKeyHeader):
		return r.addArmoredPGP(content)
	case isBinaryPGP(content):
		keys, err := openpgp.ReadKeyRing(strings.NewReader(content))
		r.pgp = append(r.pgp, keys...)
		return err
	}
	return r.addSSH(strings.TrimPrefix(content, byteOrderMark))
}

// isBinaryPGP looks at the top bit of the first byte, which is set in every OpenPGP packet.
func isBinaryPGP(content string) bool {
	return content != "" && content[0]&0x80 != 0 && !strings.HasPrefix(content, byteOrderMark)
}

// addArmoredPGP reads each block separately, because the library stops after the first.
func (r *keyring) addArmoredPGP(content string) error {
	for _, block := range strings.Split(content, pgpKeyHeader)[1:] {
		keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(pgpKeyHeader + block))
		if err != nil {
			return err
		}
		r.pgp = append(r.pgp, keys...)
	}
	return nil
}

// sshKey matches the type and the key in a line of a .pub or an allowed_signers file.
var sshKey = regexp.MustCompile(`\S+ AAAA\S+`)

func (r *keyring) addSSH(content string) error {
	for i, line := range strings.Split(content, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}

		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(sshKey.FindString(line)))
		if err != nil {
			return fmt.Errorf("line %d is not a public key", i+1)
		}
		options, _, _ := strings.Cut(line, key.Type())
		if strings.Contains(options, "cert-authority") || strings.Contains(options, "valid-") {
			return fmt.Errorf("line %d has an option that reckon does not enforce", i+1)
		}
		r.ssh = append(r.ssh, key)
	}
	return nil
}

package trust

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"

	"github.com/reckon-cd/reckon/test/check"
)

const message = "the manifest"

// keyPair is a key that a test has made, as its files would hold it.
type keyPair struct{ public, private string }

func newSSHKey(t *testing.T, seed byte) keyPair {
	t.Helper()
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	public := ssh.MarshalAuthorizedKey(check.Must(ssh.NewPublicKey(key.Public()))(t))
	private := pem.EncodeToMemory(check.Must(ssh.MarshalPrivateKey(key, ""))(t))
	return keyPair{public: string(public), private: string(private)}
}

func newPGPEntity(t *testing.T) *openpgp.Entity {
	t.Helper()
	return check.Must(openpgp.NewEntity("test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))(t)
}

func newPGPKey(t *testing.T) keyPair {
	t.Helper()
	entity := newPGPEntity(t)
	return keyPair{
		public:  armored(t, openpgp.PublicKeyType, entity.Serialize),
		private: armored(t, openpgp.PrivateKeyType, func(w io.Writer) error { return entity.SerializePrivate(w, nil) }),
	}
}

func armored(t *testing.T, blockType string, write func(io.Writer) error) string {
	t.Helper()
	var text bytes.Buffer
	w := check.Must(armor.Encode(&text, blockType, nil))(t)
	check.OK(t, write(w))
	check.OK(t, w.Close())
	return text.String() + "\n"
}

func (k keyPair) sign(t *testing.T, purpose, text string) []byte {
	t.Helper()
	sign := check.Must(NewSigner(purpose, []byte(k.private), nil))(t)
	return check.Must(sign([]byte(text)))(t)
}

func TestVerify(t *testing.T) {
	sshKey, pgpKey := newSSHKey(t, 1), newPGPKey(t)
	// The OpenPGP key is the second block of its file.
	trusted := Keys{"# ours\nme@example.com " + sshKey.public, newPGPKey(t).public + pgpKey.public}
	tests := map[string]struct {
		signature []byte
		refusal   string
	}{
		"a trusted SSH key":            {sshKey.sign(t, Bundle, message), ""},
		"a trusted OpenPGP key":        {pgpKey.sign(t, Bundle, message), ""},
		"no signature":                 {nil, "is not signed"},
		"another SSH key":              {newSSHKey(t, 2).sign(t, Bundle, message), "is not trusted"},
		"another OpenPGP key":          {newPGPKey(t).sign(t, Bundle, message), "is not trusted"},
		"another message with SSH":     {sshKey.sign(t, Bundle, "other"), "does not hold"},
		"another message with OpenPGP": {pgpKey.sign(t, Bundle, "other"), "does not hold"},
		"another purpose":              {sshKey.sign(t, Git, message), "does not hold"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			signer, err := trusted.Verify(Bundle, []byte(message), tt.signature)
			check.Equal(t, "whether there is a signer", signer != "", tt.refusal == "")
			if tt.refusal == "" {
				check.OK(t, err)
			} else {
				check.Fails(t, err, tt.refusal)
			}
		})
	}
}

func TestASignatureHoldsWhenTheClockIsBehind(t *testing.T) {
	entity := newPGPEntity(t)
	tomorrow := &packet.Config{Time: func() time.Time { return time.Now().Add(24 * time.Hour) }}
	var signature bytes.Buffer
	check.OK(t, openpgp.ArmoredDetachSign(&signature, entity, bytes.NewReader([]byte(message)), tomorrow))

	_, err := Keys{armored(t, openpgp.PublicKeyType, entity.Serialize)}.Verify(Git, []byte(message), signature.Bytes())
	check.OK(t, err)
}

func TestCheck(t *testing.T) {
	key := newSSHKey(t, 1)
	check.OK(t, Check("\ufeff"+key.public))

	refusals := map[string]string{
		"it holds no key":            "# nothing\n",
		"it is a private key":        key.private,
		"line 2 is not a public key": key.public + "nonsense",
		"does not enforce":           `me valid-before="20300101" ` + key.public,
	}
	for want, content := range refusals {
		check.Fails(t, Check(content), want)
	}
}

func TestAnEmptyPrivateKeyBlockIsRefused(t *testing.T) {
	empty := armored(t, openpgp.PrivateKeyType, func(io.Writer) error { return nil })
	_, err := NewSigner(Bundle, []byte(empty), nil)
	check.Fails(t, err, "it holds no key")
}

package hub

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Enrolment shows that whoever has a site's key also has a token.
type Enrolment struct {
	TokenKey  []byte `json:"tokenKey"`
	Signature []byte `json:"signature"`
}

func enrolmentText(site string, key ed25519.PublicKey) []byte {
	return slices.Concat([]byte("reckon enrols\n"+site+"\n"), key)
}

func (e *Enrolment) isFor(site string, key ed25519.PublicKey) bool {
	return len(e.TokenKey) == ed25519.PublicKeySize && ed25519.Verify(e.TokenKey, enrolmentText(site, key), e.Signature)
}

// Identity is who a site is to a hub.
type Identity struct {
	Name string
	Key  ed25519.PrivateKey
	// Token may be empty once the site has enrolled.
	Token string
}

func (i Identity) enrolment() *Enrolment {
	if i.Token == "" {
		return nil
	}
	key := tokenKey(i.Token)
	return &Enrolment{TokenKey: publicKey(key), Signature: ed25519.Sign(key, enrolmentText(i.Name, publicKey(i.Key)))}
}

// ReadToken returns the token in a file. With no file name it returns none.
func ReadToken(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("hub.tokenFile: %w; create it, and let reckon's user read it", err)
	}
	text, err := manifest.Text(data)
	token := string(tokenPattern.Find(text))
	if err != nil || token == "" {
		return "", fmt.Errorf("hub.tokenFile: %s holds no token; put in it what 'reckon hub token create' prints", file)
	}
	return token, nil
}

// LoadKey reads a site's key, and first makes one if the file is missing.
func LoadKey(file string) (ed25519.PrivateKey, error) {
	seed, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		seed = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // It never fails.
		err = durable.WriteFile(file, seed, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("load the site's key: %w", err)
	}
	if len(seed) != ed25519.SeedSize {
		const format = "the site's key %s is damaged; delete it, and revoke the site on the hub so that it enrols again"
		return nil, fmt.Errorf(format, file)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

package hub

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// A token is the seed of a key pair, and the hub stores a hash of the public half. A site enrols by signing its name
// and its own key with the token. So the token never leaves the node, not even in an exported file.

const (
	tokenPrefix   = "reckon-"
	tokenIDLength = 12
)

// tokenPattern finds a token in a file, whatever an editor or a shell has put around it.
var tokenPattern = regexp.MustCompile(tokenPrefix + `[A-Z2-7]{26}\b`)

// Enrolment shows that whoever has a site's key also has a token.
type Enrolment struct {
	TokenKey  []byte `json:"tokenKey"`
	Signature []byte `json:"signature"`
}

func tokenKey(token string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(token))
	return ed25519.NewKeyFromSeed(seed[:])
}

func tokenHash(public ed25519.PublicKey) string {
	sum := sha256.Sum256(public)
	return hex.EncodeToString(sum[:])
}

func publicKey(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}

// CreateToken stores the hash of a new token, and returns the token and its id.
func CreateToken(ctx context.Context, db *hubstore.DB, use model.TokenUse, note string) (token, id string, err error) {
	token = tokenPrefix + rand.Text()
	hash := tokenHash(publicKey(tokenKey(token)))
	id = hash[:tokenIDLength]
	return token, id, db.AddToken(ctx, hash, model.Token{ID: id, Use: use, Note: note})
}

// MayRead reports whether a token is one for reading, and has not been revoked.
func MayRead(ctx context.Context, db *hubstore.DB, text string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var token model.Token
	err := db.Update(ctx, func(tx hubstore.Tx) (err error) {
		token, err = tx.Token(ctx, tokenHash(publicKey(tokenKey(text))))
		return err
	})
	if errors.Is(err, hubstore.ErrNotFound) {
		return false, nil
	}
	return token.Use == model.ReadToken && token.RevokedAt == 0, err
}

// TokenID returns the id of a token. Any other text is returned as it is, since it may be an id already.
func TokenID(text string) string {
	if token := tokenPattern.FindString(text); token != "" {
		return tokenHash(publicKey(tokenKey(token)))[:tokenIDLength]
	}
	return text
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

package hub

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"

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

package lab

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// GitSSH serves the repositories in a folder through git's own upload-pack.
// The one in the folder "a" is at URL + "/a".
type GitSSH struct {
	URL string
	// ClientKey is the one private key that the server accepts.
	ClientKey string
	// KnownHosts has a line for each of the server's two kinds of host key.
	KnownHosts []string
	// OldProtocol makes it a server that lacks version 2 of git's protocol.
	OldProtocol atomic.Bool
	// Bytes counts what git has sent back.
	Bytes  atomic.Int64
	server *sshd.Server
}

// NewSSHKey returns a private key in OpenSSH's form, and its public half.
func NewSSHKey() (string, ssh.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return "", nil, err
	}
	publicKey, err := ssh.NewPublicKey(public)
	return string(pem.EncodeToMemory(block)), publicKey, err
}

// ServeSSH starts a git server on the repositories in dir.
func ServeSSH(ctx context.Context, dir string) (*GitSSH, error) {
	clientKey, accepted, err := NewSSHKey()
	if err != nil {
		return nil, err
	}
	hostKeys, err := newHostKeys()
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}

	address := listener.Addr().String()
	s := &GitSSH{URL: "ssh://git@" + address, ClientKey: clientKey}
	s.server = &sshd.Server{
		PublicKeyHandler: func(_ sshd.Context, key sshd.PublicKey) bool { return sshd.KeysEqual(key, accepted) },
		Handler:          func(session sshd.Session) { _ = session.Exit(s.uploadPack(session, dir)) },
	}
	for _, key := range hostKeys {
		s.server.AddHostKey(key)
		s.KnownHosts = append(s.KnownHosts, knownhosts.Line([]string{address}, key.PublicKey()))
	}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// newHostKeys returns an Ed25519 key and an ECDSA key, in that order.
func newHostKeys() (signers []ssh.Signer, err error) {
	_, ed25519Key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	ecdsaKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}

	for _, key := range []crypto.Signer{ed25519Key, ecdsaKey} {
		signer, err := ssh.NewSignerFromSigner(key)
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

// uploadPack runs the session's command, and returns its exit status.
func (s *GitSSH) uploadPack(session sshd.Session, dir string) int {
	const commandNotFound = 127
	words := session.Command()
	if len(words) != 2 || words[0] != "git-upload-pack" {
		return commandNotFound
	}

	repository := filepath.Join(dir, filepath.Clean("/"+words[1]))
	command := exec.CommandContext(session.Context(), "git", "upload-pack", repository)
	command.Env = gitEnvironment()
	if !s.OldProtocol.Load() && slices.Contains(session.Environ(), "GIT_PROTOCOL=version=2") {
		command.Env = append(command.Env, "GIT_PROTOCOL=version=2")
	}
	command.Stdout = io.MultiWriter(byteCounter{&s.Bytes}, session)
	command.Stderr = session.Stderr()
	in, err := command.StdinPipe()
	if err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(in, session)
		_ = in.Close()
	}()

	if err := command.Run(); err != nil {
		return 1
	}
	return 0
}

type byteCounter struct{ total *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}

// Close ends the server.
func (s *GitSSH) Close() { _ = s.server.Close() }

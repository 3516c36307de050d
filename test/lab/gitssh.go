package lab

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"os/exec"
	"path/filepath"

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
	server     *sshd.Server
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
	half, err := ssh.NewPublicKey(public)
	return string(pem.EncodeToMemory(block)), half, err
}

// ServeSSH starts a git server on the repositories in dir.
func ServeSSH(ctx context.Context, dir string) (*GitSSH, error) {
	clientKey, accepted, keyErr := NewSSHKey()
	_, edKey, edErr := ed25519.GenerateKey(nil)
	ecKey, ecErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	listener, err := listen(ctx)
	if err := errors.Join(keyErr, edErr, ecErr, err); err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	s := &GitSSH{URL: "ssh://git@" + address, ClientKey: clientKey, server: &sshd.Server{
		PublicKeyHandler: func(_ sshd.Context, key sshd.PublicKey) bool { return sshd.KeysEqual(key, accepted) },
		Handler:          func(session sshd.Session) { _ = session.Exit(uploadPack(session, dir)) },
	}}
	for _, key := range []crypto.Signer{edKey, ecKey} {
		signer, err := ssh.NewSignerFromSigner(key)
		if err != nil {
			return nil, err
		}
		s.server.AddHostKey(signer)
		s.KnownHosts = append(s.KnownHosts, knownhosts.Line([]string{address}, signer.PublicKey()))
	}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

func uploadPack(session sshd.Session, dir string) int {
	words := session.Command()
	if len(words) != 2 || words[0] != "git-upload-pack" {
		return 127
	}
	command := exec.CommandContext(session.Context(), "git", "upload-pack", filepath.Join(dir, filepath.Clean("/"+words[1])))
	command.Env, command.Stdout, command.Stderr = gitEnvironment(), session, session.Stderr()
	in, err := command.StdinPipe()
	if err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(in, session)
		_ = in.Close()
	}()
	if command.Run() != nil {
		return 1
	}
	return 0
}

// Close ends the server.
func (s *GitSSH) Close() { _ = s.server.Close() }

package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// maxServerMessage is how many bytes of a server's stderr are quoted in an error.
const maxServerMessage = 300

// sshClient is a gitClient that makes its own connections, since
// go-git's SSH transport puts no deadline on a dial or a handshake.
type sshClient struct {
	url      api.RepoURL
	access   api.Access
	address  string
	signer   ssh.Signer
	received *atomic.Int64
}

func newSSHClient(u api.RepoURL, access api.Access, received *atomic.Int64) (*sshClient, error) {
	if access.SSHKey == "" {
		const format = "there is no SSH key for it; " +
			"add one with 'reckon repo add %s --ssh-key-file FILE --known-hosts FILE'"
		return nil, explainedf(format, u)
	}
	signer, err := ssh.ParsePrivateKey([]byte(access.SSHKey))
	if err != nil {
		return nil, explainedf("the SSH key at %s is unusable: %v; give a private key with no passphrase",
			access.From, err)
	}
	return &sshClient{url: u, access: access, address: sshAddress(u), signer: signer, received: received}, nil
}

func sshAddress(u api.RepoURL) string {
	port := (&url.URL{Host: u.Host}).Port()
	return net.JoinHostPort(u.Hostname(), cmp.Or(port, "22"))
}

// close has nothing to do, since each call has its own connection.
func (c *sshClient) close() {}

func (c *sshClient) list(ctx context.Context) (*packp.AdvRefs, error) {
	session, err := c.startUploadPack(ctx)
	if err != nil {
		return nil, err
	}
	defer session.conn.Close()

	// This ends the exchange. The listing is complete whether or not the server gets it.
	_, _ = session.stdin.Write(pktline.FlushPkt)
	return session.advertised, nil
}

func (c *sshClient) uploadPack(ctx context.Context, req *packp.UploadPackRequest, receive packReceiver) error {
	session, err := c.startUploadPack(ctx)
	if err != nil {
		return err
	}
	defer session.conn.Close()

	var message bytes.Buffer
	err = errors.Join(
		req.UploadRequest.Encode(&message),
		req.UploadHaves.Encode(&message, false),
		pktline.NewEncoder(&message).EncodeString("done\n"),
	)
	if err != nil {
		return err
	}
	if _, err := message.WriteTo(session.stdin); err != nil {
		return err
	}

	response := packp.NewUploadPackResponse(req)
	if err := response.Decode(io.NopCloser(session.stdout)); err != nil {
		return err
	}
	return receive(response)
}

// sshSession is a running git-upload-pack that has sent its listing.
type sshSession struct {
	conn       *ssh.Client
	stdin      io.Writer
	stdout     io.Reader
	advertised *packp.AdvRefs
}

func (c *sshClient) startUploadPack(ctx context.Context) (*sshSession, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	session, err := startUploadPackOn(conn, c.repoPath())
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return session, nil
}

func startUploadPackOn(conn *ssh.Client, repoPath string) (*sshSession, error) {
	session, err := conn.NewSession()
	if err != nil {
		return nil, err
	}
	stdin, stdinErr := session.StdinPipe()
	stdout, stdoutErr := session.StdoutPipe()
	stderr, stderrErr := session.StderrPipe()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return nil, err
	}
	quoted := "'" + strings.ReplaceAll(repoPath, "'", `'\''`) + "'"
	if err := session.Start("git-upload-pack " + quoted); err != nil {
		return nil, err
	}

	advertised := packp.NewAdvRefs()
	err = advertised.Decode(stdout)
	switch {
	case errors.Is(err, packp.ErrEmptyInput):
		said, _ := io.ReadAll(io.LimitReader(stderr, maxServerMessage)) // Even a part of it helps.
		const format = "the server said %q; check repoURL, and that the key may read it"
		return nil, explainedf(format, strings.Join(strings.Fields(string(said)), " "))
	case err != nil:
		return nil, err
	case advertised.IsEmpty():
		return nil, packp.ErrEmptyAdvRefs
	}
	return &sshSession{conn: conn, stdin: stdin, stdout: stdout, advertised: advertised}, nil
}

// repoPath is the argument of git-upload-pack.
func (c *sshClient) repoPath() string {
	switch {
	case strings.HasPrefix(c.url.Path, "/~"):
		return c.url.Path[1:]
	case strings.HasPrefix(c.url.Path, "-"):
		// A submodule's address must not become an option of the remote command.
		return "./" + c.url.Path
	default:
		return c.url.Path
	}
}

// watchedConn is a connection whose reads go through a watchedReader.
type watchedConn struct {
	net.Conn
	reader io.Reader
}

func (c watchedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *sshClient) connect(ctx context.Context) (*ssh.Client, error) {
	config := &ssh.ClientConfig{
		User: cmp.Or(c.url.User, c.access.Username, "git"),
		Auth: []ssh.AuthMethod{ssh.PublicKeys(c.signer)},
	}
	if err := c.setHostKeyCheck(config); err != nil {
		return nil, err
	}

	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	watched := watchedConn{Conn: conn, reader: watchStream(ctx, conn, c.received)}
	secured, channels, requests, err := ssh.NewClientConn(watched, c.address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

func (c *sshClient) dial(ctx context.Context) (net.Conn, error) {
	if c.access.Proxy == "" {
		return (&net.Dialer{}).DialContext(ctx, "tcp", c.address)
	}

	address, err := url.Parse(c.access.Proxy)
	if err != nil {
		// The parser's message would quote the URL, which may hold a password.
		return nil, fmt.Errorf("read the proxy at %s: it is not a URL", c.access.From)
	}
	dialer, err := proxy.FromURL(address, proxy.Direct)
	if err != nil {
		return nil, explainedf("SSH needs a socks5:// proxy; change the one at %s", c.access.From)
	}

	perHost := proxy.NewPerHost(dialer, proxy.Direct)
	perHost.AddFromString(c.access.NoProxy)
	return perHost.DialContext(ctx, "tcp", c.address)
}

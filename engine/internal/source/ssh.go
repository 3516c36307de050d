package source

import (
	"bufio"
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

func (c *sshClient) list(ctx context.Context, prefixes []string) (*listing, error) {
	session, err := c.startUploadPack(ctx)
	if err != nil {
		return nil, err
	}
	defer session.conn.Close()

	if server := session.v2; server != nil {
		// The listing uses the connection that is open. A later fetch makes one of its own.
		server.send = session.send
		l, err := server.list(ctx, prefixes)
		server.send = c.send
		return l, err
	}
	// This ends the exchange. The listing is complete whether or not the server gets it.
	_, _ = session.stdin.Write(pktline.FlushPkt)
	return advertisedListing(session.advertised), nil
}

func (c *sshClient) send(ctx context.Context, request []byte, receive func(*bufio.Reader) error) error {
	session, err := c.startUploadPack(ctx)
	if err != nil {
		return err
	}
	defer session.conn.Close()
	if session.v2 == nil {
		return errVersionChanged
	}
	return session.send(ctx, request, receive)
}

var errVersionChanged = explainedf("the server has changed the version of its protocol; the next poll tries again")

func (c *sshClient) uploadPack(ctx context.Context, req *packp.UploadPackRequest, receive packReceiver) error {
	session, err := c.startUploadPack(ctx)
	if err != nil {
		return err
	}
	defer session.conn.Close()
	if session.v2 != nil {
		return errVersionChanged
	}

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

// sshSession is a running git-upload-pack that has sent its greeting in version 2, or else its listing.
type sshSession struct {
	conn       *ssh.Client
	stdin      io.WriteCloser
	stdout     *bufio.Reader
	v2         *v2Server
	advertised *packp.AdvRefs
}

// send is a sender for one request.
func (s *sshSession) send(_ context.Context, request []byte, receive func(*bufio.Reader) error) error {
	if _, err := s.stdin.Write(request); err != nil {
		return err
	}
	// The server then ends after its response. If it has ended already, reading that says why.
	_ = s.stdin.Close()
	return receive(s.stdout)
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
	output, stdoutErr := session.StdoutPipe()
	stderr, stderrErr := session.StderrPipe()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return nil, err
	}
	// A server that does not accept the variable answers in version 0.
	_ = session.Setenv("GIT_PROTOCOL", askForV2)
	quoted := "'" + strings.ReplaceAll(repoPath, "'", `'\''`) + "'"
	if err := session.Start("git-upload-pack " + quoted); err != nil {
		return nil, err
	}

	stdout := bufio.NewReader(output)
	if greetsInV2(stdout) {
		server, err := readGreeting(stdout)
		return &sshSession{conn: conn, stdin: stdin, stdout: stdout, v2: server}, err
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

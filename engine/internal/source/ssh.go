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

// sshRemote carries go-git's protocol over a connection of its own, since
// go-git's SSH transport puts no deadline on a dial or a handshake.
type sshRemote struct {
	url     api.RepoURL
	access  api.Access
	address string
	signer  ssh.Signer
	meter   *atomic.Int64
}

func newSSH(u api.RepoURL, access api.Access, meter *atomic.Int64) (*sshRemote, error) {
	if access.SSHKey == "" {
		return nil, advise("there is no SSH key for it; add one with 'reckon repo add %s --ssh-key-file FILE --known-hosts FILE'", u)
	}
	signer, err := ssh.ParsePrivateKey([]byte(access.SSHKey))
	if err != nil {
		return nil, advise("the SSH key at %s is unusable: %v; give a private key with no passphrase", access.From, err)
	}
	return &sshRemote{url: u, access: access, address: sshAddress(u), signer: signer, meter: meter}, nil
}

func sshAddress(u api.RepoURL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or((&url.URL{Host: u.Host}).Port(), "22"))
}

func (r *sshRemote) close() {}

func (r *sshRemote) list(ctx context.Context) (advertised *packp.AdvRefs, err error) {
	err = r.converse(ctx, func(refs *packp.AdvRefs, in io.Writer, _ io.Reader) error {
		advertised = refs
		// The listing is complete whether or not the server hears this goodbye.
		_, _ = in.Write(pktline.FlushPkt)
		return nil
	})
	return advertised, err
}

func (r *sshRemote) upload(ctx context.Context, req *packp.UploadPackRequest, receive func(io.Reader) error) error {
	return r.converse(ctx, func(_ *packp.AdvRefs, in io.Writer, out io.Reader) error {
		var message bytes.Buffer
		err := errors.Join(req.UploadRequest.Encode(&message), req.UploadHaves.Encode(&message, false),
			pktline.NewEncoder(&message).EncodeString("done\n"))
		if err != nil {
			return err
		}
		if _, err := message.WriteTo(in); err != nil {
			return err
		}
		response := packp.NewUploadPackResponse(req)
		if err := response.Decode(io.NopCloser(out)); err != nil {
			return err
		}
		return receive(response)
	})
}

// converse starts git-upload-pack, reads its listing, and lets talk go on from there.
func (r *sshRemote) converse(ctx context.Context, talk func(refs *packp.AdvRefs, in io.Writer, out io.Reader) error) error {
	client, err := r.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	complaint, errErr := session.StderrPipe()
	command := "git-upload-pack '" + strings.ReplaceAll(r.path(), "'", `'\''`) + "'"
	if err := errors.Join(inErr, outErr, errErr, session.Start(command)); err != nil {
		return err
	}
	advertised := packp.NewAdvRefs()
	if err := advertised.Decode(out); errors.Is(err, packp.ErrEmptyInput) {
		said, _ := io.ReadAll(io.LimitReader(complaint, 300))
		return advise("the server said %q; check repoURL, and that the key may read it", strings.Join(strings.Fields(string(said)), " "))
	} else if err != nil {
		return err
	}
	if advertised.IsEmpty() {
		return packp.ErrEmptyAdvRefs
	}
	return talk(advertised, in, out)
}

func (r *sshRemote) path() string {
	if strings.HasPrefix(r.url.Path, "/~") {
		return r.url.Path[1:]
	}
	if strings.HasPrefix(r.url.Path, "-") {
		// A submodule's address must not become an option of the remote command.
		return "./" + r.url.Path
	}
	return r.url.Path
}

type heardConn struct {
	net.Conn
	reader io.Reader
}

func (c heardConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (r *sshRemote) connect(ctx context.Context) (*ssh.Client, error) {
	config := &ssh.ClientConfig{User: cmp.Or(r.url.User, r.access.Username, "git"), Auth: []ssh.AuthMethod{ssh.PublicKeys(r.signer)}}
	if err := trustHosts(config, r.url, r.address, r.access); err != nil {
		return nil, err
	}
	conn, err := r.dialTCP(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(heardConn{conn, listen(ctx, conn, r.meter)}, r.address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

func (r *sshRemote) dialTCP(ctx context.Context) (net.Conn, error) {
	if r.access.Proxy == "" {
		return (&net.Dialer{}).DialContext(ctx, "tcp", r.address)
	}
	address, err := url.Parse(r.access.Proxy)
	if err != nil {
		return nil, fmt.Errorf("read the proxy at %s: it is not a URL", r.access.From)
	}
	dialer, err := proxy.FromURL(address, proxy.Direct)
	if err != nil {
		return nil, advise("SSH needs a socks5:// proxy; change the one at %s", r.access.From)
	}
	perHost := proxy.NewPerHost(dialer, proxy.Direct)
	perHost.AddFromString(r.access.NoProxy)
	return perHost.DialContext(ctx, "tcp", r.address)
}

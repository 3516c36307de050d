package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/web"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
)

const (
	// defaultUIAddress has a fixed port, so that a tunnel or a bookmark goes on working.
	defaultUIAddress = "127.0.0.1:8377"
	// uiTimeout is generous, since the pages are meant for poor links.
	uiTimeout = 2 * time.Minute
)

func uiCommand() *cli.Command {
	return &cli.Command{
		Name:   "ui",
		Usage:  "serve the node's web pages, and print the address to open",
		Action: action(serveUI),
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:        "listen",
				Usage:       "the `ADDR` to serve on",
				DefaultText: defaultUIAddress + ", or a free port if that is taken",
			},
			hostFlag(),
		},
	}
}

func hostFlag(variables ...string) cli.Flag {
	return &cli.StringSliceFlag{
		Name:    "host",
		Usage:   "a further host `NAME` under which the pages are opened, such as a proxy's",
		Sources: cli.EnvVars(variables...),
	}
}

func serveUI(ctx context.Context, c *call) error {
	node, err := c.webNode(ctx)
	if err != nil {
		return err
	}
	listener, err := c.listenForUI(ctx)
	if err != nil {
		return err
	}

	token := rand.Text()
	// Without its own name, the node can still be called by its address.
	hostname, _ := os.Hostname()
	listenHost, _, _ := net.SplitHostPort(c.String("listen"))
	server := &http.Server{
		ReadHeaderTimeout: uiTimeout, ReadTimeout: uiTimeout, WriteTimeout: uiTimeout,
		Handler: node.Handler(web.Access{ //nolint:gosec // Its hint speaks of a token, and holds none.
			Accepts: func(_ context.Context, offered string) (bool, error) {
				return subtle.ConstantTimeCompare([]byte(offered), []byte(token)) == 1, nil
			},
			TokenHint: "It is in the address that 'reckon ui' has printed, and changes each time that starts.",
			Hosts:     append(c.StringSlice("host"), hostname, listenHost),
		}),
	}

	c.out.Line("http://%s/?token=%s", c.reachableAddress(listener.Addr().String(), hostname), token)
	// No page changes anything, so there is no work to wait for.
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// webNode checks that the history can be read, so that a wrong path is an error at once and not on each page.
func (c *call) webNode(ctx context.Context) (*web.Node, error) {
	db, err := c.openHistory(ctx)
	if err != nil {
		return nil, err
	}
	node := &web.Node{State: c.state(), Backup: c.String("db"), Log: c.options.Log}
	node.Name = engine.SiteName(c.options.ConfigDir)
	if node.Backup != "" {
		node.Name = filepath.Base(node.Backup)
	}

	node.Open = func(ctx context.Context) (*store.Reader, error) {
		db, err := store.OpenReader(ctx, cmp.Or(node.Backup, c.state().Database()))
		if errors.Is(err, fs.ErrNotExist) && node.Backup == "" {
			return store.Empty(ctx)
		}
		return db, err
	}
	return node, db.Close()
}

func (c *call) listenForUI(ctx context.Context) (net.Listener, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", cmp.Or(c.String("listen"), defaultUIAddress))
	if errors.Is(err, syscall.EADDRINUSE) && c.String("listen") == "" {
		listener, err = config.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen an address such as %s", err, defaultUIAddress)
	}
	return listener, nil
}

// reachableAddress returns what to type into a browser in order to reach a listener, and warns if that is a risk.
func (c *call) reachableAddress(listening, hostname string) string {
	// The text is a listener's own, so it can be parsed.
	address := netip.MustParseAddrPort(listening)
	if !address.Addr().IsLoopback() {
		c.note("warning: the pages and the token cross the network unencrypted; " +
			"on a network that you do not trust, use an SSH tunnel or a proxy with TLS")
	}
	if address.Addr().IsUnspecified() {
		return net.JoinHostPort(cmp.Or(hostname, "localhost"), fmt.Sprint(address.Port()))
	}
	return listening
}

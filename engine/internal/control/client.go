package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/model"
)

// Client is an Operator that asks a daemon.
type Client struct{ http *http.Client }

// Dial returns a client if a daemon answers on the socket.
func Dial(ctx context.Context, socket string) (*Client, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return WithAddress(socket, func(address string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", address)
		})
	}
	conn, err := dial(ctx, "", "")
	if err != nil {
		return nil, err
	}
	return &Client{&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}, conn.Close()
}

// Refresh is Operator's.
func (c *Client) Refresh(ctx context.Context, r Refresh) ([]model.Status, error) {
	return post[[]model.Status](ctx, c, routeRefresh, r)
}

// Sync is Operator's.
func (c *Client) Sync(ctx context.Context, r Sync) (model.Sync, error) {
	return post[model.Sync](ctx, c, routeSync, r)
}

// Suspend is Operator's.
func (c *Client) Suspend(ctx context.Context, r Suspend) ([]model.Status, error) {
	return post[[]model.Status](ctx, c, routeSuspend, r)
}

// Import is Operator's.
func (c *Client) Import(ctx context.Context, r Import) (Imported, error) {
	return post[Imported](ctx, c, routeImport, r)
}

// Canary is Operator's.
func (c *Client) Canary(ctx context.Context, r Canary) (model.Canary, error) {
	return post[model.Canary](ctx, c, routeCanary, r)
}

// Wait is Operator's.
func (c *Client) Wait(ctx context.Context, r Wait) (model.Status, error) {
	return post[model.Status](ctx, c, routeWait, r)
}

// Remove is Operator's.
func (c *Client) Remove(ctx context.Context, r Remove) (*model.Sync, error) {
	return post[*model.Sync](ctx, c, routeRemove, r)
}

// Accept is Operator's.
func (c *Client) Accept(ctx context.Context, r Accept) (bool, error) {
	return post[bool](ctx, c, routeAccept, r)
}

// Cordon is Operator's.
func (c *Client) Cordon(ctx context.Context, r Cordon) ([]model.Target, error) {
	return post[[]model.Target](ctx, c, routeCordon, r)
}

// Compact is Operator's.
func (c *Client) Compact(ctx context.Context, r Compact) (Compacted, error) {
	return post[Compacted](ctx, c, routeCompact, r)
}

func post[Result, Request any](ctx context.Context, c *Client, path string, request Request) (result Result, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://reckon"+path, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	response, err := c.http.Do(req)
	if err != nil {
		return result, lost(ctx)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return result, fmt.Errorf("the running daemon is older than this command and lacks %s; restart it", path)
	}
	for lines := json.NewDecoder(response.Body); ; {
		l := line[Result]{Result: &result}
		switch err := lines.Decode(&l); {
		case err != nil:
			return result, lost(ctx)
		case l.Error != "":
			return result, errors.New(l.Error)
		case l.Progress == "":
			return result, nil
		}
		progress.Report(ctx, "%s", l.Progress)
	}
}

func lost(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New("the daemon stopped before it answered; see how far it got with 'reckon status' and 'reckon syncs'")
}

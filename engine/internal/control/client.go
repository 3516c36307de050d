package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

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
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	return &Client{http: &http.Client{Transport: transport}}, conn.Close()
}

// Refresh implements Operator.
func (c *Client) Refresh(ctx context.Context, r Refresh) ([]model.Status, error) {
	return post[[]model.Status](ctx, c, routeRefresh, r)
}

// Sync implements Operator.
func (c *Client) Sync(ctx context.Context, r Sync) (model.Sync, error) {
	return post[model.Sync](ctx, c, routeSync, r)
}

// Suspend implements Operator.
func (c *Client) Suspend(ctx context.Context, r Suspend) ([]model.Status, error) {
	return post[[]model.Status](ctx, c, routeSuspend, r)
}

// Import implements Operator.
func (c *Client) Import(ctx context.Context, r Import) (Imported, error) {
	if r.Content == nil {
		return post[Imported](ctx, c, routeImport, r)
	}
	content := &faultNoter{Reader: r.Content}
	imported, err := postWith[Imported](ctx, c, routeUpload, r, content)
	if fault := content.fault.Load(); err != nil && fault != nil {
		return imported, fmt.Errorf("%s was not imported: %w; check the file and its disk", r.Name, *fault)
	}
	return imported, err
}

// faultNoter remembers why an upload could not be read. To the daemon that looks like a lost connection.
type faultNoter struct {
	io.Reader
	fault atomic.Pointer[error]
}

func (f *faultNoter) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.fault.Store(&err)
	}
	return n, err
}

// Canary implements Operator.
func (c *Client) Canary(ctx context.Context, r Canary) (model.Canary, error) {
	return post[model.Canary](ctx, c, routeCanary, r)
}

// Wait implements Operator.
func (c *Client) Wait(ctx context.Context, r Wait) (model.Status, error) {
	return post[model.Status](ctx, c, routeWait, r)
}

// Remove implements Operator.
func (c *Client) Remove(ctx context.Context, r Remove) (*model.Sync, error) {
	return post[*model.Sync](ctx, c, routeRemove, r)
}

// Accept implements Operator.
func (c *Client) Accept(ctx context.Context, r Accept) (bool, error) {
	return post[bool](ctx, c, routeAccept, r)
}

// Cordon implements Operator.
func (c *Client) Cordon(ctx context.Context, r Cordon) ([]model.Target, error) {
	return post[[]model.Target](ctx, c, routeCordon, r)
}

// Compact implements Operator.
func (c *Client) Compact(ctx context.Context, r Compact) (Compacted, error) {
	return post[Compacted](ctx, c, routeCompact, r)
}

func post[Result any](ctx context.Context, c *Client, path string, request any) (Result, error) {
	return postWith[Result](ctx, c, path, request, nil)
}

// postWith sends an upload after the request, unless that is nil.
func postWith[Result any](ctx context.Context, c *Client, path string, request any, upload io.Reader) (Result, error) {
	var zero Result
	text, err := json.Marshal(request)
	if err != nil {
		return zero, err
	}
	var body io.Reader = bytes.NewReader(append(text, '\n'))
	if upload != nil {
		body = io.MultiReader(body, upload)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://reckon"+path, body)
	if err != nil {
		return zero, err
	}

	response, err := c.http.Do(req)
	if err != nil {
		return zero, disconnected(ctx)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return zero, fmt.Errorf("the running daemon is older than this command and lacks %s; restart it", path)
	}
	return receive[Result](ctx, response.Body)
}

// receive reports the progress lines of a response, and returns what its last line holds.
func receive[Result any](ctx context.Context, body io.Reader) (Result, error) {
	var result Result
	decoder := json.NewDecoder(body)
	for {
		next := line[Result]{Result: &result}
		if err := decoder.Decode(&next); err != nil {
			return result, disconnected(ctx)
		}
		if next.Error != "" {
			return result, errors.New(next.Error)
		}
		if next.Progress == "" {
			return result, nil
		}
		progress.Report(ctx, "%s", next.Progress)
	}
}

// disconnected explains why a response ended early.
func disconnected(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New("the daemon stopped before it answered; " +
		"see how far it got with 'reckon status' and 'reckon syncs'")
}

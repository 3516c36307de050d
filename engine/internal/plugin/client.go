package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
)

const describeTimeout = 5 * time.Second

// sidecarClient is the daemon's end of a sidecar's socket.
type sidecarClient struct{ socket string }

func (c sidecarClient) describe(ctx context.Context) (Description, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	data, err := c.call(ctx, http.MethodGet, routeDescribe, nil)
	if err != nil {
		return Description{}, err
	}

	var d Description
	if err := json.Unmarshal(data, &d); err != nil || d.Name == "" {
		return Description{}, fmt.Errorf("what listens at %s is not 'reckon plugin serve'; replace it", c.socket)
	}
	return d, nil
}

// Run waits longer than the invocation's timeout, so that the sidecar can report that itself.
func (c sidecarClient) Run(ctx context.Context, invocation Invocation, archive io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, invocation.Timeout+cleanupTime)
	defer cancel()

	line, _ := json.Marshal(invocation) // It holds only plain values.
	body := io.MultiReader(bytes.NewReader(append(line, '\n')), archive)
	return c.call(ctx, http.MethodPost, routeRun, body)
}

func (c sidecarClient) call(ctx context.Context, method, route string, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://plugin"+route, body)
	if err != nil {
		return nil, err
	}

	status, data, err := c.exchange(req)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("its socket %s is closed to this user; let reckon's user write to it", c.socket)
	case err != nil || len(data) > maxOutput:
		const format = "its sidecar at %s is down; start it, or remove the socket if the plugin is no longer wanted"
		return nil, fmt.Errorf(format, c.socket)
	case status != http.StatusOK:
		return nil, errors.New(strings.TrimSpace(string(data)))
	default:
		return data, nil
	}
}

func (c sidecarClient) exchange(req *http.Request) (status int, body []byte, err error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: c.dial}}
	response, err := client.Do(req) //nolint:gosec // The transport dials only the sidecar's socket.
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()

	body, err = io.ReadAll(io.LimitReader(response.Body, maxOutput+1))
	return response.StatusCode, body, err
}

func (c sidecarClient) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return control.WithAddress(c.socket, func(address string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", address)
	})
}

package plugin

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
)

// A sidecar answers GET /v1/plugin with a Description, and POST /v1/run, whose body
// is an Order on one line and then a tar archive, with the output or with 422 and an error.
const (
	routeDescribe = "/v1/plugin"
	routeRun      = "/v1/run"
)

// Description is what the daemon needs to know of a plugin. A sidecar's commands stay its own.
type Description struct {
	Name string `json:"name"`
	// Discover has a stand-in for a command.
	Discover api.Discovery `json:"discover"`
	Public   bool          `json:"public"`
	// Digest changes with the definition.
	Digest string `json:"digest"`
}

func (r Runner) describe() Description {
	definition, _ := json.Marshal(r.Plugin) // It holds only plain values.
	d := Description{Name: r.Name, Discover: r.Discover, Public: r.Public, Digest: fmt.Sprintf("%.8x", sha256.Sum256(definition))}
	if len(d.Discover.Command) > 0 {
		d.Discover.Command = api.Command{"command"}
	}
	return d
}

// Load reads the one plugin in a file, for a sidecar. It runs with this process's environment.
func Load(file string) (Runner, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return Runner{}, fmt.Errorf("%w; name a file with a ConfigManagementPlugin", err)
	}
	objects := config.Check(file, data)
	if err := objects.Problems.Err(); err != nil || len(objects.Plugins) != 1 {
		return Runner{}, cmp.Or(err, fmt.Errorf("%s defines %d plugins; give each sidecar a file with one", file, len(objects.Plugins)))
	}
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LISTEN_") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
	})
	return Runner{Plugin: slices.Collect(maps.Values(objects.Plugins))[0], Env: env, Scratch: os.TempDir()}, nil
}

// Serve answers on a socket until ctx ends. The socket's file stays, so that the daemon knows that a plugin is down.
func (r Runner) Serve(ctx context.Context, socket string, log *slog.Logger) error {
	listener, err := listen(ctx, socket)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+routeDescribe, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(r.describe()) })
	mux.HandleFunc("POST "+routeRun, func(w http.ResponseWriter, req *http.Request) {
		var order Order
		var output []byte
		body := bufio.NewReader(req.Body)
		line, err := body.ReadBytes('\n')
		if err = cmp.Or(err, json.Unmarshal(line, &order)); err == nil && (!order.Match || len(r.Discover.Command) > 0) {
			output, err = r.Run(req.Context(), order, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		// With its length, an answer that is cut short cannot pass for a whole one.
		w.Header().Set("Content-Length", strconv.Itoa(len(output)))
		_, _ = w.Write(output)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	log.Info("serving", "plugin", r.Name, "socket", socket)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		// The runs have been told to stop, and must clean up.
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*grace)
		defer cancel()
		return server.Shutdown(patience)
	}
}

func listen(ctx context.Context, socket string) (net.Listener, error) {
	if given, _ := activation.Listeners(); len(given) == 1 && given[0] != nil {
		return given[0], nil
	}
	if info, err := os.Lstat(socket); err == nil {
		if _, down := (sidecar{socket}).describe(ctx); down == nil || info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s is in use, or is no socket; choose another with --socket", socket)
		}
		_ = os.Remove(socket)
	}
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, fmt.Errorf("%w; choose another path with --socket", err)
	}
	defer syscall.Umask(syscall.Umask(0o117))
	listener, err := control.WithAddress(socket, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, fmt.Errorf("%w; choose another path with --socket", err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// sidecar is the daemon's end of a socket.
type sidecar struct{ socket string }

func (s sidecar) call(ctx context.Context, method, route string, body io.Reader) ([]byte, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return control.WithAddress(s.socket, func(address string) (net.Conn, error) { return (&net.Dialer{}).DialContext(ctx, "unix", address) })
	}}}
	req, err := http.NewRequestWithContext(ctx, method, "http://plugin"+route, body)
	if err != nil {
		return nil, err
	}
	var data []byte
	response, err := client.Do(req)
	if err == nil {
		defer response.Body.Close()
		data, err = io.ReadAll(io.LimitReader(response.Body, maxOutput+1))
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("its socket %s is closed to this user; let reckon's user write to it", s.socket)
	case err != nil || len(data) > maxOutput:
		return nil, fmt.Errorf("its sidecar at %s is down; start it, or remove the socket if the plugin is no longer wanted", s.socket)
	case response.StatusCode != http.StatusOK:
		return nil, errors.New(strings.TrimSpace(string(data)))
	}
	return data, nil
}

func (s sidecar) describe(ctx context.Context) (d Description, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	data, err := s.call(ctx, http.MethodGet, routeDescribe, nil)
	if err == nil && (json.Unmarshal(data, &d) != nil || d.Name == "") {
		err = fmt.Errorf("what listens at %s is not 'reckon plugin serve'; replace it", s.socket)
	}
	return d, err
}

func (s sidecar) Run(ctx context.Context, order Order, archive io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, order.Timeout+3*grace)
	defer cancel()
	line, _ := json.Marshal(order) // It holds only plain values.
	return s.call(ctx, http.MethodPost, routeRun, io.MultiReader(bytes.NewReader(append(line, '\n')), archive))
}

package plugin

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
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

// A sidecar answers GET /v1/plugin with a Description. The body of POST /v1/run is an Invocation
// on one line and then a tar archive. Its answer is the plugin's output, or 422 with an error.
const (
	routeDescribe = "/v1/plugin"
	routeRun      = "/v1/run"
)

const (
	readHeaderTimeout = 10 * time.Second
	// cleanupTime is how long a run that has been told to stop may take to end and to remove its files.
	cleanupTime = 3 * killDelay
	// socketUmask lets only the sidecar's user and group connect.
	socketUmask = 0o117
)

// Description is what the daemon needs to know of a plugin. A sidecar's commands stay its own.
type Description struct {
	Name string `json:"name"`
	// Discover has a placeholder in place of a command.
	Discover api.Discovery `json:"discover"`
	Public   bool          `json:"public"`
	// Digest changes with the definition.
	Digest string `json:"digest"`
}

func (r Runner) describe() Description {
	definition, _ := json.Marshal(r.Plugin) // It holds only plain values.
	d := Description{
		Name:     r.Name,
		Discover: r.Discover,
		Public:   r.Public,
		Digest:   fmt.Sprintf("%.8x", sha256.Sum256(definition)),
	}
	if len(d.Discover.Command) > 0 {
		d.Discover.Command = api.Command{"command"}
	}
	return d
}

// Load reads the one plugin in a file, for a sidecar. The plugin runs with this process's environment.
func Load(file string) (Runner, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return Runner{}, fmt.Errorf("%w; name a file with a ConfigManagementPlugin", err)
	}
	objects := config.Check(file, data)
	if err := objects.Problems.Err(); err != nil {
		return Runner{}, err
	}
	plugins := slices.Collect(maps.Values(objects.Plugins))
	if len(plugins) != 1 {
		return Runner{}, fmt.Errorf("%s defines %d plugins; give each sidecar a file with one", file, len(plugins))
	}

	// systemd's variables are meant for the sidecar itself.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LISTEN_") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
	})
	return Runner{Plugin: plugins[0], Env: env, Scratch: os.TempDir()}, nil
}

// Serve answers on a socket until ctx ends. The socket's file stays, so that the daemon knows that a plugin is down.
func (r Runner) Serve(ctx context.Context, socket string, log *slog.Logger) error {
	listener, err := listen(ctx, socket)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+routeDescribe, r.handleDescribe)
	mux.HandleFunc("POST "+routeRun, r.handleRun)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: readHeaderTimeout,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}

	log.Info("serving", "plugin", r.Name, "socket", socket)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	// The end of ctx has told the runs to stop.
	shutdown, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	return server.Shutdown(shutdown)
}

func (r Runner) handleDescribe(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(r.describe()) // It fails only if the daemon has hung up.
}

func (r Runner) handleRun(w http.ResponseWriter, req *http.Request) {
	output, err := r.runRequest(req)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}

	// With its length, an answer that is cut short cannot pass for a whole one.
	w.Header().Set("Content-Length", strconv.Itoa(len(output)))
	_, _ = w.Write(output) //nolint:gosec // The reader is the daemon, not a browser.
}

func (r Runner) runRequest(req *http.Request) ([]byte, error) {
	body := bufio.NewReader(req.Body)
	line, err := body.ReadBytes('\n')
	if err != nil {
		return nil, err
	}
	var invocation Invocation
	if err := json.Unmarshal(line, &invocation); err != nil {
		return nil, err
	}

	if invocation.Match && len(r.Discover.Command) == 0 {
		return nil, nil
	}
	return r.Run(req.Context(), invocation, body)
}

// listen takes the socket from systemd if that has passed one, and otherwise makes it.
func listen(ctx context.Context, socket string) (net.Listener, error) {
	if given, err := activation.Listeners(); err == nil && len(given) == 1 && given[0] != nil {
		return given[0], nil
	}

	if info, err := os.Lstat(socket); err == nil {
		if err := removeStaleSocket(ctx, socket, info); err != nil {
			return nil, err
		}
	}
	listener, err := listenUnix(socket)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another path with --socket", err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// removeStaleSocket removes the socket that an earlier sidecar has left, unless that one still answers.
func removeStaleSocket(ctx context.Context, socket string, info fs.FileInfo) error {
	_, err := sidecarClient{socket: socket}.describe(ctx)
	if err == nil || info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s is in use, or is no socket; choose another with --socket", socket)
	}
	_ = os.Remove(socket) // If it stays, listening fails and says why.
	return nil
}

func listenUnix(socket string) (*net.UnixListener, error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, err
	}

	previous := syscall.Umask(socketUmask)
	defer syscall.Umask(previous)
	return control.WithAddress(socket, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
}

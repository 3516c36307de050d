package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/progress"
)

// Serve answers on the socket until stop is called, and ends the requests in
// flight when ctx does. The caller holds the state lock, so a socket that is
// there already is a dead one.
func Serve(ctx context.Context, socket string, operator Operator) (stop func(), err error) {
	listener, err := listen(socket)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", socket, err)
	}
	mux := http.NewServeMux()
	route(mux, routeRefresh, operator.Refresh)
	route(mux, routeSync, operator.Sync)
	route(mux, routeSuspend, operator.Suspend)
	route(mux, routeImport, operator.Import)
	route(mux, routeCanary, operator.Canary)
	route(mux, routeWait, operator.Wait)
	route(mux, routeRemove, operator.Remove)
	route(mux, routeAccept, operator.Accept)
	route(mux, routeCordon, operator.Cordon)
	route(mux, routeCompact, operator.Compact)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener) }()
	return func() {
		_ = os.Remove(socket)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = server.Shutdown(grace)
	}, nil
}

// listen binds inside the private folder and then moves the socket into place,
// so that there is no moment at which anyone else may connect.
func listen(socket string) (net.Listener, error) {
	hidden := filepath.Join(filepath.Dir(socket), "private", "sock")
	_ = os.Remove(hidden)
	listener, err := WithAddress(hidden, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := errors.Join(os.Chmod(hidden, 0o600), os.Rename(hidden, socket)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func route[Request, Result any](mux *http.ServeMux, path string, handle func(context.Context, Request) (Result, error)) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		send := func(l line[Result]) {
			// A client that has gone away cancels the request's context.
			_ = json.NewEncoder(w).Encode(l)
			_ = http.NewResponseController(w).Flush()
		}
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&request); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			send(line[Result]{Error: "read the request: " + err.Error()})
			return
		}
		lines, done := make(chan string, 1), make(chan line[Result], 1)
		ctx := progress.To(r.Context(), func(text string) {
			select {
			case lines <- text:
			default:
			}
		})
		go func() {
			if result, err := handle(ctx, request); err != nil {
				done <- line[Result]{Error: err.Error()}
			} else {
				done <- line[Result]{Result: &result}
			}
		}()
		for {
			select {
			case text := <-lines:
				send(line[Result]{Progress: text})
			case last := <-done:
				send(last)
				return
			}
		}
	})
}

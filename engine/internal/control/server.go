package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/progress"
)

const (
	readHeaderTimeout = 10 * time.Second
	// shutdownGrace is how long a stopping server waits for the requests in flight.
	shutdownGrace    = 5 * time.Second
	maxRequestSize   = 1 << 20
	uploadBufferSize = 64 << 10
	responseType     = "application/x-ndjson"
)

// Serve answers on the socket until stop is called. Requests in flight are cancelled when ctx ends.
// The caller holds the state folder's lock, so a socket that exists already is stale, and is replaced.
func Serve(ctx context.Context, socket string, operator Operator) (stop func(), err error) {
	listener, err := listen(socket)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", socket, err)
	}
	server := &http.Server{
		Handler:           routes(operator),
		ReadHeaderTimeout: readHeaderTimeout,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = server.Serve(listener) }()

	return func() {
		_ = os.Remove(socket)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		_ = server.Shutdown(grace)
	}, nil
}

func routes(operator Operator) *http.ServeMux {
	mux := http.NewServeMux()
	route(mux, routeRefresh, operator.Refresh)
	route(mux, routeSync, operator.Sync)
	route(mux, routeSuspend, operator.Suspend)
	route(mux, routeImport, operator.Import)
	mux.Handle("POST "+routeUpload, uploadHandler(operator.Import))
	route(mux, routeCanary, operator.Canary)
	route(mux, routeWait, operator.Wait)
	route(mux, routeRemove, operator.Remove)
	route(mux, routeAccept, operator.Accept)
	route(mux, routeCordon, operator.Cordon)
	route(mux, routeCompact, operator.Compact)
	return mux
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

// handler is one method of an Operator.
type handler[Request, Result any] func(context.Context, Request) (Result, error)

func route[Request, Result any](mux *http.ServeMux, path string, handle handler[Request, Result]) {
	mux.Handle("POST "+path, handle)
}

func (h handler[Request, Result]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request Request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize)).Decode(&request); err != nil {
		refuse(w, err)
		return
	}
	h.answer(w, r, request)
}

// uploadHandler imports the bundle that follows the request.
type uploadHandler handler[Import, Imported]

func (h uploadHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request Import
	body := bufio.NewReaderSize(r.Body, uploadBufferSize)
	text, err := body.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(text, &request)
	}
	if err == nil {
		// Progress goes out while the bundle is still coming in.
		err = http.NewResponseController(w).EnableFullDuplex()
	}
	if err != nil {
		refuse(w, err)
		return
	}

	request.Content = body
	handler[Import, Imported](h).answer(w, r, request)
	// A client whose upload is cut off may lose the answer. It hangs up itself once it has read that.
	_, _ = io.Copy(io.Discard, body)
}

func refuse(w http.ResponseWriter, err error) {
	w.Header().Set("Content-Type", responseType)
	w.WriteHeader(http.StatusBadRequest)
	send(w, line[struct{}]{Error: "read the request: " + err.Error()})
}

// answer streams the progress of one call, and then its result.
func (h handler[Request, Result]) answer(w http.ResponseWriter, r *http.Request, request Request) {
	w.Header().Set("Content-Type", responseType)

	// Progress is dropped while the client is slow to read it, so that the work never waits.
	reports := make(chan string, 1)
	ctx := progress.To(r.Context(), func(text string) {
		select {
		case reports <- text:
		default:
		}
	})
	done := make(chan line[Result], 1)
	go func() { done <- h.call(ctx, request) }()

	for {
		select {
		case text := <-reports:
			send(w, line[Result]{Progress: text})
		case last := <-done:
			send(w, last)
			return
		}
	}
}

// call returns the last line of a response. It turns a panic into an error, because it runs in a goroutine of its
// own, where net/http does not recover and a panic would end the daemon.
func (h handler[Request, Result]) call(ctx context.Context, request Request) line[Result] {
	var result Result
	err := panics.Call(func() (err error) {
		result, err = h(ctx, request)
		return err
	})
	if err != nil {
		return line[Result]{Error: err.Error()}
	}
	return line[Result]{Result: &result}
}

// send ignores an error of the connection, since a client that has gone away cancels the request's context.
func send[Result any](w http.ResponseWriter, l line[Result]) {
	data, err := json.Marshal(l)
	if err != nil {
		send(w, line[Result]{Error: "encode the result: " + err.Error()})
		return
	}
	_, _ = w.Write(append(data, '\n'))
	_ = http.NewResponseController(w).Flush()
}

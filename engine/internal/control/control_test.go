package control

import (
	"context"
	"errors"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/test/check"
)

// fakeOperator answers Accept with a function. It implements no other method.
type fakeOperator struct {
	Operator
	accept func(context.Context, Accept) (bool, error)
}

func (o fakeOperator) Accept(ctx context.Context, r Accept) (bool, error) { return o.accept(ctx, r) }

// serve starts a server in a new folder of a name, and returns its client and its socket.
func serve(t *testing.T, folder string, accept func(context.Context, Accept) (bool, error)) (*Client, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), folder)
	check.OK(t, os.MkdirAll(filepath.Join(dir, "private"), 0o700))
	socket := filepath.Join(dir, "reckon.sock")
	t.Cleanup(check.Must(Serve(t.Context(), socket, fakeOperator{accept: accept}))(t))
	return check.Must(Dial(t.Context(), socket))(t), socket
}

func acceptByName(_ context.Context, r Accept) (bool, error) {
	switch r.Target {
	case "panics":
		panic("a bug")
	case "fails":
		return false, errors.New("no such target")
	}
	return true, nil
}

func TestAFaultReachesOnlyItsCaller(t *testing.T) {
	client, _ := serve(t, "state", acceptByName)
	tests := map[string]string{"panics": "internal error: a bug", "fails": "no such target"}
	for target, want := range tests {
		_, err := client.Accept(t.Context(), Accept{Target: target})
		check.Fails(t, err, want)
		check.Equal(t, "the next result", check.Must(client.Accept(t.Context(), Accept{}))(t), true)
	}
}

func TestTheSocketIsPrivateAtAnyLengthOfPath(t *testing.T) {
	for _, folder := range []string{"s", strings.Repeat("s", 2*maxAddress)} {
		client, socket := serve(t, folder, acceptByName)
		check.Must(client.Accept(t.Context(), Accept{}))(t)
		check.Equal(t, "the mode", check.Must(os.Stat(socket))(t).Mode().Perm(), 0o600)
	}
}

func TestProgressArrivesAndCancellingEndsTheWork(t *testing.T) {
	ended := make(chan struct{})
	client, _ := serve(t, "state", func(ctx context.Context, _ Accept) (bool, error) {
		defer close(ended)
		progress.Report(ctx, "halfway")
		<-ctx.Done()
		return false, ctx.Err()
	})

	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	ctx = progress.To(ctx, func(text string) { cancel(errors.New("interrupted at " + text)) })
	_, err := client.Accept(ctx, Accept{})
	check.Fails(t, err, "interrupted at halfway")
	<-ended
}

func TestAnUnknownRouteMeansAnOlderDaemon(t *testing.T) {
	client, _ := serve(t, "state", acceptByName)
	_, err := post[bool](t.Context(), client, "/v1/new", Accept{})
	check.Fails(t, err, "older than this command", "/v1/new")
}

func TestAResponseWithNoLastLineIsAnError(t *testing.T) {
	_, err := receive[bool](t.Context(), strings.NewReader(`{"progress": "halfway"}`))
	check.Fails(t, err, "stopped before it answered")
}

func TestAResultThatCannotBeEncodedIsAnError(t *testing.T) {
	response := httptest.NewRecorder()
	send(response, line[float64]{Result: new(math.NaN())})
	_, err := receive[float64](t.Context(), response.Body)
	check.Fails(t, err, "encode the result")
}

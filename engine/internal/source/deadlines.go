package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// Deadlines bound each network call. A fetch over a slow link may take long, as long as bytes keep coming.
type Deadlines struct {
	// Silence is how long a server may send nothing.
	Silence time.Duration
	// List bounds a listing of refs or a small download, and Fetch any other transfer.
	List, Fetch time.Duration
}

// DefaultDeadlines suit a slow, lossy link.
var DefaultDeadlines = Deadlines{Silence: 20 * time.Second, List: 2 * time.Minute, Fetch: 30 * time.Minute}

// watchdog ends a network call that has gone silent. It travels in the call's context,
// because the readers that feed it are made deep inside go-git and the registry client.
type watchdog struct {
	silence time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
}

type watchdogKey struct{}

// run runs call for at most total, and ends it early if its watched readers get nothing for d.Silence.
func (d Deadlines) run(ctx context.Context, total time.Duration, call func(context.Context) error) error {
	ctx, cancelTimeout := context.WithTimeoutCause(ctx, total, fmt.Errorf("not finished after %s", total))
	defer cancelTimeout()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	timer := time.AfterFunc(d.Silence, func() { cancel(fmt.Errorf("the server was silent for %s", d.Silence)) })
	defer timer.Stop()

	dog := &watchdog{silence: d.Silence, timer: timer, cancel: cancel}
	err := call(context.WithValue(ctx, watchdogKey{}, dog))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// watchedReader tells a watchdog of each arrival, and counts the bytes.
type watchedReader struct {
	reader   io.Reader
	dog      *watchdog
	received *atomic.Int64
	// cancelOnError makes a read error the outcome of the whole call.
	cancelOnError bool
}

// watchStream connects a reader to the watchdog of ctx, if that has one.
func watchStream(ctx context.Context, r io.Reader, received *atomic.Int64) io.Reader {
	if dog, ok := ctx.Value(watchdogKey{}).(*watchdog); ok {
		return watchedReader{reader: r, dog: dog, received: received}
	}
	return r
}

// watchBody is watchStream for an HTTP response. If that is cut short, the call ends with
// the real cause, because go-git would report the response as malformed.
func watchBody(ctx context.Context, r io.Reader, received *atomic.Int64) io.Reader {
	if dog, ok := ctx.Value(watchdogKey{}).(*watchdog); ok {
		return watchedReader{reader: r, dog: dog, received: received, cancelOnError: true}
	}
	return r
}

func (w watchedReader) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	if n > 0 {
		w.dog.timer.Reset(w.dog.silence)
		w.received.Add(int64(n))
	}
	if w.cancelOnError && err != nil && !errors.Is(err, io.EOF) {
		w.dog.cancel(err)
	}
	return n, err
}

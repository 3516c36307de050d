package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// Deadlines bound each network call. A slow link may take long over a fetch, so
// long as bytes keep coming.
type Deadlines struct {
	Silence, List, Fetch time.Duration
}

// DefaultDeadlines suit a slow, lossy link.
var DefaultDeadlines = Deadlines{Silence: 20 * time.Second, List: 2 * time.Minute, Fetch: 30 * time.Minute}

type heardKey struct{}

// within runs call under a deadline, and ends it early if no reader made by
// listen hears anything for a while.
func within(ctx context.Context, total, silence time.Duration, call func(context.Context) error) error {
	ctx, expire := context.WithTimeoutCause(ctx, total, fmt.Errorf("not finished after %s", total))
	defer expire()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(silence, func() { cancel(fmt.Errorf("the server was silent for %s", silence)) })
	defer timer.Stop()

	err := call(context.WithValue(ctx, heardKey{}, func(err error) {
		if timer.Reset(silence); err != nil {
			cancel(err)
		}
	}))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

type listener struct {
	io.Reader
	heard func(error)
	meter *atomic.Int64
}

func listen(ctx context.Context, r io.Reader, meter *atomic.Int64) io.Reader {
	if heard, ok := ctx.Value(heardKey{}).(func(error)); ok {
		return listener{r, heard, meter}
	}
	return r
}

func (l listener) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if n > 0 {
		l.heard(nil)
		l.meter.Add(int64(n))
	}
	return n, err
}

// wholeAnswer ends the call with the cause if an answer is cut short, which go-git would take for one that is malformed.
type wholeAnswer struct{ io.Reader }

func (w wholeAnswer) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if l, ok := w.Reader.(listener); ok && err != nil && !errors.Is(err, io.EOF) {
		l.heard(err)
	}
	return n, err
}

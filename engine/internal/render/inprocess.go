package render

import (
	"bytes"
	"context"
	"encoding/gob"
	"sync"
)

// NewInProcess returns a renderer that does a worker's work in the calling goroutine, for simulations that run under
// testing/synctest. It starts no process and no goroutine.
//
// It is only for files that the caller trusts. It has no time or memory limit, it does not keep Kustomize from the
// network, and a kustomization's own OpenAPI schema is visible to other renders that run at the same time.
func NewInProcess(version string) *Renderer {
	return &Renderer{version: version, runner: inProcess{}}
}

// inProcessMu lets one render compute at a time, as in a worker, because Helm and Kustomize need global state.
var inProcessMu sync.Mutex

type inProcess struct{}

func (inProcess) prepare() {}

func (inProcess) close() {}

func (inProcess) run(ctx context.Context, job Job, rec *recorder) (Output, error) {
	wire := newLoopback()
	if err := roundTrip(wire, &job); err != nil {
		return Output{}, err
	}

	ask := func(q question) answer {
		// An answer may take simulated time, which stands still while any goroutine waits for a mutex.
		ownCluster := clusterHasAPI
		inProcessMu.Unlock()
		defer func() {
			inProcessMu.Lock()
			clusterHasAPI = ownCluster
		}()

		if ctx.Err() != nil {
			return answer{Err: context.Cause(ctx).Error()}
		}
		a := rec.answer(q)
		if err := roundTrip(wire, &a); err != nil {
			return answer{Err: err.Error()}
		}
		return a
	}

	inProcessMu.Lock()
	done := work(job, newFiles(ask))
	inProcessMu.Unlock()

	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx)
	}
	if err := roundTrip(wire, &done); err != nil {
		return Output{}, err
	}
	return done.unpack()
}

// loopback is a gob stream whose two ends are in this process.
type loopback struct {
	send    *gob.Encoder
	receive *gob.Decoder
}

func newLoopback() loopback {
	var buffer bytes.Buffer
	return loopback{send: gob.NewEncoder(&buffer), receive: gob.NewDecoder(&buffer)}
}

// roundTrip replaces a value by what the other end of a worker's pipe would see: a copy that shares no memory, and
// in which empty slices are nil.
func roundTrip[T any](wire loopback, value *T) error {
	if err := wire.send.Encode(value); err != nil {
		return err
	}
	var zero T
	*value = zero
	return wire.receive.Decode(value)
}

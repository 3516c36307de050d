package render

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

// newPatientPool returns a pool that keeps its idle worker for as long as a test lasts.
func newPatientPool(t *testing.T) *pool {
	t.Helper()
	limits := DefaultLimits
	limits.Idle = time.Hour
	p := newPool(limits)
	t.Cleanup(p.close)
	return p
}

func checkRenders(t *testing.T, p *pool) {
	t.Helper()
	files := tree{"shop/a.yaml": configMap("a")}
	job := Job{App: "shop", Sources: []Source{{Path: "shop", Tool: "{}"}}}
	output := check.Must(p.run(t.Context(), job, newRecorder(files)))(t)
	check.Equal(t, "the objects", len(output.Objects), 1)
}

func TestAWorkerThatWasKilledWhileIdleIsReplaced(t *testing.T) {
	p := newPatientPool(t)
	p.prepare()
	p.idle.kill()
	for !p.idle.hasEnded() {
		time.Sleep(time.Millisecond)
	}
	checkRenders(t, p)
}

func TestAPreparedWorkerIsTheOneThatRenders(t *testing.T) {
	p := newPatientPool(t)
	p.prepare()
	prepared := p.idle
	if prepared == nil {
		t.Fatal("no worker has been started")
	}
	p.prepare()
	check.Equal(t, "whether a second call has kept the worker", p.idle == prepared, true)

	checkRenders(t, p)
	check.Equal(t, "whether the render has used it", p.idle == prepared, true)
}

func TestNoWorkerIsPreparedBesideABusyOne(t *testing.T) {
	p := newPatientPool(t)
	release := check.Must(p.slots.acquire(t.Context()))(t)
	defer release()

	p.prepare()
	check.Equal(t, "whether a worker has been started", p.idle != nil, false)
}

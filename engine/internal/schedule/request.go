package schedule

import (
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Request asks for one comparison.
type Request struct {
	Level model.Level
	// At is when it was asked for. A listing begun since then can answer it.
	At time.Time
	// Fresh refuses a cluster observation from before At.
	Fresh bool
	// Hard renders again even if no input changed.
	Hard bool
	// Secrets reads secrets again though no revision has moved.
	Secrets bool
	// AcceptImport lets an import answer for a remote that is away, even once the import has been applied.
	AcceptImport bool
	// Woken marks a request that an event made, and no poll or command. It is recorded only if something changed.
	Woken bool
	// Scheduled marks a request that many applications get at once, as from a schedule. Its jobs wait their turn.
	Scheduled bool
}

// Now returns a request that accepts nothing older than itself.
func Now(level model.Level) Request { return Request{Level: level, At: time.Now(), Fresh: true} }

// Poll is Now for a request that many applications get at once.
func Poll(level model.Level) Request {
	return Request{Level: level, At: time.Now(), Fresh: true, Scheduled: true}
}

// Wake returns the request that an event makes.
func Wake() Request { return Request{Level: model.Recent, At: time.Now(), Woken: true} }

// Merge returns one request whose answer will do for both.
func (r Request) Merge(other Request) Request {
	if other.At.After(r.At) {
		r.At = other.At
	}
	if other.Level == model.Latest {
		r.Level = model.Latest
	}
	r.Fresh = r.Fresh || other.Fresh
	r.Hard = r.Hard || other.Hard
	r.Secrets = r.Secrets || other.Secrets
	r.AcceptImport = r.AcceptImport && other.AcceptImport
	r.Woken = r.Woken && other.Woken
	r.Scheduled = r.Scheduled && other.Scheduled
	return r
}

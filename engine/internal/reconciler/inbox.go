package reconciler

import (
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// message is something that has happened. deliver runs in the reconciler's goroutine.
type message interface {
	deliver(r *Reconciler)
}

// inbox holds the messages for one reconciler. It has no bound, so that no
// application ever waits for another. It is safe for concurrent use.
type inbox struct {
	activity *schedule.Activity
	ready    chan struct{}

	mu       sync.Mutex
	messages []message
	closed   bool
}

func newInbox(activity *schedule.Activity) *inbox {
	return &inbox{activity: activity, ready: make(chan struct{}, 1)}
}

// post adds a message, unless the reconciler has stopped.
func (in *inbox) post(m message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return
	}
	if len(in.messages) == 0 {
		in.activity.Begin()
		schedule.Signal(in.ready)
	}
	in.messages = append(in.messages, m)
}

// receive waits for messages, and hands all that have come to handle.
func (in *inbox) receive(handle func([]message)) {
	<-in.ready
	in.mu.Lock()
	messages := in.messages
	in.messages = nil
	in.mu.Unlock()

	handle(messages)
	in.activity.End()
}

// close drops the messages that are left, and all later ones.
func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.messages) > 0 {
		in.activity.End()
	}
	in.messages, in.closed = nil, true
}

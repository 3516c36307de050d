package schedule

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// laneWidth is how many jobs of one lane run at once, as long as they are quick.
	laneWidth = 8
	// slowJobAfter is how long a job may keep the next one of its lane waiting. While other jobs of the lane keep
	// ending, the server is only busy, and more jobs would make it slower still. A job then has slowBusyJobAfter.
	slowJobAfter     = 500 * time.Millisecond
	slowBusyJobAfter = 3 * time.Second
)

// Lanes runs the jobs that a poll starts for all applications a few at a time. Jobs that wait for the same
// server share a lane, and gain nothing from all being under way at once; each would only hold its stack and its
// objects in memory. A slow job gives up its place, so the jobs behind it never wait for it to end.
//
// The zero value is ready to use. It is safe for concurrent use.
type Lanes[Key comparable] struct {
	mu    sync.Mutex
	lanes map[Key]*lane
}

type lane struct {
	waiting []*Job
	// workers counts the goroutines that have a place.
	workers int
	// lastEnd is when a job last ended that still had its place.
	lastEnd time.Time
}

// Job is a piece of work that has been put in a lane. It runs once.
type Job struct {
	// work is nil from the moment that it begins.
	work atomic.Pointer[func()]
}

// StartNow runs the job without waiting for its turn. It does nothing if the job is nil, or has begun.
func (j *Job) StartNow() {
	if j != nil && j.work.Load() != nil {
		go j.run()
	}
}

// run returns false if the job had begun already.
func (j *Job) run() bool {
	work := j.work.Swap(nil)
	if work == nil {
		return false
	}
	(*work)()
	return true
}

// Go does some work in another goroutine, after the jobs that came before it in a lane have begun.
func (l *Lanes[Key]) Go(key Key, work func()) *Job {
	job := &Job{}
	job.work.Store(&work)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes = map[Key]*lane{}
	}
	if l.lanes[key] == nil {
		l.lanes[key] = &lane{}
	}

	own := l.lanes[key]
	own.waiting = append(own.waiting, job)
	if own.workers < laneWidth {
		own.workers++
		go l.work(key)
	}
	return job
}

// work holds one place of a lane, until no job waits or a slow one makes it pass the place on.
func (l *Lanes[Key]) work(key Key) {
	for job := l.next(key); job != nil; job = l.next(key) {
		// Whichever sets this first has the place: the job's end, or the timer that finds it slow.
		var placeTaken atomic.Bool
		began := time.Now()
		timer := time.AfterFunc(slowJobAfter, func() { l.takeOverIfSlow(key, began, &placeTaken) })
		ran := job.run()
		timer.Stop()
		if placeTaken.Swap(true) {
			return
		}
		if ran {
			l.noteEnd(key)
		}
	}
}

// takeOverIfSlow takes the place of a job that is still running. If the lane is only busy, it looks again later.
func (l *Lanes[Key]) takeOverIfSlow(key Key, began time.Time, placeTaken *atomic.Bool) {
	if l.isMoving(key) && time.Since(began) < slowBusyJobAfter && !placeTaken.Load() {
		time.AfterFunc(slowJobAfter, func() { l.takeOverIfSlow(key, began, placeTaken) })
		return
	}
	if !placeTaken.Swap(true) {
		l.work(key)
	}
}

func (l *Lanes[Key]) noteEnd(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lanes[key].lastEnd = time.Now()
}

// isMoving reports whether a job of a lane has ended just now.
func (l *Lanes[Key]) isMoving(key Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.lanes[key]
	return own != nil && time.Since(own.lastEnd) < slowJobAfter
}

// next returns the job whose turn it is. If there is none, the caller has lost its place.
func (l *Lanes[Key]) next(key Key) *Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.lanes[key]
	if len(own.waiting) > 0 {
		job := own.waiting[0]
		own.waiting[0] = nil
		own.waiting = own.waiting[1:]
		return job
	}

	own.workers--
	if own.workers == 0 {
		delete(l.lanes, key)
	}
	return nil
}

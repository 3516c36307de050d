package reconciler

// Lane names the jobs of all applications that wait for the same thing. The zero Lane is none: its job starts at once.
type Lane struct {
	kind jobKind
	// server is the host of a source, or the name of a target.
	server string
}

type jobKind int

const (
	loadJob jobKind = iota + 1
	observationJob
	syncJob
	jobKinds
)

// laneFor returns the lane for a job that a schedule has caused. One for an event or an operator gets none.
func laneFor(req *request, kind jobKind, server string) Lane {
	if req.isUrgent() {
		return Lane{}
	}
	return Lane{kind: kind, server: server}
}

// sourceServer names where the application's first source comes from.
func (r *Reconciler) sourceServer() string {
	if sources := r.config.App.Sources; len(sources) > 0 {
		return sources[0].RepoURL.Host
	}
	return ""
}

// startJob runs work beside the goroutine, and delivers the message that it returns.
func (r *Reconciler) startJob(lane Lane, work func() message) {
	r.loop.jobs++
	r.deps.Activity.Begin()
	job := func() {
		defer r.deps.Activity.End()
		r.inbox.post(jobEnded{work()})
	}
	if lane == (Lane{}) {
		go job()
	} else {
		r.loop.queued[lane.kind] = r.deps.Lanes.Go(lane, job)
	}
}

// hurryQueuedJobs starts the jobs that still wait in a lane, if something urgent waits for them.
func (r *Reconciler) hurryQueuedJobs() {
	hasOperator := len(r.compares.fromOperators) > 0
	if !r.loop.halted() && !hasOperator && !r.compares.due.isUrgent() && !r.loads.due.isUrgent() {
		return
	}
	for _, job := range r.loop.queued {
		job.StartNow()
	}
}

type jobEnded struct{ result message }

func (m jobEnded) deliver(r *Reconciler) {
	r.loop.jobs--
	m.result.deliver(r)
}

package model

import "strings"

// Commit describes a git revision.
type Commit struct {
	SHA     string `json:"sha"`
	Author  string `json:"author,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Others holds the revisions of an application's further sources, with spaces between.
	Others string `json:"others,omitempty"`
}

// Revisions lists the revision of each source.
func (c Commit) Revisions() []string {
	return append([]string{}, strings.Fields(c.SHA+" "+c.Others)...)
}

// ShortSHA abbreviates a commit's hash for display. A chart's version stays whole.
func ShortSHA(sha string) string {
	const fullLength, shortLength = 40, 7
	if len(sha) == fullLength && !strings.Contains(sha, ".") {
		return sha[:shortLength]
	}
	const shortDigestLength = len("sha256:") + 12
	if strings.HasPrefix(sha, "sha256:") {
		return sha[:min(len(sha), shortDigestLength)]
	}
	return sha
}

// LastGood says how the cluster compares with the last revision that rendered,
// while the newest cannot be loaded.
type LastGood struct {
	Revision string     `json:"revision"`
	Sync     SyncStatus `json:"sync"`
}

// Outcome is what a comparison concluded about an application as a whole.
type Outcome struct {
	Target     string      `json:"target"`
	Sync       SyncStatus  `json:"sync"`
	Health     Health      `json:"health"`
	Revision   string      `json:"revision"`
	Revisions  []string    `json:"revisions"`
	LastGood   *LastGood   `json:"lastGood"`
	Error      string      `json:"error"`
	Conditions []Condition `json:"conditions"`
	// Unobserved is set when the cluster could not be read at all.
	Unobserved bool `json:"-"`
}

// Mask gives a resource the state that it has under this outcome. Resources are
// stored as compared with the last good revision, so an outage rewrites none.
func (o Outcome) Mask(r Resource) Resource {
	if o.Sync == SyncUnknown {
		r.Sync = SyncUnknown
	}
	if o.Unobserved {
		return Resource{ResourceKey: r.ResourceKey, Sync: SyncUnknown, Health: HealthUnknown}
	}
	return r
}

// Check identifies one comparison, apart from what it found.
type Check struct {
	App   string
	Level Level
	// Reconciled is set when a Latest comparison completed.
	Reconciled bool
}

// Finding is a comparison that found something new, with all that it changed.
type Finding struct {
	Check
	Outcome Outcome
	// Commit describes Outcome's revision, and LastGoodCommit its last good one.
	Commit, LastGoodCommit Commit
	Resources              []Resource
	// Causes are all that hold now, and Images all that the live objects name.
	Causes []Cause
	Images []string
	// HealthRevoked is set when the health that the last full sync seemed to bring has turned out to be none.
	HealthRevoked bool
	// NoRevisionRuns is set while the cluster matches neither the target nor the applied revision, as after a
	// repair by hand or a sync that failed half way. Its health then says nothing of either.
	NoRevisionRuns bool
	AppChange      AppChange
	// Receivers are to be told that the state has changed from Previous.
	Receivers []string
	Previous  *Summary
}

// Comparison is a line of history: Count comparisons with one outcome, the last
// of them at ObservedAt.
type Comparison struct {
	ID           int64  `json:"id"`
	App          string `json:"app"`
	Level        Level  `json:"level"`
	Since        Time   `json:"since"`
	ObservedAt   Time   `json:"observedAt"`
	ReconciledAt Time   `json:"reconciledAt"`
	Outcome
	Count int64 `json:"count"`
}

// OutcomeEnd says up to when the outcome of a line of history is known to have held.
type OutcomeEnd struct {
	At Time
	// StillHolds is set if At is the present, and a running daemon has found nothing else since.
	StillHolds bool
}

// Status is an application's state at one moment.
type Status struct {
	Name string `json:"name"`
	Outcome
	SyncedRevision string     `json:"syncedRevision"`
	ReconciledAt   Time       `json:"reconciledAt"`
	ObservedAt     Time       `json:"observedAt"`
	Resources      []Resource `json:"resources"`
	// LastHealthy is null if no revision has been Healthy.
	LastHealthy *LastHealthy `json:"lastHealthy"`
	Images      []string     `json:"images"`
	Causes      []Cause      `json:"causes"`
}

// Good reports whether the application is Synced and Healthy.
func (o Outcome) Good() bool { return o.Sync == Synced && o.Health == Healthy }

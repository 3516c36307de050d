package model

// Commit describes a git revision.
type Commit struct {
	SHA     string `json:"sha"`
	Author  string `json:"author,omitempty"`
	Subject string `json:"subject,omitempty"`
}

// ShortSHA abbreviates a revision for people.
func ShortSHA(sha string) string { return sha[:min(len(sha), 7)] }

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
	// Commits describes the revisions that Outcome names.
	Commits   []Commit
	Resources []Resource
	Memory    Memory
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

// Status is an application's state at one moment.
type Status struct {
	Name string `json:"name"`
	Outcome
	Revisions      []string   `json:"revisions"`
	SyncedRevision string     `json:"syncedRevision"`
	ReconciledAt   Time       `json:"reconciledAt"`
	ObservedAt     Time       `json:"observedAt"`
	Resources      []Resource `json:"resources"`
}

// Good reports whether the application is Synced and Healthy.
func (o Outcome) Good() bool { return o.Sync == Synced && o.Health == Healthy }

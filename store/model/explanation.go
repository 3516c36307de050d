package model

// LastHealthy is the last revision that ran Healthy, and the last time that it was seen to.
type LastHealthy struct {
	Revision string `json:"revision"`
	At       Time   `json:"at"`
}

// Explanation is all that the history can say about why an application was as it was at one moment.
type Explanation struct {
	Name string `json:"name"`
	Outcome
	// Since is when it last became, or ceased to be, Synced and Healthy.
	Since       Time         `json:"since"`
	ObservedAt  Time         `json:"observedAt"`
	Images      []string     `json:"images"`
	LastHealthy *LastHealthy `json:"lastHealthy"`
	// Resources lists those that are not both Synced and Healthy.
	Resources []Resource       `json:"resources"`
	Causes    []ExplainedCause `json:"causes"`
	// LastChange is the last sync that changed anything, or null. Changes is what it changed.
	LastChange *LastChange    `json:"lastChange"`
	Changes    []ObjectChange `json:"changes"`
	Try        []Advice       `json:"try"`
}

// ExplainedCause is a cause with the last lines that its container logged, if they were kept.
type ExplainedCause struct {
	Cause
	// RolledBack is set for a cause that an automatic rollback has ended.
	RolledBack bool   `json:"rolledBack"`
	Log        string `json:"log"`
}

// LastChange sums up a sync.
type LastChange struct {
	SyncID    int64   `json:"syncId"`
	Trigger   Trigger `json:"trigger"`
	Phase     Phase   `json:"phase"`
	StartedAt Time    `json:"startedAt"`
	// FinishedAt is null while it runs.
	FinishedAt Time   `json:"finishedAt"`
	Revision   string `json:"revision"`
	// Commits are those that changed its objects, oldest first. If none is known, it is the sync's own revision.
	Commits []Commit `json:"commits"`
}

// ObjectChange is what a sync did to one object.
type ObjectChange struct {
	ResourceKey
	Action Action        `json:"action"`
	Fields []FieldChange `json:"fields"`
}

// Advice is a command to try.
type Advice struct {
	Command string `json:"command"`
	Why     string `json:"why"`
}

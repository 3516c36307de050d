package model

// Definition is a line of 'reckon app list': what an application deploys, and its last recorded state.
// Of one that a parent or an ApplicationSet makes, only the name and the state are known.
type Definition struct {
	Name      string          `json:"name"`
	Sources   []DefinedSource `json:"sources"`
	Namespace string          `json:"namespace"`
	Automated *bool           `json:"automated"`
	// PausedBy is the condition that holds its automation back, if it is pinned or suspended.
	PausedBy ConditionType `json:"pausedBy,omitempty"`
	// File is where it is defined.
	File   string     `json:"file"`
	Sync   SyncStatus `json:"sync"`
	Health Health     `json:"health"`
}

// DefinedSource is a source as an Application names it.
type DefinedSource struct {
	RepoURL        string `json:"repoURL"`
	Path           string `json:"path"`
	Chart          string `json:"chart"`
	TargetRevision string `json:"targetRevision"`
}

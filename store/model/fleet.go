package model

// SiteProfile is what a site says of itself.
type SiteProfile struct {
	Labels  map[string]string `json:"labels"`
	Version string            `json:"version"`
}

// Site is a node as a hub knows it.
type Site struct {
	Name string `json:"name"`
	SiteProfile
	// LastReportAt is by the hub's clock. It is zero if the site has enrolled and not reported yet.
	LastReportAt Time `json:"lastReportAt"`
	Stale        bool `json:"stale"`
	// ByFile is set if the last report was an imported file.
	ByFile bool `json:"byFile"`
	// CatchingUp is set while the site has history that it has not sent yet.
	CatchingUp bool `json:"catchingUp"`
	// Applications counts the site's applications, and Failing those last known not to be Synced and Healthy.
	Applications int `json:"applications"`
	Failing      int `json:"failing"`
	// Problem is why the hub has lately refused a report in the site's name.
	Problem string       `json:"problem"`
	Gaps    []HistoryGap `json:"gaps"`
}

// SiteSummary is what a list of the whole fleet needs of a site, now or at a past time.
type SiteSummary struct {
	Name   string
	Labels map[string]string
	// Stale is set for a past time if the hub knows nothing of the site then.
	Stale        bool
	LastReportAt Time
	// Applications counts all of them. Among those, StaleApps were not being compared, and UnknownApps have
	// CategoryUnknown.
	Applications, StaleApps, UnknownApps int
	// NeedAttention names the applications that have CategoryAttention, and are not stale.
	NeedAttention []string
}

// ImageUse counts the sites whose applications name an image. StaleSites are among Sites.
type ImageUse struct {
	Image             string
	Sites, StaleSites int
}

// HistoryGap is a time, by a site's clock, whose records its retention deleted before the hub had them.
// Since is zero if the hub has nothing older.
type HistoryGap struct {
	Since Time `json:"since"`
	Until Time `json:"until"`
}

// AppSummary is a Status without its resources, as a site reports it.
type AppSummary struct {
	Name string `json:"name"`
	Outcome
	SyncedRevision string       `json:"syncedRevision"`
	ReconciledAt   Time         `json:"reconciledAt"`
	ObservedAt     Time         `json:"observedAt"`
	LastHealthy    *LastHealthy `json:"lastHealthy"`
	Images         []string     `json:"images"`
	Causes         []Cause      `json:"causes"`
	// Overdue is set if the site had stopped comparing the application when it reported.
	Overdue bool `json:"overdue"`
}

// FromSite says where a line of a hub's listing comes from, and whether that is too long ago to be trusted.
type FromSite struct {
	Site         string `json:"site"`
	Stale        bool   `json:"stale"`
	LastReportAt Time   `json:"lastReportAt"`
}

// SiteStatus is the last known state of an application at a site.
type SiteStatus struct {
	FromSite
	AppSummary
}

// SiteSync is a sync at a site.
type SiteSync struct {
	FromSite
	Sync
}

// SiteDrift is a drift record of a site.
type SiteDrift struct {
	FromSite
	Drift
}

// TokenUse says what a hub's token allows.
type TokenUse string

// A token enrols sites, or reads.
const (
	EnrolToken TokenUse = "enrol"
	ReadToken  TokenUse = "read"
)

// Token describes one of a hub's tokens. The hub cannot give the token itself, since it keeps only a hash.
type Token struct {
	ID        string   `json:"id"`
	Use       TokenUse `json:"use"`
	Note      string   `json:"note"`
	CreatedAt Time     `json:"createdAt"`
	RevokedAt Time     `json:"revokedAt"`
	// Sites counts the sites that have enrolled with it.
	Sites int `json:"sites"`
}

// HubSettings holds what all of a hub's servers and commands must agree on.
type HubSettings struct {
	// MissedReports is how many reports a site may miss before it is stale.
	MissedReports int `json:"missedReports"`
	// FileStaleSeconds is how long a site that reports by file stays fresh.
	FileStaleSeconds int64 `json:"fileStaleSeconds"`
	// KeepSeconds is how long the hub keeps a record that has ended.
	KeepSeconds int64 `json:"keepSeconds"`
}

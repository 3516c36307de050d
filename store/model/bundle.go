package model

// BundleSummary is what 'reckon bundle inspect' shows.
type BundleSummary struct {
	// ID is the digest of the bundle's manifest.
	ID        string `json:"id"`
	Format    int    `json:"format"`
	CreatedAt Time   `json:"createdAt"`
	// Bytes is the size of all Pieces, which are its files.
	Bytes  int64    `json:"bytes"`
	Pieces []string `json:"pieces"`
	// Signed is set if it has a signature. If the configuration has keys, Signer is the one that made it,
	// or Untrusted says why there is none.
	Signed    bool   `json:"signed"`
	Signer    string `json:"signer"`
	Untrusted string `json:"untrusted"`
	// Follows is the id of the bundle that must be imported first, and FollowsName what its file was called.
	Follows     string `json:"follows"`
	FollowsName string `json:"followsName"`

	Applications []string       `json:"applications"`
	Repositories []BundledRepo  `json:"repositories"`
	Charts       []BundledChart `json:"charts"`
	Images       []BundledImage `json:"images"`
}

// BundledRepo is a git repository in a bundle.
type BundledRepo struct {
	URL string `json:"url"`
	// Refs holds the commit of each ref. Requires lists the commits that the node must have already.
	Refs     map[string]string `json:"refs"`
	Commits  []string          `json:"commits"`
	Requires []string          `json:"requires"`
}

// BundledChart is a version of a chart in a bundle.
type BundledChart struct {
	Repo    string `json:"repo"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Carried is false if an earlier bundle has it.
	Carried bool `json:"carried"`
}

// HeldImage is an image that a bundle brings to a node.
type HeldImage struct {
	Image  string `json:"image"`
	Digest string `json:"digest"`
	// Bytes counts all its layers, also those that it shares with other images.
	Bytes        int64    `json:"bytes"`
	Applications []string `json:"applications"`
	Platforms    []string `json:"platforms"`
	// Incomplete is set if the node has lost some of its files.
	Incomplete bool `json:"incomplete"`
}

// BundledImage is an image that a bundle's applications need. It has only its name if the bundle does not bring it.
type BundledImage struct {
	HeldImage
	// CarriedBytes is how much of it is in this bundle. An earlier one has the rest.
	CarriedBytes int64 `json:"carriedBytes"`
}

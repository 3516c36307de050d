package api

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// SourceRef says where some of an application's objects come from.
type SourceRef struct {
	RepoURL RepoURL
	// Path is a folder of a git repository. It is empty for a chart, and for a source that only lends its files.
	Path string
	// Chart is a chart's name or, with Artifact, the last part of the name of a registry's repository.
	Chart string
	// Artifact is set for a source that is whatever a registry holds under a tag or a digest.
	Artifact *Artifact
	// Signers, if not nil, must have signed the revision. So must those whom the node's settings name.
	Signers *Signers
	// PlainHTTP lets a registry be reached without TLS, as long as no login goes to it.
	PlainHTTP bool
	// TargetRevision is a branch, a tag, a commit or a range of versions. If it is empty, HEAD is meant.
	TargetRevision string
	// TagPrefix is what comes before the version in the tags that a range is matched against.
	TagPrefix string
	// Name is for people.
	Name string
	// Ref is the name by which other sources refer to this one's files, as in $ref/values.yaml.
	Ref string
	Tool
}

// Artifact says how to find an OCI artifact, and which of its layers is meant. Its revision is its digest.
type Artifact struct {
	// TargetRevision may always be a digest. These say whether it is otherwise a tag, a range, or the first that fits.
	ByTag, ByRange bool
	// TagFilter is a regular expression for the tags that a range is matched against.
	TagFilter string
	// MediaType chooses the first layer of that type. If it is empty, the very first layer is meant.
	MediaType string

	// MayBeChart is set for an address that names a chart in just the same way. Only the registry tells which it is.
	// Path is then the folder to render if it is not a chart.
	MayBeChart bool
	Path       string
}

// ChartMediaType is that of the layer which holds a Helm chart.
const ChartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// Signers says whose signature a source needs.
type Signers struct {
	// Keys are the public keys, if the node's configuration has them. Otherwise they are in the cluster's Secret.
	Keys   []string
	Secret model.ResourceKey
	// OfCommit and OfTag say what must be signed in a git repository.
	OfCommit, OfTag bool
}

// PublicKeysIn returns the values of a Secret that are public keys, by the ends of their names.
func PublicKeysIn(secret map[string]string) (keys []string) {
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		if slices.Contains([]string{".pub", ".asc", ".sshpub"}, path.Ext(name)) {
			keys = append(keys, secret[name])
		}
	}
	return keys
}

// Follows returns a text that is the same for sources that always have the same revision.
func (s SourceRef) Follows() string {
	lines := []string{s.RepoURL.Identity(), s.Chart, s.TagPrefix, cmp.Or(s.TargetRevision, "HEAD")}
	if a := s.Artifact; a != nil && !a.MayBeChart {
		lines = append(lines, fmt.Sprint(a.ByRange, a.TagFilter))
	}
	return strings.Join(lines, "\n")
}

// IsPinnedTo reports whether the source names a revision outright, as by a commit's full SHA, and so cannot move.
func (s SourceRef) IsPinnedTo(revision string) bool {
	return revision != "" && strings.EqualFold(s.TargetRevision, revision)
}

// RepositoryKey drops the revision from a result of Follows. What is left is the same for all the branches and tags
// of one repository, or for all the versions of one chart.
func RepositoryKey(follows string) string {
	repository, rest, _ := strings.Cut(follows, "\n")
	chart, _, _ := strings.Cut(rest, "\n")
	return repository + "\n" + chart
}

var refName = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// IsRefName reports whether a name can be a source's Ref.
func IsRefName(name string) bool { return refName.MatchString(name) }

// CutRef splits a path that starts with $ref/. A build variable such as $ARGOCD_APP_NAME is not a ref.
func CutRef(name string) (ref, rest string, ok bool) {
	first, rest, _ := strings.Cut(name, "/")
	ref, ok = strings.CutPrefix(first, "$")
	return ref, rest, ok && IsRefName(ref) && !strings.HasPrefix(ref, "ARGOCD_")
}

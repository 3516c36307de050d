package api

import (
	"cmp"
	"regexp"
	"strings"
)

// SourceRef says where some of an application's objects come from.
type SourceRef struct {
	RepoURL RepoURL
	// Path is a folder of a git repository. It is empty for a chart, and for a source that only lends its files.
	Path  string
	Chart string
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

// Follows returns a text that is the same for sources that always have the same revision.
// Its first line is the repository.
func (s SourceRef) Follows() string {
	return strings.Join([]string{s.RepoURL.Identity(), s.Chart, s.TagPrefix, cmp.Or(s.TargetRevision, "HEAD")}, "\n")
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

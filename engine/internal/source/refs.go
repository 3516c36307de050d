package source

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	heads = "refs/heads/"
	tags  = "refs/tags/"
)

// tip is where a ref points: at object, which is commit itself or a tag of it.
type tip struct{ object, commit plumbing.Hash }

// refs is a repository's listing, by full name, HEAD included.
type refs map[string]tip

func refsOf(advertised *packp.AdvRefs) refs {
	all := refs{}
	for name, hash := range advertised.References {
		all[name] = tip{hash, hash}
		if commit, annotated := advertised.Peeled[name]; annotated {
			all[name] = tip{hash, commit}
		}
	}
	if advertised.Head != nil {
		all["HEAD"] = tip{*advertised.Head, *advertised.Head}
	}
	return all
}

var (
	fullSHA  = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	shortSHA = regexp.MustCompile(`^[0-9a-fA-F]{7,39}$`)
)

// pick finds the ref that a targetRevision means. A branch wins over a tag of
// the same name, and either over a range: "v1.x" is a common name for a branch.
func (all refs) pick(revision, tagPrefix string) (string, tip, error) {
	if revision == "" || revision == "HEAD" {
		if t, ok := all["HEAD"]; ok {
			return "HEAD", t, nil
		}
		return "", tip{}, fmt.Errorf("the repository has no default branch; set targetRevision: %s", suggest.Hint("", all.names()))
	}
	for _, name := range []string{revision, heads + revision, tags + revision, "refs/" + revision, tags + tagPrefix + revision} {
		if t, ok := all[name]; ok {
			return name, t, nil
		}
	}
	if _, err := semver.NewVersion(strings.TrimPrefix(revision, tagPrefix)); err != nil {
		if constraint, err := semver.NewConstraint(strings.TrimPrefix(revision, tagPrefix)); err == nil {
			return all.highest(revision, constraint, tagPrefix)
		}
	}
	return "", tip{}, fmt.Errorf("targetRevision %q is no branch, tag or commit of the repository; %s", revision, suggest.Hint(revision, all.names()))
}

func (all refs) highest(revision string, constraint *semver.Constraints, tagPrefix string) (string, tip, error) {
	var best *semver.Version
	var found string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text, isTag := strings.CutPrefix(name, tags+tagPrefix)
		version, err := semver.NewVersion(text)
		if isTag && err == nil && constraint.Check(version) && (best == nil || version.GreaterThan(best)) {
			best, found = version, name
		}
	}
	if best == nil {
		return "", tip{}, fmt.Errorf("no tag is in the range %q of targetRevision; push one, or widen the range", revision)
	}
	return found, all[found], nil
}

// names lists branches and tags as a user would write them.
func (all refs) names() (names []string) {
	for name := range all {
		for _, prefix := range []string{heads, tags} {
			if short, ok := strings.CutPrefix(name, prefix); ok {
				names = append(names, short)
			}
		}
	}
	return names
}

// leadingTo returns the advertised object by which a commit can be asked for.
func (all refs) leadingTo(commit plumbing.Hash) (plumbing.Hash, bool) {
	for _, t := range all {
		if t.commit == commit || t.object == commit {
			return t.object, true
		}
	}
	return plumbing.ZeroHash, false
}

// published lists the objects that branches and tags point at.
func (all refs) published() []plumbing.Hash {
	var objects []plumbing.Hash
	for name, t := range all {
		if strings.HasPrefix(name, heads) || strings.HasPrefix(name, tags) {
			objects = append(objects, t.object)
		}
	}
	plumbing.HashesSort(objects)
	return slices.Compact(objects)
}

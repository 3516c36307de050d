package source

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	head     = "HEAD"
	refHeads = "refs/heads/"
	refTags  = "refs/tags/"
)

var (
	fullSHA  = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	shortSHA = regexp.MustCompile(`^[0-9a-fA-F]{7,39}$`)
)

// tip is where a ref points. The object is the commit itself, or an annotated tag of it.
type tip struct{ object, commit plumbing.Hash }

func tipAt(commit plumbing.Hash) tip { return tip{object: commit, commit: commit} }

// refs is a repository's listing, by full name, HEAD included.
type refs map[string]tip

func advertisedRefs(advertised *packp.AdvRefs) refs {
	all := refs{}
	for name, hash := range advertised.References {
		t := tipAt(hash)
		if commit, annotated := advertised.Peeled[name]; annotated {
			t.commit = commit
		}
		all[name] = t
	}
	if advertised.Head != nil {
		all[head] = tipAt(*advertised.Head)
	}
	return all
}

func bundleRefs(carried map[string]bundle.Ref) refs {
	all := refs{}
	for name, ref := range carried {
		all[name] = tip{object: plumbing.NewHash(ref.Object), commit: plumbing.NewHash(ref.Commit)}
	}
	return all
}

// pick finds the ref that a targetRevision means. A branch wins over a tag of the same
// name, and either wins over a range, because "v1.x" is a common name for a branch.
func (all refs) pick(revision, tagPrefix string) (string, tip, error) {
	if revision == "" || revision == head {
		if t, ok := all[head]; ok {
			return head, t, nil
		}
		const format = "the repository has no default branch; set targetRevision: %s"
		return "", tip{}, noSuchRevisionf(format, suggest.Hint("", all.shortNames()))
	}

	if name, found := all.exact(revision, tagPrefix); found {
		return name, all[name], nil
	}

	constraint, isRange := parseRange(strings.TrimPrefix(revision, tagPrefix))
	if !isRange {
		const format = "targetRevision %q is no branch, tag or commit of the repository; %s"
		return "", tip{}, noSuchRevisionf(format, revision, suggest.Hint(revision, all.shortNames()))
	}
	name, found := all.highestTag(constraint, tagPrefix)
	if !found {
		const format = "no tag is in the range %q of targetRevision; push one, or widen the range"
		return "", tip{}, noSuchRevisionf(format, revision)
	}
	return name, all[name], nil
}

// exact finds the ref that a targetRevision is the name of.
func (all refs) exact(revision, tagPrefix string) (name string, found bool) {
	for _, name := range exactNames(revision, tagPrefix) {
		if _, found := all[name]; found {
			return name, true
		}
	}
	return "", false
}

// exactNames lists the refs that a targetRevision may be the name of, in the order in which they count.
func exactNames(revision, tagPrefix string) []string {
	if revision == "" || revision == head {
		return []string{head}
	}
	names := []string{refHeads + revision, refTags + revision, "refs/" + revision, refTags + tagPrefix + revision}
	if strings.HasPrefix(revision, "refs/") {
		return append([]string{revision}, names...)
	}
	return names
}

// narrowRanges match the ranges that fix the first number of a version, or the first two. They capture both.
var narrowRanges = []*regexp.Regexp{
	regexp.MustCompile(`^v?([1-9]\d*)(?:\.(\d+))?(?:\.[x*])+$`), // 1.x or 1.2.*
	regexp.MustCompile(`^\^v?([1-9]\d*)()[.\d]*$`),              // ^1.2.3, which fixes only the 1
	regexp.MustCompile(`^[~=]v?([1-9]\d*)\.(\d+)[.\d]*$`),       // ~1.2.3 or =1.2
}

// fixedNumbers returns the numbers with which every version in a range begins. Either may be empty.
func fixedNumbers(versions string) (major, minor string) {
	for _, pattern := range narrowRanges {
		if match := pattern.FindStringSubmatch(versions); match != nil {
			return match[1], match[2]
		}
	}
	return "", ""
}

// rangePrefixes returns how the names of all tags in a range begin.
func rangePrefixes(versions, tagPrefix string) (prefixes []string) {
	major, minor := fixedNumbers(versions)
	if major == "" {
		return []string{refTags + tagPrefix}
	}
	starts := []string{major, "0" + major}
	// The tag v1 is the version 1.0.0, and one by the calendar may have a zero before its month.
	if minor = strings.TrimLeft(minor, "0"); minor != "" {
		starts = []string{major + "." + minor, major + ".0" + minor, "0" + major}
	}
	for _, start := range starts {
		prefixes = append(prefixes, refTags+tagPrefix+start, refTags+tagPrefix+"v"+start)
	}
	return prefixes
}

// parseRange reads a range of versions. A single version is not one: it must be the exact name of a tag.
func parseRange(text string) (*semver.Constraints, bool) {
	if _, err := semver.NewVersion(text); err == nil {
		return nil, false
	}
	constraint, err := semver.NewConstraint(text)
	return constraint, err == nil
}

func (all refs) highestTag(constraint *semver.Constraints, tagPrefix string) (name string, found bool) {
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if version, isTag := strings.CutPrefix(name, refTags+tagPrefix); isTag {
			versions = append(versions, version)
		}
	}
	version, found := highestInRange(versions, constraint)
	return refTags + tagPrefix + version, found
}

// highestInRange ignores whatever is not a version. Of equal versions it returns the first.
func highestInRange(versions []string, constraint *semver.Constraints) (string, bool) {
	var best *semver.Version
	for _, text := range versions {
		version, err := semver.NewVersion(text)
		if err != nil || !constraint.Check(version) {
			continue
		}
		if best == nil || version.GreaterThan(best) {
			best = version
		}
	}
	if best == nil {
		return "", false
	}
	return best.Original(), true
}

// shortNames lists branches and tags as a user would write them.
func (all refs) shortNames() []string {
	var names []string
	for name := range all {
		for _, prefix := range []string{refHeads, refTags} {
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
	var hashes []plumbing.Hash
	for name, t := range all {
		if strings.HasPrefix(name, refHeads) || strings.HasPrefix(name, refTags) {
			hashes = append(hashes, t.object)
		}
	}
	plumbing.HashesSort(hashes)
	return slices.Compact(hashes)
}

package source

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/store/model"
)

// refUpdate decides what a delivery does to the imported refs of one repository.
type refUpdate struct {
	repo     bundle.Repository
	url      api.RepoURL
	delivery ImportRequest
	storage  storer.EncodedObjectStorer
	signers  signers
	before   map[string]bundle.Ref
	// remoteIsAhead is set if the remote may have taken the applications further than the last import did.
	remoteIsAhead bool
}

// refsAfter returns the refs after the import, and refuses one that would go backwards.
func (u refUpdate) refsAfter() (map[string]bundle.Ref, error) {
	incoming := u.peeledRefs()
	if u.delivery.Plain {
		inferHead(incoming, u.before)
		if err := u.dropUnsigned(incoming); err != nil {
			return nil, err
		}
	}

	if u.delivery.Force && !u.delivery.Plain {
		// One of reckon's own bundles has every ref in use, so it can replace them all.
		return incoming, nil
	}
	if !u.delivery.Force {
		if err := u.checkAllForward(incoming); err != nil {
			return nil, err
		}
	}

	after := map[string]bundle.Ref{}
	maps.Copy(after, u.before)
	maps.Copy(after, incoming)
	return after, nil
}

// peeledRefs returns the delivered refs that lead to a commit. A tag may also point at a file.
func (u refUpdate) peeledRefs() map[string]bundle.Ref {
	peeled := map[string]bundle.Ref{}
	for name, ref := range u.repo.Refs {
		if commit, err := peelToCommit(u.storage, plumbing.NewHash(ref.Object)); err == nil {
			peeled[name] = bundle.Ref{Object: ref.Object, Commit: commit.Hash.String()}
		}
	}
	return peeled
}

// followedRef is an incoming ref that an application follows, and the commit that the application is at.
type followedRef struct{ name, current string }

func (u refUpdate) followedRefs(incoming map[string]bundle.Ref) []followedRef {
	all := bundleRefs(incoming)
	var followed []followedRef
	for _, at := range u.delivery.Current {
		if at.Source.Chart != "" || at.Source.RepoURL.Identity() != u.url.Identity() {
			continue
		}
		if name, _, err := all.pick(at.Source.TargetRevision, at.Source.TagPrefix); err == nil {
			followed = append(followed, followedRef{name: name, current: at.Revision})
		}
	}
	return followed
}

// dropUnsigned stands in for the signature that git's own bundle lacks. It refuses
// the whole bundle if an application follows an unsigned ref, or if no ref is signed.
func (u refUpdate) dropUnsigned(incoming map[string]bundle.Ref) error {
	if len(u.signers.keys) == 0 {
		return nil
	}

	followed := u.followedRefs(incoming)
	for _, name := range slices.Sorted(maps.Keys(incoming)) {
		err := u.checkSigned(name, incoming[name])
		if err == nil {
			continue
		}

		delete(incoming, name)
		isFollowed := slices.ContainsFunc(followed, func(f followedRef) bool { return f.name == name })
		if isFollowed || len(incoming) == 0 {
			return err
		}
	}
	return nil
}

func (u refUpdate) checkSigned(name string, ref bundle.Ref) error {
	signed, err := readRaw(u.storage, plumbing.NewHash(ref.Object))
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return checkSignature(u.signers, name, signed)
}

// checkAllForward compares each incoming ref with the furthest that the node has got on it. That is the last import,
// which the applications may not have read yet, unless the remote has answered since.
func (u refUpdate) checkAllForward(incoming map[string]bundle.Ref) error {
	reached := map[string][]string{}
	if u.remoteIsAhead {
		for _, f := range u.followedRefs(incoming) {
			// The tags of a range need not descend from each other.
			if !strings.HasPrefix(f.name, refTags) {
				reached[f.name] = append(reached[f.name], f.current)
			}
		}
	}

	for _, name := range slices.Sorted(maps.Keys(incoming)) {
		if last, wasImported := u.before[name]; wasImported && len(reached[name]) == 0 {
			reached[name] = []string{last.Commit}
		}
		for _, commit := range reached[name] {
			if err := u.checkForward(name, commit, incoming[name].Commit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u refUpdate) checkForward(name, from, to string) error {
	if u.descendsFrom(to, from) {
		return nil
	}
	const format = "%s would go backwards, from %s to %s, which does not descend from it; " +
		"if that is meant, import with --force"
	return fmt.Errorf(format, strings.TrimPrefix(name, refHeads), model.ShortSHA(from), model.ShortSHA(to))
}

func (u refUpdate) descendsFrom(commit, ancestor string) bool {
	listed := u.repo.Ancestors[commit]
	switch {
	case commit == ancestor || slices.Contains(listed, ancestor):
		return true
	case slices.Contains(ancestors(u.storage, commit, nil, math.MaxInt), ancestor):
		return true
	case len(listed) >= maxAncestors:
		// A list that was cut short cannot tell, so the commits' own times must.
		return u.isNewer(commit, ancestor)
	default:
		return false
	}
}

// isNewer returns false if either commit cannot be read.
func (u refUpdate) isNewer(a, b string) bool {
	first, firstErr := object.GetCommit(u.storage, plumbing.NewHash(a))
	second, secondErr := object.GetCommit(u.storage, plumbing.NewHash(b))
	return firstErr == nil && secondErr == nil && first.Committer.When.After(second.Committer.When)
}

// inferHead moves HEAD with its branch, since git's own bundle often names only the branch.
func inferHead(incoming, before map[string]bundle.Ref) {
	if _, hasHead := incoming[head]; hasHead {
		return
	}
	if ref, ok := incoming[defaultBranch(incoming, before)]; ok {
		incoming[head] = ref
	}
}

// defaultBranch guesses the branch that HEAD stands for, or returns "".
func defaultBranch(incoming, before map[string]bundle.Ref) string {
	usual := []string{refHeads + "main", refHeads + "master"}

	if oldHead, known := before[head]; known {
		for _, name := range slices.Concat(usual, branchesOf(before)) {
			if before[name] == oldHead {
				return name
			}
		}
		return ""
	}

	for _, name := range usual {
		_, wasImported := before[name]
		if _, isIncoming := incoming[name]; isIncoming && !wasImported {
			return name
		}
	}
	if branches := branchesOf(incoming); len(branches) == 1 {
		return branches[0]
	}
	return ""
}

func branchesOf(all map[string]bundle.Ref) []string {
	isOther := func(name string) bool { return !strings.HasPrefix(name, refHeads) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), isOther)
}

func describeRefChanges(u api.RepoURL, before, after map[string]bundle.Ref) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if after[name] != before[name] {
			short := strings.TrimPrefix(strings.TrimPrefix(name, refHeads), refTags)
			lines = append(lines, fmt.Sprintf("%s %s at %s", u, short, model.ShortSHA(after[name].Commit)))
		}
	}
	return lines
}

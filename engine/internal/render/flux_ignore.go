package render

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// filteredTree leaves out what .sourceignore files and a source's spec.ignore name. The last pattern that matches
// decides, and one that starts with ! takes a file back in, even from a folder that is left out.
//
// Flux leaves out pictures, archives and CI files too, unless the source has any pattern at all. To know that would
// take a read of every folder. So these defaults hold where no pattern applies, and only for listings: a file that a
// kustomization names is found.
type filteredTree struct {
	base Tree
	// last holds the patterns of spec.ignore.
	last []gitignore.Pattern
	// byFolder holds the patterns of the .sourceignore files in a folder and above it, for the folders seen so far.
	byFolder map[string][]gitignore.Pattern
	// hasNegation is set once a pattern has been read that starts with !.
	hasNegation bool
}

var negation = regexp.MustCompile(`(?m)^!`)

func newFilteredTree(base Tree, ignore string) *filteredTree {
	t := &filteredTree{base: base, byFolder: map[string][]gitignore.Pattern{}}
	t.last = t.parse(ignore, nil)
	return t
}

func (t *filteredTree) parse(text string, folder []string) []gitignore.Pattern {
	t.hasNegation = t.hasNegation || negation.MatchString(text)
	return sourceignore.ReadPatterns(strings.NewReader(text), folder)
}

func pathSteps(name string) []string {
	if name == "." {
		return nil
	}
	return strings.Split(name, "/")
}

func (t *filteredTree) patternsIn(folder string) (patterns []gitignore.Pattern, err error) {
	if known, has := t.byFolder[folder]; has {
		return known, nil
	}
	if folder != "." {
		if patterns, err = t.patternsIn(path.Dir(folder)); err != nil {
			return nil, err
		}
	}
	data, err := ReadFile(t.base, path.Join(folder, sourceignore.IgnoreFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text, err := manifest.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path.Join(folder, sourceignore.IgnoreFile), err)
	}
	t.byFolder[folder] = slices.Concat(patterns, t.parse(string(text), pathSteps(folder)))
	return t.byFolder[folder], nil
}

// shows reports whether a file or a folder of the base is in the tree.
func (t *filteredTree) shows(name string, isFolder, inListing bool) (bool, error) {
	patterns, err := t.patternsIn(path.Dir(name))
	if err != nil {
		return false, err
	}
	patterns = slices.Concat(patterns, t.last)
	if len(patterns) == 0 && inListing {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	matcher := sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
	switch {
	case !matcher.Match(pathSteps(name), isFolder):
		return true, nil
	case !isFolder || !t.hasNegation:
		return false, nil
	}
	inside, err := t.List(name)
	return len(inside) > 0, err
}

func (t *filteredTree) Stat(name string) (fs.FileMode, string, error) {
	mode, id, err := t.base.Stat(name)
	if err != nil || name == "." {
		return mode, id, err
	}
	shown, err := t.shows(name, mode.IsDir(), false)
	if err == nil && !shown {
		err = fs.ErrNotExist
	}
	return mode, id, err
}

func (t *filteredTree) List(name string) (map[string]fs.FileMode, error) {
	all, err := t.base.List(name)
	if err != nil {
		return nil, err
	}
	names := map[string]fs.FileMode{}
	for entry, mode := range all {
		shown, err := t.shows(path.Join(name, entry), mode.IsDir(), true)
		if err != nil {
			return nil, err
		}
		if shown {
			names[entry] = mode
		}
	}
	return names, nil
}

func (t *filteredTree) Read(name string) ([]byte, error) { return t.base.Read(name) }

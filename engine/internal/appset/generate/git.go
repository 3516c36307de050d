package generate

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/gobwas/glob"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// git gives a set for each matching folder, or else the sets in each matching file.
func (g generation) git(git *argocd.GitGenerator) ([]params, error) {
	search := pathSearch{inputs: g.inputs, git: git, wantFolders: len(git.Directories) > 0}
	names, err := search.run()
	if err != nil {
		return nil, err
	}

	var sets []params
	for _, name := range names {
		if search.wantFolders {
			sets = append(sets, g.pathParams(git.PathParamPrefix, name, ""))
			continue
		}

		contents, err := g.readFile(git, name)
		if err != nil {
			return nil, err
		}
		for _, content := range contents {
			p := params{}
			maps.Copy(p, g.flattenIfLegacy(content))
			maps.Copy(p, g.pathParams(git.PathParamPrefix, path.Dir(name), path.Base(name)))
			sets = append(sets, p)
		}
	}
	return sets, nil
}

// pathSearch finds the folders, or else the files, that a git generator's rules select.
type pathSearch struct {
	inputs      Inputs
	git         *argocd.GitGenerator
	wantFolders bool
}

// run returns the sorted paths that some rule includes and no rule excludes.
func (s pathSearch) run() ([]string, error) {
	rules, compile := s.git.Files, fileMatcher
	if s.wantFolders {
		rules, compile = s.git.Directories, folderMatcher
	}

	var found []string
	var exclusions []matcher
	for _, rule := range rules {
		pattern := path.Clean(strings.TrimPrefix(rule.Path, "/"))
		matches, err := compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("%q is not a glob; write it like sites/*", rule.Path)
		}
		if rule.Exclude {
			exclusions = append(exclusions, matches)
			continue
		}

		err = s.walk(".", strings.Split(pattern, "/"), func(name string) {
			if matches(name) {
				found = append(found, name)
			}
		})
		if err != nil {
			return nil, err
		}
	}

	for _, excluded := range exclusions {
		found = slices.DeleteFunc(found, excluded)
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// walk visits the paths under a folder that the remaining segments of a pattern may match.
func (s pathSearch) walk(folder string, segments []string, visit func(name string)) error {
	entries, err := s.inputs.List(s.git.RepoURL, s.git.Revision, folder)
	if err != nil {
		return err
	}

	literal := len(segments) > 0 && !strings.ContainsAny(segments[0], `*?[{\`)
	// In a pattern for files a wildcard may cross folders, so the segments after it cannot narrow the search.
	var rest []string
	if literal || s.wantFolders {
		rest = segments[1:]
	}
	descend := !s.wantFolders || len(rest) > 0

	for name, isFolder := range entries {
		hidden := s.wantFolders && strings.HasPrefix(name, ".")
		if hidden || literal && name != segments[0] {
			continue
		}
		if isFolder == s.wantFolders {
			visit(path.Join(folder, name))
		}
		if isFolder && descend {
			if err := s.walk(path.Join(folder, name), rest, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// matcher reports whether a path fits a pattern.
type matcher func(name string) bool

func folderMatcher(pattern string) (matcher, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, err
	}
	return func(name string) bool {
		matches, _ := path.Match(pattern, name) // The pattern has been checked above.
		return matches
	}, nil
}

// fileMatcher follows git's pathspec, in which * crosses folders. It also lets ** stand for no folder at all.
func fileMatcher(pattern string) (matcher, error) {
	pathspec, err := glob.Compile(pattern)
	if err != nil {
		return nil, err
	}
	return func(name string) bool {
		inFolder := strings.HasPrefix(name, pattern+"/")
		return inFolder || pathspec.Match(name) || doublestar.MatchUnvalidated(pattern, name)
	}, nil
}

// readFile returns the parameter sets in a file, which holds either one set or a list of them.
func (g generation) readFile(git *argocd.GitGenerator, name string) ([]params, error) {
	data, err := g.inputs.Read(git.RepoURL, git.Revision, name)
	if err != nil {
		return nil, err
	}
	value, err := parseParameters(name, data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	if _, isList := value.([]any); !isList {
		value = []any{value}
	}

	// The conversion makes every number a float64, which is what templates written for Argo CD expect.
	var sets []params
	if err := convert(value, &sets); err != nil {
		return nil, fmt.Errorf("%s holds neither keys with values nor a list of those; correct it, or exclude it", name)
	}
	return sets, nil
}

// parseParameters reads a file of any name as YAML, as Argo CD does, so a .json file may have comments and trailing
// commas. JSON is tried first for such a file, because YAML's parser refuses a few of its escapes.
func parseParameters(name string, data []byte) (any, error) {
	value, err := parseOneDocument(name, data)
	if err == nil || path.Ext(name) != ".json" {
		return value, err
	}
	return parseOneDocument("parameters.yaml", data)
}

// parseOneDocument returns nil for an empty file.
func parseOneDocument(name string, data []byte) (any, error) {
	docs, err := manifest.Split(name, data)
	switch {
	case err != nil || len(docs) == 0:
		return nil, err
	case len(docs) > 1:
		const message = "a second document starts here; make the file one list"
		return nil, &manifest.Error{Line: docs[1].Line, Message: message}
	}
	return docs[0].Value()
}

// pathParams returns the parameters that describe a folder, and a file in it unless file is empty.
func (g generation) pathParams(prefix, folder, file string) params {
	segments := strings.Split(folder, "/")
	details := params{"basename": path.Base(folder), "basenameNormalized": normalize(path.Base(folder))}
	if file != "" {
		details["filename"] = file
		details["filenameNormalized"] = normalize(file)
	}

	if g.GoTemplate {
		details["path"] = folder
		details["segments"] = segments
		if prefix == "" {
			return params{"path": details}
		}
		return params{prefix: params{"path": details}}
	}

	key := strings.TrimPrefix(prefix+".path", ".")
	p := g.flattenIfLegacy(params{key: details})
	p[key] = folder
	for i, segment := range segments {
		p[fmt.Sprintf("%s[%d]", key, i)] = segment
	}
	return p
}

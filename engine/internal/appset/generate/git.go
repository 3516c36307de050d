package generate

import (
	"encoding/json"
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

func (g generation) git(git *argocd.GitGenerator) (all []params, err error) {
	folders, rules, matcher := true, git.Directories, folderMatcher
	if len(rules) == 0 {
		folders, rules, matcher = false, git.Files, fileMatcher
	}
	found, excluded := map[string]bool{}, []func(string) bool{}
	for _, rule := range rules {
		pattern := path.Clean(strings.TrimPrefix(rule.Path, "/"))
		matches, err := matcher(pattern)
		if err != nil {
			return nil, fmt.Errorf("%q is not a glob; write it like sites/*", rule.Path)
		}
		if rule.Exclude {
			excluded = append(excluded, matches)
			continue
		}
		err = g.walk(git, ".", strings.Split(pattern, "/"), folders, func(name string) { found[name] = found[name] || matches(name) })
		if err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if !found[name] || slices.ContainsFunc(excluded, func(matches func(string) bool) bool { return matches(name) }) {
			continue
		} else if folders {
			all = append(all, g.pathParams(git.PathParamPrefix, name, ""))
			continue
		}
		contents, err := g.readFile(git, name)
		if err != nil {
			return nil, err
		}
		for _, content := range contents {
			p := overlay(nil, g.inMode(content))
			maps.Copy(p, g.pathParams(git.PathParamPrefix, path.Dir(name), path.Base(name)))
			all = append(all, p)
		}
	}
	return all, nil
}

func folderMatcher(pattern string) (func(string) bool, error) {
	_, err := path.Match(pattern, "")
	return func(name string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	}, err
}

// fileMatcher follows git's pathspec, in which * crosses folders. It also lets ** stand for none.
func fileMatcher(pattern string) (func(string) bool, error) {
	pathspec, err := glob.Compile(pattern)
	return func(name string) bool {
		return pathspec.Match(name) || strings.HasPrefix(name, pattern+"/") || doublestar.MatchUnvalidated(pattern, name)
	}, err
}

// walk visits the folders, or else the files, that the steps of a pattern may lead to.
func (g generation) walk(git *argocd.GitGenerator, folder string, steps []string, folders bool, visit func(string)) error {
	names, err := g.inputs.List(git.RepoURL, git.Revision, folder)
	for name, isFolder := range names {
		var rest []string
		if literal := len(steps) > 0 && !strings.ContainsAny(steps[0], `*?[{\`); literal && steps[0] != name || folders && name[0] == '.' {
			continue
		} else if literal || folders {
			rest = steps[1:]
		}
		if isFolder == folders {
			visit(path.Join(folder, name))
		}
		if err == nil && isFolder && (!folders || len(rest) > 0) {
			err = g.walk(git, path.Join(folder, name), rest, folders, visit)
		}
	}
	return err
}

func (g generation) readFile(git *argocd.GitGenerator, name string) (all []params, err error) {
	data, err := g.inputs.Read(git.RepoURL, git.Revision, name)
	if err != nil {
		return nil, err
	}
	var value any
	docs, err := manifest.Split(name, data)
	if err == nil && len(docs) > 1 {
		err = &manifest.Error{Line: docs[1].Line, Message: "a second document starts here; make the file one list"}
	} else if err == nil && len(docs) == 1 {
		value, err = docs[0].Value()
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	if _, isList := value.([]any); !isList {
		value = []any{value}
	}
	// Through JSON, so that numbers are of the type that templates written for Argo CD expect.
	if data, _ = json.Marshal(value); json.Unmarshal(data, &all) != nil {
		return nil, fmt.Errorf("%s holds neither keys with values nor a list of those; correct it, or exclude it", name)
	}
	return all, nil
}

func (g generation) pathParams(prefix, folder, file string) params {
	segments := strings.Split(folder, "/")
	p := params{"basename": path.Base(folder), "basenameNormalized": normalize(path.Base(folder))}
	if file != "" {
		p["filename"], p["filenameNormalized"] = file, normalize(file)
	}
	if g.GoTemplate {
		p["path"], p["segments"] = folder, segments
		if p = (params{"path": p}); prefix != "" {
			return params{prefix: p}
		}
		return p
	}
	key := strings.TrimPrefix(prefix+".path", ".")
	p = overlay(g.inMode(params{key: p}), params{key: folder})
	for i, segment := range segments {
		p[fmt.Sprintf("%s[%d]", key, i)] = segment
	}
	return p
}

package render

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// copier carries out one include of a GitRepository, or one copy step of an ArtifactGenerator.
type copier struct {
	api.Copy
	from Tree
	to   *fileTree
}

func (c copier) run() error {
	copyAll := c.copyPath
	if !c.Rename && strings.ContainsAny(c.Pattern, "*?[{") {
		copyAll = c.copyMatches
	}
	err := copyAll()
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case c.Optional:
		return nil
	}
	return errors.New("the source has nothing there at this revision; check the path, and the source's ignore rules")
}

// copyPath copies a file or a folder as cp would.
func (c copier) copyPath() error {
	name := api.PathFromRoot(c.Pattern)
	_, mode, err := treeReader{tree: c.from}.resolve(name)
	if err != nil {
		return err
	}
	target := api.PathFromRoot(c.To)
	intoFolder := mode.IsDir() || strings.HasSuffix(c.To, "/") || c.to.folders[target] != nil
	if intoFolder && !c.Rename {
		target = path.Join(target, path.Base(name))
	}
	if !mode.IsDir() {
		return c.copyFile(name, target)
	}
	return c.eachFile(name, func(relative string) error {
		return c.copyFile(path.Join(name, relative), path.Join(target, relative))
	})
}

// copyMatches copies the files that a glob matches. They keep their paths, but for the folder before a final /**.
func (c copier) copyMatches() error {
	pattern := api.PathFromRoot(c.Pattern)
	folder, _ := doublestar.SplitPattern(pattern)
	if _, _, err := (treeReader{tree: c.from}).resolve(folder); err != nil {
		return err
	}

	found := fs.ErrNotExist
	err := c.eachFile(folder, func(relative string) error {
		name := path.Join(folder, relative)
		// A folder that matches is copied with all that it holds.
		if !matchesGlob(pattern, name) && !matchesGlob(pattern+"/**", name) {
			return nil
		}
		found = nil
		if pattern != folder+"/**" {
			relative = name
		}
		return c.copyFile(name, api.PathFromRoot(path.Join(c.To, relative)))
	})
	return cmp.Or(err, found)
}

// matchesGlob is for a glob that has been checked with its definition.
func matchesGlob(glob, name string) bool { return doublestar.MatchUnvalidated(glob, name) }

// eachFile visits the files below a folder in order, by their paths from it.
func (c copier) eachFile(folder string, visit func(relative string) error) error {
	names, err := c.from.List(folder)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if names[name].IsDir() {
			err = c.eachFile(path.Join(folder, name), func(below string) error { return visit(path.Join(name, below)) })
		} else {
			err = visit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// excludes matches a glob against a file's path from the source's root and from the folder that is copied.
// A glob with no slash is matched against the file's name too.
func (c copier) excludes(name string) bool {
	folder := api.PathFromRoot(c.Pattern)
	if strings.ContainsAny(folder, "*?[{") {
		folder, _ = doublestar.SplitPattern(folder)
	}
	relative := strings.TrimPrefix(name, folder+"/")
	return slices.ContainsFunc(c.Exclude, func(glob string) bool {
		return matchesGlob(glob, name) || matchesGlob(glob, relative) || matchesGlob(glob, path.Base(name))
	})
}

func (c copier) copyFile(name, target string) error {
	read := func() ([]byte, error) { return c.from.Read(name) }
	earlier := c.to.readers[target]
	switch {
	case c.excludes(name):
	case c.Extract:
		if !strings.HasSuffix(name, ".tgz") && !strings.HasSuffix(name, ".tar.gz") {
			return nil
		}
		archive, err := read()
		if err != nil {
			return err
		}
		return c.to.unpack(archive, api.PathFromRoot(c.To))
	case c.Merge && earlier != nil:
		c.to.add(target, func() ([]byte, error) { return mergeFiles(target, earlier, read) })
	default:
		c.to.add(target, read)
	}
	return nil
}

// mergeFiles merges YAML files as Helm merges values.
func mergeFiles(name string, readers ...func() ([]byte, error)) ([]byte, error) {
	var merged map[string]any
	for _, read := range readers {
		data, err := read()
		if err != nil {
			return nil, err
		}
		if merged, err = mergeValues(merged, name, data); err != nil {
			return nil, err
		}
	}
	return yaml.Marshal(merged)
}

package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// maxFolderDepth is the depth at which a walk is taken to be in a loop of symbolic links.
const maxFolderDepth = 64

// files is the worker's view of one place.
type files struct {
	*session
	place Place
}

// session holds the questions and answers of one job.
type session struct {
	ask     func(question) answer
	answers map[question]answer
	// failure is the first error other than a missing file. It is kept here because
	// Helm, Kustomize and Jsonnet tend to lose such an error, or to take it for absence.
	failure error
	// mounted holds the trees that the worker has made itself. Questions about their paths do not go to the daemon.
	mounted map[Place]Tree
	// outer is set inside a chart's archive. It is the view that can ask the daemon.
	outer *files
	// kustomizing is the source that Kustomize is building, if any. Only then may the worker ask for downloads by HTTP.
	kustomizing *files
	// pointers holds the Git LFS pointers that charts have been given, by path.
	pointers map[string][]byte
	// secretInputs holds the secret values that a Flux object's tools have been given.
	secretInputs []string
	// unreadPaths has the spellings of each path that may be a secret value instead, by its place in a kustomizeFS.
	unreadPaths map[string][]string
}

// notExistError is the daemon's message about a missing file.
type notExistError string

func (e notExistError) Error() string { return string(e) }
func (notExistError) Unwrap() error   { return fs.ErrNotExist }

func newFiles(ask func(question) answer) *files {
	return &files{session: &session{
		ask:         ask,
		answers:     map[question]answer{},
		pointers:    map[string][]byte{},
		mounted:     map[Place]Tree{},
		unreadPaths: map[string][]string{},
	}}
}

// at returns the same session's view of another place.
func (f *files) at(place Place) *files { return &files{session: f.session, place: place} }

// atRemote returns a view of a repository that this source refers to.
func (f *files) atRemote(url, ref string) *files {
	return f.at(Place{Source: f.place.Source, URL: url, Ref: ref})
}

// askOnce asks a question, unless the session already has its answer.
func (s *session) askOnce(q question) answer {
	if a, known := s.answers[q]; known {
		return a
	}
	var a answer
	if tree := s.mounted[q.Place]; tree != nil && q.Op.isPath() {
		a = answerOrError(treeReader{tree: tree}.answer(q))
	} else {
		a = s.ask(q)
	}
	s.answers[q] = a
	return a
}

// get asks a question. Any error but a missing file fails the render.
func (f *files) get(op Op, name string) (answer, error) {
	a := f.askOnce(question{Op: op, Place: f.place, Path: name})
	switch {
	case a.Absent:
		return a, notExistError(a.Err)
	case a.Err != "":
		return a, f.fail(errors.New(a.Err))
	}
	return a, nil
}

// fail makes the render fail even if a library drops the error, and returns that error.
func (f *files) fail(err error) error {
	if f.failure == nil {
		f.failure = err
	}
	return err
}

// stat returns where a path leads, and what is there.
func (f *files) stat(name string) (string, fs.FileMode, error) {
	a, err := f.get(opStat, name)
	return a.Path, a.Mode, err
}

// exists needs no error result, because any error but absence becomes the session's failure.
func (f *files) exists(name string) bool {
	_, _, err := f.stat(name)
	return err == nil
}

func (f *files) list(name string) (map[string]fs.FileMode, error) {
	a, err := f.get(opList, name)
	return a.Names, err
}

func (f *files) read(name string) ([]byte, error) {
	a, err := f.get(opRead, name)
	if a.Pointer {
		return nil, f.fail(lfsError(a.Path))
	}
	return a.Data, err
}

// expand replaces the build variables in text. Unknown ones vanish, and $$ is a dollar sign.
func (f *files) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return name
		}
		a, _ := f.get(opVariable, name) // An error becomes the session's failure.
		return strings.Join(a.Words, "")
	})
}

// walk visits the files below a folder in order, by their paths from it. It follows
// symbolic links. A link that leads nowhere is visited as a file, which cannot be read.
func (f *files) walk(root string, skip func(name string, isDir bool) bool, visit func(name string) error) error {
	var walkFolder func(folder string, depth int) error
	walkFolder = func(folder string, depth int) error {
		names, err := f.list(path.Join(root, folder))
		if depth > maxFolderDepth {
			return f.fail(fmt.Errorf("%s has a loop of symbolic links; remove it", root))
		}
		if err != nil {
			return err
		}

		for _, name := range slices.Sorted(maps.Keys(names)) {
			child := path.Join(folder, name)
			if skip(child, names[name].IsDir()) {
				continue
			}
			isFolder, err := f.leadsToFolder(path.Join(root, child), names[name])
			if err != nil {
				return err
			}

			if isFolder {
				err = walkFolder(child, depth+1)
			} else {
				err = visit(child)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return walkFolder("", 0)
}

// leadsToFolder reports whether a listed entry is a folder or a link to one.
func (f *files) leadsToFolder(name string, mode fs.FileMode) (bool, error) {
	if mode&fs.ModeSymlink == 0 {
		return mode.IsDir(), nil
	}
	_, target, err := f.stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return target.IsDir(), err
}

// syntaxError finds the first YAML file, of those read, that does not parse.
func (f *files) syntaxError() error {
	byPath := func(a, b question) int { return strings.Compare(a.Path, b.Path) }
	for _, q := range slices.SortedFunc(maps.Keys(f.answers), byPath) {
		isYAML := path.Ext(q.Path) == ".yaml" || path.Ext(q.Path) == ".yml"
		if q.Op != opRead || !isYAML || strings.Contains(q.Path, "templates/") {
			continue
		}
		if err := checkSyntax(q.Path, f.answers[q].Data); err != nil {
			return fmt.Errorf("%s:%w", q.Path, err)
		}
	}
	return nil
}

// checkSyntax parses each document of a file. An error starts with its line number.
func checkSyntax(name string, data []byte) error {
	docs, err := manifest.Split(name, data)
	if err != nil {
		return err
	}
	for _, doc := range docs {
		if _, err := doc.Value(); err != nil {
			return err
		}
	}
	return nil
}

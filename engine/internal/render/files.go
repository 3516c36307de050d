package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// files is the worker's view of one place.
type files struct {
	*session
	place Place
}

// session is all that one job has asked.
type session struct {
	ask     func(question) answer
	answers map[question]answer
	// refusal is the first failure other than absence. Libraries tend to lose
	// such an error, or to take it for absence.
	refusal error
	// outer is set inside a chart's archive, and is the session that can ask the parent.
	outer *files
}

func newFiles(ask func(question) answer) *files {
	return &files{session: &session{ask: ask, answers: map[question]answer{}}}
}

func (f *files) at(place Place) *files { return &files{f.session, place} }

func (f *files) host() *files { return cmp.Or(f.outer, f) }

// expand replaces the build variables in text. Unknown ones vanish, and $$ is a dollar sign.
func (f *files) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return name
		}
		a, _ := f.get(opVariable, name)
		return strings.Join(a.Words, "")
	})
}

// walk visits the files below a folder, by their paths from it. Links are followed.
func (f *files) walk(folder string, skip func(name string, isDir bool) bool, visit func(name string) error) error {
	var within func(relative string, depth int) error
	within = func(relative string, depth int) error {
		const deepest = 64
		names, err := f.list(path.Join(folder, relative))
		if depth > deepest {
			return f.refuse(fmt.Errorf("%s has a loop of symbolic links; remove it", folder))
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			mode, child := names[name], path.Join(relative, name)
			if err != nil || skip(child, mode.IsDir()) {
				continue
			}
			if mode&fs.ModeSymlink != 0 {
				if _, mode, err = f.stat(path.Join(folder, child)); err != nil {
					continue
				}
			}
			if mode.IsDir() {
				err = within(child, depth+1)
			} else {
				err = visit(child)
			}
		}
		return err
	}
	return within("", 0)
}

type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

func (f *files) get(op Op, name string) (answer, error) {
	q := question{op, f.place, name}
	a, known := f.answers[q]
	if !known {
		a = f.ask(q)
		f.answers[q] = a
	}
	switch {
	case a.Absent:
		return a, absent(a.Err)
	case a.Err != "":
		return a, f.refuse(errors.New(a.Err))
	}
	return a, nil
}

func (f *files) refuse(err error) error {
	if f.refusal == nil {
		f.refusal = err
	}
	return err
}

// stat returns where a path leads, and what is there.
func (f *files) stat(name string) (string, fs.FileMode, error) {
	a, err := f.get(opStat, name)
	return a.Path, a.Mode, err
}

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
	return a.Data, err
}

// secretValues gathers what an error about these files must not quote.
func (f *files) secretValues(job Job) (values []string) {
	for q, a := range f.answers {
		// A template holds no values, and Sniff would take its every word for one.
		if q.Op == opRead && !bytes.Contains(a.Data, []byte("{{")) && !strings.HasSuffix(q.Path, "sonnet") {
			values = append(values, secrets.Sniff(q.Path, string(a.Data))...)
		}
	}
	for _, src := range job.Sources {
		tool, _ := argocd.DecodeTool("", []byte(src.Tool))
		for _, patch := range tool.Kustomize.Patches {
			values = append(values, secrets.Sniff("kustomization", patch.Patch)...)
		}
	}
	return values
}

// syntaxError finds the first YAML file, of those read, that does not parse.
func (f *files) syntaxError() error {
	for _, q := range slices.SortedFunc(maps.Keys(f.answers), func(a, b question) int { return strings.Compare(a.Path, b.Path) }) {
		if extension := path.Ext(q.Path); q.Op != opRead || extension != ".yaml" && extension != ".yml" || strings.Contains(q.Path, "templates/") {
			continue
		}
		docs, err := manifest.Split(q.Path, f.answers[q].Data)
		for i := 0; err == nil && i < len(docs); i++ {
			_, err = docs[i].Value()
		}
		if err != nil {
			return fmt.Errorf("%s:%w", q.Path, err)
		}
	}
	return nil
}

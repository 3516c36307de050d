package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// files is the worker's view of the tree, for one job.
type files struct {
	ask     func(question) answer
	answers map[question]answer
	// refusal is the first failure other than absence. Libraries tend to lose
	// such an error, or to take it for absence.
	refusal error
}

func newFiles(ask func(question) answer) *files {
	return &files{ask: ask, answers: map[question]answer{}}
}

type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

func (f *files) get(op Op, name string) (answer, error) {
	q := question{op, name}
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
		values = append(values, secrets.Sniff(q.Path, string(a.Data))...)
	}
	for _, patch := range job.Kustomize.Patches {
		values = append(values, secrets.Sniff("kustomization", patch.Patch)...)
	}
	return values
}

// syntaxError finds the first YAML file, of those read, that does not parse.
func (f *files) syntaxError() error {
	for _, q := range slices.SortedFunc(maps.Keys(f.answers), func(a, b question) int { return strings.Compare(a.Path, b.Path) }) {
		if extension := path.Ext(q.Path); q.Op != opRead || extension != ".yaml" && extension != ".yml" {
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

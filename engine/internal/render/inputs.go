package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Tree is the files of one revision. Paths are clean and relative to its root,
// and no method follows a symbolic link.
type Tree interface {
	// Stat returns a mode, and an id that changes whenever the content does.
	Stat(name string) (fs.FileMode, string, error)
	List(name string) (map[string]fs.FileMode, error)
	Read(name string) ([]byte, error)
}

// Op is a kind of question about a path.
type Op uint8

// The questions: what is it, what is in the folder, what is in the file.
const (
	opStat Op = iota + 1
	opList
	opRead
)

// Input is one question that a render asked, with a digest of the answer.
type Input struct {
	Op   Op
	Path string
	Sum  string
}

func (in Input) sumIn(tree Tree) string {
	mode, content, err := tree.Stat(in.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "absent"
	case err != nil:
		return err.Error()
	case in.Op == opStat:
		return mode.Type().String()
	case in.Op == opList:
		// Names alone, so that a change inside a file that is not read is no change.
		names, err := tree.List(in.Path)
		return digest(fmt.Sprint(names, err))
	default:
		return content
	}
}

// question and answer cross the pipe between a worker and its recorder.
type question struct {
	Op   Op
	Path string
}

type answer struct {
	// Path is where the question's path leads, once links are followed.
	Path   string
	Mode   fs.FileMode
	Names  map[string]fs.FileMode
	Data   []byte
	Absent bool
	Err    string
}

// recorder answers a worker's questions from a tree, and notes each.
type recorder struct {
	tree   Tree
	inputs []Input
	asked  map[question]bool
}

func newRecorder(tree Tree) *recorder { return &recorder{tree: tree, asked: map[question]bool{}} }

func (r *recorder) note(op Op, name string) {
	if q := (question{op, name}); !r.asked[q] {
		r.asked[q] = true
		in := Input{Op: op, Path: name}
		in.Sum = in.sumIn(r.tree)
		r.inputs = append(r.inputs, in)
	}
}

func (r *recorder) answer(q question) (a answer) {
	var err error
	a.Path, a.Mode, err = r.follow(q.Path)
	switch {
	case err != nil:
	case q.Op == opList:
		r.note(opList, a.Path)
		a.Names, err = r.tree.List(a.Path)
	case q.Op == opRead:
		r.note(opRead, a.Path)
		a.Data, err = r.tree.Read(a.Path)
		if bytes.HasPrefix(a.Data, []byte("version https://git-lfs.github.com/spec/")) {
			err = fmt.Errorf("%s is stored with Git LFS, which is not supported; commit the file itself", a.Path)
		}
	}
	if err != nil {
		return answer{Absent: errors.Is(err, fs.ErrNotExist), Err: err.Error()}
	}
	return a
}

// follow resolves a path within the tree, a step at a time.
func (r *recorder) follow(name string) (string, fs.FileMode, error) {
	const maxLinks = 40
	here, mode, links := ".", fs.ModeDir, 0
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(here, step)
		if !fs.ValidPath(next) {
			return "", 0, fmt.Errorf("%s leads out of the repository; keep all that an application reads inside it", name)
		}
		r.note(opStat, next)
		var err error
		if mode, _, err = r.tree.Stat(next); err != nil {
			return "", 0, fmt.Errorf("%s: %w", name, err)
		}
		if mode&fs.ModeSymlink == 0 {
			here = next
			continue
		}
		r.note(opRead, next)
		target, err := r.tree.Read(next)
		if links++; err != nil {
			return "", 0, err
		} else if links > maxLinks {
			return "", 0, fmt.Errorf("%s is a loop of symbolic links; remove it", name)
		} else if path.IsAbs(string(target)) {
			return "", 0, fmt.Errorf("%s is a link that leads out of the repository; make it relative, or commit the file itself", next)
		}
		rest = string(target) + "/" + rest
	}
	return here, mode, nil
}

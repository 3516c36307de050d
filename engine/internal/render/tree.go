package render

import (
	"bytes"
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

// maxLinks is how many symbolic links one path may pass through, as on Linux.
const maxLinks = 40

// ReadFile reads a path of a tree, and follows the links that stay inside it.
func ReadFile(tree Tree, name string) ([]byte, error) {
	a, err := treeReader{tree: tree}.answer(question{Op: opRead, Path: name})
	if a.Pointer {
		return nil, lfsError(a.Path)
	}
	return a.Data, err
}

// treeReader answers questions about the paths of one tree.
type treeReader struct {
	tree Tree
	// onAccess, if set, is told of each path before the tree is asked about it.
	onAccess func(op Op, name string)
}

func (r treeReader) access(op Op, name string) {
	if r.onAccess != nil {
		r.onAccess(op, name)
	}
}

func (r treeReader) answer(q question) (answer, error) {
	name, mode, err := r.resolve(q.Path)
	if err != nil {
		return answer{}, err
	}

	a := answer{Path: name, Mode: mode}
	switch q.Op {
	case opList:
		r.access(opList, name)
		a.Names, err = r.tree.List(name)
	case opRead:
		r.access(opRead, name)
		a.Data, err = r.tree.Read(name)
		a.Pointer = bytes.HasPrefix(a.Data, []byte(lfsPointerPrefix))
	}
	return a, err
}

// resolve follows the symbolic links in a path a step at a time, and refuses any step that leaves the tree.
func (r treeReader) resolve(name string) (string, fs.FileMode, error) {
	resolved, mode := ".", fs.ModeDir
	links := 0
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, step)
		if !fs.ValidPath(next) {
			const format = "%s leads out of the repository; keep all that an application reads inside it"
			return "", 0, fmt.Errorf(format, name)
		}

		r.access(opStat, next)
		var err error
		mode, _, err = r.tree.Stat(next)
		if err != nil {
			return "", 0, fmt.Errorf("%s: %w", name, err)
		}
		if mode&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}

		r.access(opRead, next)
		target, err := r.tree.Read(next)
		links++
		switch {
		case err != nil:
			return "", 0, err
		case links > maxLinks:
			return "", 0, fmt.Errorf("%s is a loop of symbolic links; remove it", name)
		case path.IsAbs(string(target)):
			const format = "%s is a link that leads out of the repository; make it relative, or commit the file itself"
			return "", 0, fmt.Errorf(format, next)
		}
		rest = string(target) + "/" + rest
	}
	return resolved, mode, nil
}

const regularFile fs.FileMode = 0o644

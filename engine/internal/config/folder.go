package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// maxFileSize is far above the size of any real configuration file.
const maxFileSize = 16 << 20

// Files holds the content of configuration files by path. It may hold secrets.
type Files map[string][]byte

func (f Files) anyUnder(root string) bool {
	for name := range f {
		if strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}

// Folder returns the folder of objects inside a configuration folder.
func Folder(dir string) string { return filepath.Join(dir, "conf.d") }

// readFolder reads every object file under root, and reports the paths that it could not read.
// A root that is missing is a problem only if it once held files.
func readFolder(root string, good Files) (Files, api.Problems) {
	files := Files{}
	if _, err := os.Lstat(root); errors.Is(err, fs.ErrNotExist) && !good.anyUnder(root) {
		return files, nil
	}
	var problems api.Problems
	Walk(root, func(path string, info fs.FileInfo, err error) {
		if err != nil {
			problems = append(problems, unreadable(path, err))
			return
		}
		if info.IsDir() {
			return
		}
		data, err := readObjectFile(root, path, info)
		if err != nil {
			problems = append(problems, unreadable(path, err))
			return
		}
		files[path] = data
	})
	return files, problems
}

func readObjectFile(root, path string, info fs.FileInfo) ([]byte, error) {
	switch {
	case path == root:
		return nil, errors.New("it is not a folder")
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("it is over %d MiB", maxFileSize>>20)
	}
	return os.ReadFile(path)
}

// Walk visits root, the folders under it and their object files. It follows links, and visits each folder once.
// It skips hidden names, and files with other endings, such as editors leave behind.
func Walk(root string, visit func(path string, info fs.FileInfo, err error)) {
	w := walker{root: root, visit: visit}
	w.walk(root)
}

type walker struct {
	root    string
	visit   func(path string, info fs.FileInfo, err error)
	folders []fs.FileInfo
}

func (w *walker) walk(path string) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		w.walkFolder(path, info)
		return
	}
	// A link that leads nowhere may have led to a folder.
	maybeFolder := err != nil && filepath.Ext(path) == ""
	if path == w.root || isObjectFile(path) || maybeFolder {
		w.visit(path, info, err)
	}
}

func (w *walker) walkFolder(path string, info fs.FileInfo) {
	if slices.ContainsFunc(w.folders, func(visited fs.FileInfo) bool { return os.SameFile(info, visited) }) {
		return
	}
	w.folders = append(w.folders, info)
	entries, err := os.ReadDir(path)
	w.visit(path, info, err)
	if err != nil {
		return
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			w.walk(filepath.Join(path, entry.Name()))
		}
	}
}

func isObjectFile(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func unreadable(path string, err error) api.Problem {
	const remedy = "check that it exists and that reckon's user may read it"
	message := fmt.Sprintf("cannot be read: %v; %s", withoutPath(err), remedy)
	return api.Problem{Severity: api.Error, File: path, Message: message}
}

// withoutPath returns the cause of an error of the file system, for a message that names the file itself.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

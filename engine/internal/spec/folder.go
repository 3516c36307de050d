package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxFileSize is far above any real configuration file.
const maxFileSize = 16 << 20

// Files holds the content of configuration files by path. It may hold secrets.
type Files map[string][]byte

// Folder is the folder of objects inside a configuration folder.
func Folder(dir string) string { return filepath.Join(dir, "conf.d") }

// readFolder reads every object file under root, and reports the paths that it could not read.
func readFolder(root string, good Files) (Files, Problems) {
	files := Files{}
	if _, err := os.Lstat(root); errors.Is(err, fs.ErrNotExist) && !good.anyUnder(root) {
		return files, nil
	}
	var problems Problems
	Walk(root, func(path string, info fs.FileInfo, err error) {
		if err == nil && info.IsDir() {
			return
		}
		var data []byte
		switch {
		case err != nil:
		case path == root:
			err = errors.New("it is not a folder")
		case !info.Mode().IsRegular():
			err = errors.New("it is not a regular file")
		case info.Size() > maxFileSize:
			err = fmt.Errorf("it is over %d MiB", maxFileSize>>20)
		default:
			data, err = os.ReadFile(path)
		}
		if err != nil {
			problems = append(problems, unreadable(path, err))
			return
		}
		files[path] = data
	})
	return files, problems
}

func (f Files) anyUnder(root string) bool {
	for name := range f {
		if strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}

// Walk visits root, the folders under it and their object files, following links.
// It passes over hidden names and other endings, such as editors leave.
func Walk(root string, visit func(path string, info fs.FileInfo, err error)) {
	var seen []fs.FileInfo
	var walk func(path string)
	walk = func(path string) {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() {
			// A link that leads nowhere may have been a folder.
			if extension := filepath.Ext(path); path == root || isObjectFile(path) || err != nil && extension == "" {
				visit(path, info, err)
			}
			return
		}
		if slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			return
		}
		seen = append(seen, info)
		entries, err := os.ReadDir(path)
		if visit(path, info, err); err != nil {
			return
		}
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				walk(filepath.Join(path, entry.Name()))
			}
		}
	}
	walk(root)
}

func isObjectFile(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func unreadable(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{Severity: Error, File: path, Message: fmt.Sprintf("cannot be read: %v; check that it exists and that reckon's user may read it", err)}
}

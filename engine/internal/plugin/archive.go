package plugin

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// maxCopy bounds the repository that a plugin gets a copy of.
const maxCopy = 1 << 30

// Tree is the files of one revision. No method follows a symbolic link.
type Tree interface {
	List(name string) (map[string]fs.FileMode, error)
	Read(name string) ([]byte, error)
}

func walk(tree Tree, folder string, visit func(name string, mode fs.FileMode) error) error {
	names, err := tree.List(folder)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if err == nil {
			err = visit(path.Join(folder, name), names[name])
		}
		if err == nil && names[name].IsDir() {
			err = walk(tree, path.Join(folder, name), visit)
		}
	}
	return err
}

func pack(tree Tree, w io.Writer) error {
	archive, total := tar.NewWriter(w), 0
	err := walk(tree, ".", func(name string, mode fs.FileMode) error {
		if mode.IsDir() {
			return archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeDir})
		}
		data, err := tree.Read(name)
		if total += len(data); total > maxCopy {
			err = fmt.Errorf("it is over %d MiB; give the plugin a smaller repository", maxCopy>>20)
		}
		if err != nil {
			return err
		} else if mode&fs.ModeSymlink != 0 {
			return archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: string(data)})
		}
		if err = archive.WriteHeader(&tar.Header{Name: name, Mode: int64(mode.Perm()), Size: int64(len(data))}); err == nil {
			_, err = archive.Write(data)
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// unpack leaves out the links that lead out of the copy, or nowhere.
func unpack(r io.Reader, dir string, preserveModes bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var links []string
	for archive := tar.NewReader(r); err == nil; {
		var header *tar.Header
		if header, err = archive.Next(); err != nil {
			break
		}
		switch header.Typeflag {
		case tar.TypeDir:
			err = root.Mkdir(header.Name, 0o755)
		case tar.TypeSymlink:
			links, err = append(links, header.Name), root.Symlink(header.Linkname, header.Name)
		default:
			err = writeFile(root, header, archive, preserveModes)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	// A sender that fails ends between two files as well as within one.
	_, err = io.Copy(io.Discard, r)
	for _, link := range links {
		if _, escapes := root.Stat(link); escapes != nil {
			err = errors.Join(err, root.Remove(link))
		}
	}
	return err
}

func writeFile(root *os.Root, header *tar.Header, content io.Reader, preserveMode bool) error {
	mode := fs.FileMode(0o644)
	if preserveMode && header.Mode&0o100 != 0 {
		mode = 0o755
	}
	if mode == 0o755 {
		// A process forked while a script is open for writing would keep it from being run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

// streamed calls use with the tree as an archive. The tree is no longer read once it has returned.
func streamed(tree Tree, use func(io.Reader) ([]byte, error)) ([]byte, error) {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriter(w)
		err := errors.Join(pack(tree, buffered), buffered.Flush())
		w.CloseWithError(err)
		packed <- err
	}()
	output, err := use(r)
	_ = r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return nil, fmt.Errorf("copy the repository: %w", packErr)
	}
	return output, err
}

var (
	errFound = errors.New("found")
	globMeta = regexp.MustCompile(`[*?\[\]{}\\]`)
)

// hasFile reports whether a folder has a path that fits a discovery's pattern.
func hasFile(tree Tree, folder string, d api.Discovery) (bool, error) {
	pattern, matches := path.Join(globMeta.ReplaceAllString(folder, `\$0`), d.FileName+d.Glob), path.Match
	if d.Glob != "" {
		matches = doublestar.Match
	}
	if strings.HasPrefix(path.Clean(d.FileName+d.Glob), "..") {
		folder = "."
	}
	err := walk(tree, folder, func(name string, _ fs.FileMode) error {
		if found, _ := matches(pattern, name); found {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

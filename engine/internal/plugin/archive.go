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
	"slices"
	"syscall"
)

const (
	// maxCopySize bounds the repository that a plugin gets a copy of.
	maxCopySize = 1 << 30
	// ownerExecute is the one bit of a file's mode that git keeps.
	ownerExecute = 0o100
)

// Tree is the files of one revision. No method follows a symbolic link.
type Tree interface {
	List(name string) (map[string]fs.FileMode, error)
	Read(name string) ([]byte, error)
}

// walk visits all that is below a folder in order, each folder before its content.
func walk(tree Tree, folder string, visit func(name string, mode fs.FileMode) error) error {
	modes, err := tree.List(folder)
	if err != nil {
		return err
	}

	for _, base := range slices.Sorted(maps.Keys(modes)) {
		name := path.Join(folder, base)
		if err := visit(name, modes[base]); err != nil {
			return err
		}
		if !modes[base].IsDir() {
			continue
		}
		if err := walk(tree, name, visit); err != nil {
			return err
		}
	}
	return nil
}

// withArchive calls use with the tree as a tar stream. The tree is not read after withArchive has returned.
func withArchive(tree Tree, use func(io.Reader) ([]byte, error)) ([]byte, error) {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriter(w)
		err := errors.Join(pack(tree, buffered), buffered.Flush())
		w.CloseWithError(err)
		packed <- err
	}()

	output, err := use(r)
	_ = r.Close() // This stops pack if use has not read to the end.
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return nil, fmt.Errorf("copy the repository: %w", packErr)
	}
	return output, err
}

func pack(tree Tree, w io.Writer) error {
	archive := tar.NewWriter(w)
	total := 0
	err := walk(tree, ".", func(name string, mode fs.FileMode) error {
		if mode.IsDir() {
			return archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeDir})
		}

		data, err := tree.Read(name)
		if err != nil {
			return err
		}
		total += len(data)
		if total > maxCopySize {
			return fmt.Errorf("it is over %d MiB; give the plugin a smaller repository", maxCopySize>>20)
		}
		return packFile(archive, name, mode, data)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func packFile(archive *tar.Writer, name string, mode fs.FileMode, data []byte) error {
	if mode&fs.ModeSymlink != 0 {
		return archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: string(data)})
	}

	header := &tar.Header{Name: name, Mode: int64(mode.Perm()), Size: int64(len(data))}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := archive.Write(data)
	return err
}

// unpack writes an archive to dir. It leaves out the links that lead out of the copy, or nowhere.
func unpack(r io.Reader, dir string, preserveModes bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	links, err := unpackEntries(root, tar.NewReader(r), preserveModes)
	if err != nil {
		return err
	}
	// A stream that breaks between two files can look like a whole archive. Reading to its end shows the error.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return err
	}

	for _, link := range links {
		if _, err := root.Stat(link); err == nil {
			continue
		}
		if err := root.Remove(link); err != nil {
			return err
		}
	}
	return nil
}

// unpackEntries returns the names of the symbolic links that it has made.
func unpackEntries(root *os.Root, archive *tar.Reader, preserveModes bool) (links []string, err error) {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return links, nil
		}
		if err != nil {
			return nil, err
		}

		switch header.Typeflag {
		case tar.TypeDir:
			err = root.Mkdir(header.Name, 0o755)
		case tar.TypeSymlink:
			links = append(links, header.Name)
			err = root.Symlink(header.Linkname, header.Name)
		default:
			executable := preserveModes && header.Mode&ownerExecute != 0
			err = writeFile(root, header.Name, archive, executable)
		}
		if err != nil {
			return nil, err
		}
	}
}

func writeFile(root *os.Root, name string, content io.Reader, executable bool) error {
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
		// A process forked while a script is open for writing would keep it from being run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}

	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	// The Chmod undoes the umask.
	return errors.Join(err, file.Chmod(mode), file.Close())
}

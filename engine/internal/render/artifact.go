package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// maxUnpackedSize bounds the files of one archive.
const maxUnpackedSize = 128 << 20

// mountIfArtifact unpacks a source that has turned out to be an OCI artifact and no chart. It returns the source as
// if it were a folder in git.
func mountIfArtifact(src Source, files *files) (_ Source, isArtifact bool, err error) {
	if src.Chart == "" {
		return src, false, nil
	}
	archive, err := files.get(opArchive, "")
	if err != nil || archive.IsChart {
		return src, false, err
	}
	tree := newFileTree()
	if err := tree.unpack(archive.Data, "."); err != nil {
		return src, true, err
	}
	files.mounted[files.place] = tree
	src.Chart, src.Path = "", files.expand("$ARGOCD_APP_SOURCE_PATH")
	return src, true, nil
}

// unpack adds the regular files of a tar archive to a folder.
func (t *fileTree) unpack(data []byte, folder string) error {
	const remedy = "push it as a tar archive, as 'flux push artifact' and 'oras push' do with a folder"
	var stream io.Reader = bytes.NewReader(data)
	// The media type does not say whether it is compressed: oras gives a .tar.gz file the type of a plain tar.
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		stream = unzipped
	}

	archive, size := tar.NewReader(stream), int64(0)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("unpack the archive: %w; %s", err, remedy)
		}
		name := path.Clean(strings.TrimLeft(header.Name, "/"))
		size += header.Size
		switch {
		case header.Typeflag != tar.TypeReg:
			continue
		case !fs.ValidPath(name) || name == ".":
			return fmt.Errorf("the archive has a file %q outside itself; %s", header.Name, remedy)
		case size > maxUnpackedSize:
			return fmt.Errorf("the archive holds over %d MiB; push only the manifests", maxUnpackedSize>>20)
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return fmt.Errorf("unpack the archive: %w; %s", err, remedy)
		}
		t.add(path.Join(folder, name), func() ([]byte, error) { return content, nil })
	}
}

package source

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/plumbing"
)

const packDir = "objects/pack"

// packNamingFS shows a git folder's packs under the only name that go-git reads, pack-CHECKSUM.
// Git reads every pack that has an index, whatever its name: 'git maintenance' writes loose-CHECKSUM,
// and old releases named a pack after its objects. A pack with no index is still being written.
type packNamingFS struct {
	billy.Filesystem

	mu sync.Mutex
	// realPaths holds the path of each pack and index by the path that was shown for it.
	realPaths map[string]string
}

// renamedFile is a file's description under another name.
type renamedFile struct {
	fs.FileInfo
	name string
}

func (f renamedFile) Name() string { return f.name }

// Chroot is how go-git opens the repositories that a shared clone borrows from.
func (p *packNamingFS) Chroot(dir string) (billy.Filesystem, error) {
	inner, err := p.Filesystem.Chroot(dir)
	if err != nil {
		return nil, err
	}
	return &packNamingFS{Filesystem: inner}, nil
}

func (p *packNamingFS) ReadDir(dir string) ([]fs.FileInfo, error) {
	files, err := p.Filesystem.ReadDir(dir)
	if err != nil || dir != packDir {
		return files, err
	}

	var packs []fs.FileInfo
	realPaths := map[string]string{}
	for _, file := range files {
		stem, isPack := strings.CutSuffix(file.Name(), ".pack")
		if !isPack {
			continue
		}
		checksum, err := p.packChecksum(filepath.Join(dir, stem+".idx"))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}

		shown := "pack-" + checksum
		packs = append(packs, renamedFile{FileInfo: file, name: shown + ".pack"})
		for _, extension := range []string{".pack", ".idx"} {
			realPaths[filepath.Join(dir, shown+extension)] = filepath.Join(dir, stem+extension)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.realPaths == nil {
		p.realPaths = map[string]string{}
	}
	maps.Copy(p.realPaths, realPaths)
	return packs, nil
}

// packChecksum reads a pack's checksum from its index, which ends with that and its own.
func (p *packNamingFS) packChecksum(index string) (string, error) {
	file, err := p.Filesystem.Open(index)
	if err != nil {
		return "", err
	}
	defer file.Close()

	var checksum plumbing.Hash
	if _, err := file.Seek(-2*int64(len(checksum)), io.SeekEnd); err != nil {
		return "", err
	}
	_, err = io.ReadFull(file, checksum[:])
	return checksum.String(), err
}

func (p *packNamingFS) Open(name string) (billy.File, error) {
	p.mu.Lock()
	name = cmp.Or(p.realPaths[name], name)
	p.mu.Unlock()
	return p.Filesystem.Open(name)
}

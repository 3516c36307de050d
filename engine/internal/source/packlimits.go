package source

import (
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// go-git holds an object whole while it indexes a pack, and a little of every other.
const (
	maxObjectSize  = 128 << 20
	maxPackObjects = 1_000_000
)

// checkPack refuses a pack that could not be indexed in a small node's memory. It holds no object itself.
func checkPack(file io.ReadSeeker) error {
	scanner := packfile.NewScanner(file)
	_, count, err := scanner.Header()
	if count > maxPackObjects {
		return advise("the fetch has over %d objects; keep the manifests in a smaller repository", maxPackObjects)
	}
	for i := uint32(0); err == nil && i < count; i++ {
		var header *packfile.ObjectHeader
		if header, err = scanner.NextObjectHeader(); err != nil {
			break
		}
		size, start := uint64(max(header.Length, 0)), opening{}
		if size <= maxObjectSize {
			_, _, err = scanner.NextObject(&start)
		}
		if header.Type.IsDelta() {
			// A delta begins with the sizes of its base and of its result.
			_, n := binary.Uvarint(start)
			result, _ := binary.Uvarint(start[max(n, 0):])
			size = max(size, result)
		}
		if size > maxObjectSize {
			return advise("the repository has a file of over %d MiB; keep the manifests in one without it", maxObjectSize>>20)
		}
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return err
}

// opening keeps the first bytes that are written to it.
type opening []byte

func (o *opening) Write(p []byte) (int, error) {
	*o = append(*o, p[:min(len(p), 2*binary.MaxVarintLen64-len(*o))]...)
	return len(p), nil
}

package source

import (
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// While go-git indexes a pack, it holds one whole object in memory, and a little of every other.
const (
	maxObjectSize  = 128 << 20
	maxPackObjects = 1_000_000
)

// checkPack refuses a pack that could not be indexed in a small node's memory.
// It holds no object in memory itself, and leaves the file at its start.
func checkPack(file io.ReadSeeker) error {
	scanner := packfile.NewScanner(file)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxPackObjects {
		return explainedf("the fetch has over %d objects; keep the manifests in a smaller repository", maxPackObjects)
	}

	for range count {
		size, err := nextObjectSize(scanner)
		if err != nil {
			return err
		}
		if size > maxObjectSize {
			const format = "the repository has a file of over %d MiB; keep the manifests in one without it"
			return explainedf(format, maxObjectSize>>20)
		}
	}

	_, err = file.Seek(0, io.SeekStart)
	return err
}

// nextObjectSize returns the memory that the next object needs. For a delta, that includes what it expands to.
func nextObjectSize(scanner *packfile.Scanner) (uint64, error) {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return 0, err
	}
	size := uint64(max(header.Length, 0))
	if size > maxObjectSize {
		return size, nil
	}

	var start deltaHeader
	if _, _, err := scanner.NextObject(&start); err != nil {
		return 0, err
	}
	if header.Type.IsDelta() {
		size = max(size, start.resultSize())
	}
	return size, nil
}

// deltaHeader keeps the first bytes that are written to it. A delta begins with two
// varints, which are the sizes of its base and of its result.
type deltaHeader []byte

func (h *deltaHeader) Write(p []byte) (int, error) {
	room := 2*binary.MaxVarintLen64 - len(*h)
	*h = append(*h, p[:min(len(p), room)]...)
	return len(p), nil
}

func (h *deltaHeader) resultSize() uint64 {
	_, baseLength := binary.Uvarint(*h)
	size, _ := binary.Uvarint((*h)[max(baseLength, 0):])
	return size
}

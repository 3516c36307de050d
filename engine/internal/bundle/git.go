package bundle

import (
	"bufio"
	"bytes"
	"crypto/sha1" //nolint:gosec // It is git's checksum.
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// IsGit reports whether a file starts as git's own bundle does.
func IsGit(in *bufio.Reader) bool {
	start, _ := in.Peek(len("# v2 git bundle\n"))
	return string(start) == "# v2 git bundle\n" || string(start) == "# v3 git bundle\n"
}

var gitLine = regexp.MustCompile(`^(-?)([0-9a-f]{40})(?: (.*))?\n$`)

// ReadGit checks a git bundle of a repository, and puts its pack in a folder.
func ReadGit(in *bufio.Reader, url string, into Parts) (Manifest, error) {
	repo := Repository{URL: url, Refs: map[string]Ref{}}
	for {
		line, err := in.ReadSlice('\n')
		match := gitLine.FindStringSubmatch(string(line))
		switch text := strings.TrimSpace(string(line)); {
		case err != nil:
			return Manifest{}, errTruncated
		case text == "":
			return readPack(in, repo, into)
		case strings.HasPrefix(text, "# v"), text == "@object-format=sha1":
		case text[0] == '@':
			return Manifest{}, fmt.Errorf("it has %s, which is not supported; make it from a whole SHA-1 repository", text)
		case match == nil:
			return Manifest{}, altered("its list of refs is malformed")
		case match[1] == "-":
			repo.Requires = append(repo.Requires, match[2])
		default:
			repo.Refs[match[3]] = Ref{Object: match[2]}
		}
	}
}

func readPack(in io.Reader, repo Repository, into Parts) (Manifest, error) {
	digest, size, err := into.Add(func(w io.Writer) error {
		_, err := io.Copy(w, in)
		return err
	})
	if err != nil {
		return Manifest{}, err
	}
	pack, err := os.Open(into.Path(digest))
	if err != nil {
		return Manifest{}, err
	}
	defer pack.Close()
	sum := sha1.New() //nolint:gosec // It is git's checksum.
	_, copyErr := io.CopyN(sum, pack, size-sha1.Size)
	trailer, err := io.ReadAll(pack)
	if err := errors.Join(copyErr, err); err != nil || !bytes.Equal(trailer, sum.Sum(nil)) {
		return Manifest{}, errors.New("it is truncated or altered: its pack does not match its checksum; copy it again")
	}
	repo.Pack = digest
	return Manifest{Repositories: []Repository{repo}, Parts: map[string]int64{digest: size}}, nil
}

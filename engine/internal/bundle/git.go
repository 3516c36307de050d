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

const (
	gitBundleV2 = "# v2 git bundle\n"
	gitBundleV3 = "# v3 git bundle\n"
)

// IsGit reports whether a file starts like a bundle from 'git bundle create'.
func IsGit(in *bufio.Reader) bool {
	// A file that is too short or cannot be read is not one, and the caller's next read gets the error.
	start, _ := in.Peek(len(gitBundleV2))
	return string(start) == gitBundleV2 || string(start) == gitBundleV3
}

// ReadGit checks a git bundle of a repository, and puts its pack in a folder.
func ReadGit(in *bufio.Reader, url string, into Parts) (Manifest, error) {
	repo := Repository{URL: url, Refs: map[string]Ref{}}
	if err := readGitHeader(in, &repo); err != nil {
		return Manifest{}, err
	}
	digest, size, err := into.addFrom(in)
	if err != nil {
		return Manifest{}, err
	}
	if err := checkPack(into.Path(digest), size); err != nil {
		return Manifest{}, err
	}

	repo.Pack = digest
	return Manifest{Repositories: []Repository{repo}, Parts: map[string]int64{digest: size}}, nil
}

// gitHeaderLine matches a hash and the name of its ref. After a minus sign, the hash is a prerequisite commit.
var gitHeaderLine = regexp.MustCompile(`^(-?)([0-9a-f]{40})(?: (.*))?\n$`)

// readGitHeader adds a git bundle's refs and prerequisites to repo. It stops at the start of the pack.
func readGitHeader(in *bufio.Reader, repo *Repository) error {
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return errTruncated
		}
		switch text := strings.TrimSpace(string(line)); {
		case text == "":
			return nil
		case strings.HasPrefix(text, "# v"), text == "@object-format=sha1":
			continue
		case text[0] == '@':
			return fmt.Errorf("it has %s, which is not supported; make it from a whole SHA-1 repository", text)
		}

		match := gitHeaderLine.FindStringSubmatch(string(line))
		if match == nil {
			return altered("its list of refs is malformed")
		}
		if sign, hash, name := match[1], match[2], match[3]; sign == "-" {
			repo.Requires = append(repo.Requires, hash)
		} else {
			repo.Refs[name] = Ref{Object: hash}
		}
	}
}

// checkPack compares a git pack with the checksum at its end.
func checkPack(path string, size int64) error {
	pack, err := os.Open(path)
	if err != nil {
		return err
	}
	defer pack.Close()

	sum := sha1.New() //nolint:gosec // It is git's checksum.
	if _, err := io.CopyN(sum, pack, size-sha1.Size); err != nil {
		return err
	}
	trailer, err := io.ReadAll(pack)
	if err != nil {
		return err
	}
	if !bytes.Equal(trailer, sum.Sum(nil)) {
		return errors.New("it is truncated or altered: its pack does not match its checksum; copy it again")
	}
	return nil
}

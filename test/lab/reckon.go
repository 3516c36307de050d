package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// firstReleaseCommit is the commit of the first release, from which every later one must upgrade.
const firstReleaseCommit = "83e9232603863928dd1dc6a8ab1d84a8d5beb9c1"

// RaceEnabled reports whether BuildReckon builds with the race detector, which RECKON_RACE=1 asks for.
func RaceEnabled() bool { return os.Getenv("RECKON_RACE") == "1" }

// BuildReckon builds the binary into dir, and returns its path. It is static unless RaceEnabled.
func BuildReckon(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "reckon")
	return binary, buildReckon(ctx, Root(), binary, RaceEnabled())
}

func buildReckon(ctx context.Context, source, binary string, race bool) error {
	arguments := []string{"build", "-o", binary}
	cgo := "CGO_ENABLED=0"
	if race {
		arguments = append(arguments, "-race")
		cgo = "CGO_ENABLED=1"
	}
	command := exec.CommandContext(ctx, "go", append(arguments, "./cmd/reckon")...)
	command.Dir = source
	command.Env = append(os.Environ(), cgo)
	return run(command)
}

// FirstRelease is the program "reckon" as it was first released, built from the repository's history.
// Its Find returns ErrMissing in a clone that lacks that history.
var FirstRelease = Kit{
	name:     "reckon-" + firstReleaseCommit,
	programs: []string{"reckon"},
	pinned:   true,
	build:    buildFirstRelease,
}

func buildFirstRelease(ctx context.Context, bin string) (err error) {
	if err := run(exec.CommandContext(ctx, "git", "-C", Root(), "cat-file", "-e", firstReleaseCommit)); err != nil {
		return fmt.Errorf("%w: this clone lacks the first release; run 'git fetch --unshallow': %w", ErrMissing, err)
	}
	source, err := os.MkdirTemp("", "reckon-first-release-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(source)) }()

	archive := filepath.Join(source, "source.tar")
	if err := run(exec.CommandContext(ctx, "git", "-C", Root(), "archive", "-o", archive, firstReleaseCommit)); err != nil {
		return err
	}
	if err := run(exec.CommandContext(ctx, "tar", "-C", source, "-xf", archive)); err != nil {
		return err
	}
	return buildReckon(ctx, source, filepath.Join(bin, "reckon"), false)
}

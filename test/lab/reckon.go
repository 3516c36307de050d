package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// firstReleaseCommit is the commit of the first release, from which every later one must upgrade.
const firstReleaseCommit = "83e9232603863928dd1dc6a8ab1d84a8d5beb9c1"

// RaceEnabled reports whether BuildReckon builds with the race detector, which RECKON_RACE=1 asks for.
func RaceEnabled() bool { return os.Getenv("RECKON_RACE") == "1" }

// BuildReckon builds the binary into dir, and returns its path. The binary is static unless RaceEnabled.
// If RECKON_BINARY names a binary, that one is returned instead.
func BuildReckon(ctx context.Context, dir string) (string, error) {
	if binary := os.Getenv("RECKON_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	binary := filepath.Join(dir, "reckon")
	if RaceEnabled() {
		return binary, buildReckon(ctx, Root(), "CGO_ENABLED=1", "-race", "-o", binary)
	}
	return binary, buildReckon(ctx, Root(), "CGO_ENABLED=0", "-o", binary)
}

func buildReckon(ctx context.Context, source, cgoSetting string, flags ...string) error {
	command := exec.CommandContext(ctx, "go", slices.Concat([]string{"build"}, flags, []string{"./cmd/reckon"})...)
	command.Dir = source
	command.Env = append(os.Environ(), cgoSetting)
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
	export := exec.CommandContext(ctx, "git", "-C", Root(), "archive", "-o", archive, firstReleaseCommit)
	if err := run(export); err != nil {
		return err
	}
	if err := run(exec.CommandContext(ctx, "tar", "-C", source, "-xf", archive)); err != nil {
		return err
	}
	// A release has a version of its own, and a change of version makes reckon render again.
	stamp := "-s -w -X main.version=first-release"
	return buildReckon(ctx, source, "CGO_ENABLED=0", "-ldflags", stamp, "-o", filepath.Join(bin, "reckon"))
}

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Gone, as a file's content in a commit, removes the file or folder.
const Gone = "\x00gone"

// Files holds the content of files by path.
type Files map[string]string

// Write puts the files under dir.
func (f Files) Write(dir string) error {
	var errs []error
	for name, content := range f {
		errs = append(errs, writeFile(filepath.Join(dir, name), content))
	}
	return errors.Join(errs...)
}

func writeFile(path, content string) error {
	if content == Gone {
		return os.RemoveAll(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// Repo is a work tree that the real git program manages.
type Repo struct{ Dir string }

// NewRepo makes an empty repository whose default branch is main.
func NewRepo(ctx context.Context, dir string) (*Repo, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMissing, err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	r := &Repo{Dir: dir}
	_, err := r.Git(ctx, "init", "-q", "-b", "main")
	return r, err
}

// gitEnvironment is an environment in which git ignores the machine's own settings.
func gitEnvironment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_ALLOW_PROTOCOL=file:http",
		"GIT_AUTHOR_NAME=Lab",
		"GIT_AUTHOR_EMAIL=lab@example.invalid",
		"GIT_COMMITTER_NAME=Lab",
		"GIT_COMMITTER_EMAIL=lab@example.invalid",
	}
}

// Git runs git in the work tree, and returns what it printed.
func (r *Repo) Git(ctx context.Context, arguments ...string) (string, error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "git", arguments...)
	command.Dir = r.Dir
	command.Env = gitEnvironment()
	command.Stderr = &stderr

	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(arguments, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// Commit commits the files, with whatever else has changed, and returns the commit.
func (r *Repo) Commit(ctx context.Context, subject string, files Files) (string, error) {
	if err := files.Write(r.Dir); err != nil {
		return "", err
	}
	if _, err := r.Git(ctx, "add", "-A"); err != nil {
		return "", err
	}
	if _, err := r.Git(ctx, "commit", "-q", "--allow-empty", "-m", subject); err != nil {
		return "", err
	}
	return r.Git(ctx, "rev-parse", "HEAD")
}

// AddTags gives the newest commit so many tags, from v1.0.0 on, with a hundred to each minor version.
func (r *Repo) AddTags(ctx context.Context, count int) error {
	var updates strings.Builder
	for i := range count {
		fmt.Fprintf(&updates, "create refs/tags/v1.%d.%d HEAD\n", i/100, i%100)
	}
	command := exec.CommandContext(ctx, "git", "update-ref", "--stdin")
	command.Dir, command.Env, command.Stdin = r.Dir, gitEnvironment(), strings.NewReader(updates.String())
	if err := run(command); err != nil {
		return err
	}
	_, err := r.Git(ctx, "pack-refs", "--all")
	return err
}

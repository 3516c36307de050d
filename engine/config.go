package engine

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/edit"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// The values of the configuration commands.
type (
	Problem  = api.Problem
	Problems = api.Problems
	NewApp   = edit.App
	NewRepo  = edit.Repo
)

// Validate checks the configuration, and lists its applications and sets. It reads no
// repository and no cluster.
func Validate(configDir string) ([]string, Problems, error) {
	if _, err := os.Stat(configDir); err != nil {
		return nil, nil, fmt.Errorf("read the configuration: %w; name its folder with --config, or begin one with 'reckon app add'", err)
	}
	_, problems := config.LoadSettings(configDir)
	objects := config.Load(configDir, nil)
	names := objects.Names()
	for _, set := range objects.Sets {
		names = append(names, set.ID())
	}
	return names, slices.Concat(problems, objects.Problems), nil
}

// AddApp writes an Application into conf.d, and returns the file.
func AddApp(configDir string, app NewApp) (string, error) { return edit.AddApp(configDir, app) }

// RemoveApp removes an application's file and returns it, or "" if it has none.
func RemoveApp(configDir, name string) (string, error) { return edit.RemoveApp(configDir, name) }

// AddRepo tests the access to a repository, writes its Secret, and returns the file.
func AddRepo(ctx context.Context, options Options, repo NewRepo) (string, error) {
	file, err := edit.AddRepo(ctx, options.ConfigDir, repo)
	if uid, gid, ok := StateDir(options.StateDir).OtherOwner(); ok && err == nil {
		// The service must read it, and the group that reads the history must not.
		err = os.Chown(file, uid, gid)
	}
	return file, err
}

// NoSuchApp is the error for a name that is not among the known ones.
func NoSuchApp(configDir, name string, known []string) error {
	return config.NoSuchApp(configDir, name, known)
}

// Hint is a remedy for a word that is not among the choices.
func Hint(word string, choices []string) string { return suggest.Hint(word, choices) }

// ParseDuration reads a length of time as the configuration does: 90m, 12h, 7d.
func ParseDuration(text string) (time.Duration, error) { return api.ParseDuration(text) }

// FindCanary picks the one among some canaries that a key with blanks means.
func FindCanary(all []model.CanaryKey, wanted model.CanaryKey) (model.CanaryKey, error) {
	return api.FindCanary(all, wanted)
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/edit"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// These types are the arguments and results of the configuration commands.
type (
	Problem  = api.Problem
	Problems = api.Problems
	NewApp   = edit.App
	NewRepo  = edit.Repo
)

// Validate checks the configuration, and lists its applications and sets. It reads no
// repository and no cluster.
func Validate(options Options) ([]string, Problems, error) {
	objects, problems, err := loadConfig(options)
	if err != nil {
		return nil, nil, err
	}
	names := objects.Names()
	for _, set := range objects.Sets {
		names = append(names, set.ID())
	}
	return names, problems, nil
}

// loadConfig returns what conf.d defines, and the problems of both that and reckon.yaml.
func loadConfig(options Options) (*config.Objects, Problems, error) {
	configDir := options.ConfigDir
	if _, err := os.Stat(configDir); err != nil {
		const remedy = "name its folder with --config, or begin one with 'reckon app add'"
		return nil, nil, fmt.Errorf("read the configuration: %w; %s", err, remedy)
	}

	settings, problems := config.LoadSettings(configDir)
	objects := (&config.Objects{DroppedFile: droppedFile(options)}).ForSite(settings.Site).Reload(configDir)
	return objects, slices.Concat(problems, objects.Problems), nil
}

// droppedFile returns the file with the Applications of a dropped bundle, or "" if this user may not look into the
// state folder. Anyone may check conf.d without it.
func droppedFile(options Options) string {
	file := StateDir(options.StateDir).DroppedApps()
	if _, err := os.Stat(file); errors.Is(err, fs.ErrPermission) {
		return ""
	}
	return file
}

// AddApp writes an Application into conf.d, and returns the file.
func AddApp(options Options, app NewApp) (string, error) {
	file, err := edit.AddApp(options.ConfigDir, app)
	if err != nil || app.ValuesFile == "" {
		return file, err
	}
	return file, giveToService(options, file)
}

// RemoveApp removes an application's file and returns it, or "" if it has none.
func RemoveApp(configDir, name string) (string, error) { return edit.RemoveApp(configDir, name) }

// AddRepo tests the access to a repository, writes its Secret, and returns the file.
func AddRepo(ctx context.Context, options Options, repo NewRepo) (string, error) {
	file, err := edit.AddRepo(ctx, options.ConfigDir, repo)
	if err != nil {
		return file, err
	}
	return file, giveToService(options, file)
}

// giveToService is for a file that only its owner can read, who therefore has to be the service's user.
func giveToService(options Options, file string) error {
	if uid, gid, ok := StateDir(options.StateDir).OtherOwner(); ok {
		return os.Chown(file, uid, gid)
	}
	return nil
}

// NoSuchApp returns the error for a name that is not among the known ones.
func NoSuchApp(configDir, name string, known []string) error {
	return config.NoSuchApp(configDir, name, known)
}

// Hint returns a remedy for a word that is not among the choices.
func Hint(word string, choices []string) string { return suggest.Hint(word, choices) }

// ParseDuration reads a length of time as the configuration does: 90m, 12h, 7d.
func ParseDuration(text string) (time.Duration, error) { return api.ParseDuration(text) }

// FindCanary returns the one canary that a key means. The key may leave the namespace and the target empty.
func FindCanary(all []model.CanaryKey, wanted model.CanaryKey) (model.CanaryKey, error) {
	return api.FindCanary(all, wanted)
}

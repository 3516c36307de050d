package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/images/hosts"
	"github.com/reckon-cd/reckon/store/disk"
	"github.com/reckon-cd/reckon/store/model"
)

// HeldImages lists the images that bundles have brought to the node, and returns the room that they take together.
func HeldImages(options Options) (held []model.HeldImage, bytes int64, err error) {
	store := images.Store(StateDir(options.StateDir).Images())
	catalog, err := store.Catalog()
	if err != nil {
		return nil, 0, err
	}
	for _, image := range catalog.Images {
		summary := image.Summary()
		summary.Incomplete = !store.IsComplete(image)
		held = append(held, summary)
	}
	bytes, err = disk.Used(string(store.Content()))
	return held, bytes, err
}

// RuntimePlan is what must change for the container runtime to pull from the node's registry.
type RuntimePlan = hosts.Plan

// ConfigureRuntime points the container runtime at the node's registry, and returns what it has changed.
// hostsDir is containerd's config_path. If it is "", the distribution that is installed under root is looked for.
func ConfigureRuntime(options Options, root, hostsDir string) (plan RuntimePlan, err error) {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return plan, err
	}
	if settings.Registry.Listen == "" {
		const format = `this node serves no images; add 'registry: {listen: "127.0.0.1:5050"}' to %s first`
		return plan, fmt.Errorf(format, filepath.Join(options.ConfigDir, config.SettingsFile))
	}
	if plan, err = planRuntime(root, hostsDir, settings.Registry.Listen); err != nil {
		return plan, err
	}
	for _, edit := range plan.Edits {
		if err := edit.Apply(); err != nil {
			return plan, err
		}
	}
	return plan, noteHostsDir(StateDir(options.StateDir), hostsDir)
}

func planRuntime(root, hostsDir, address string) (RuntimePlan, error) {
	if hostsDir != "" {
		return hosts.ForDir(hostsDir, address)
	}
	return hosts.ForNode(root, address)
}

// noteHostsDir remembers a folder that cannot be found again, so that the doctor checks the right one.
func noteHostsDir(dir StateDir, hostsDir string) error {
	if hostsDir == "" {
		if err := os.Remove(dir.HostsDirNote()); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	return dir.AsOwner(func() error {
		if err := os.MkdirAll(string(dir), 0o750); err != nil {
			return err
		}
		return durable.WriteFile(dir.HostsDirNote(), []byte(hostsDir), 0o640)
	})
}

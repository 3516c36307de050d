package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/edit"
)

// Imported is what an import did, and what became of the bundle's applications.
type Imported struct {
	control.Imported
	edit.Adoption
}

// ImportBundle imports a bundle into the node. It also writes the bundle's applications into conf.d if apps is set,
// or if nothing is there yet.
func ImportBundle(ctx context.Context, options Options, r Import, apps bool) (result Imported, err error) {
	file, err := bundle.OpenFile(r.Path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	r.Name, r.Content = filepath.Base(r.Path), file.Content()
	dir := StateDir(options.StateDir)

	// A conflict with conf.d is looked for first, so that a refused bundle changes nothing.
	_, conflict := edit.PlanAdoption(options.ConfigDir, droppedFile(options), unverifiedConfig(file.Peek()), apps)
	if err := cmp.Or(file.CheckWhole(), conflict); err != nil {
		return result, fmt.Errorf("%s was not imported: %w", r.Name, err)
	}
	err = dir.AsOwner(func() error {
		return Operate(ctx, options, func(operator Operator) (err error) {
			result.Imported, err = operator.Import(ctx, r)
			return err
		})
	})
	if err != nil {
		return result, err
	}

	// Only the objects that the import has verified are written.
	result.Adoption, err = edit.PlanAdoption(options.ConfigDir, droppedFile(options), result.Config, apps)
	if err != nil {
		return result, err
	}
	if err := result.Apply(); err != nil || result.File == "" {
		return result, err
	}
	return result, refreshIfRunning(ctx, dir)
}

// refreshIfRunning has a daemon take up the configuration, so that the next command finds its applications.
func refreshIfRunning(ctx context.Context, dir StateDir) error {
	client, err := control.Dial(ctx, dir.Socket())
	if err != nil {
		return nil //nolint:nilerr // No daemon is running, and the next one reads the configuration as it starts.
	}
	_, err = client.Refresh(ctx, Refresh{})
	return err
}

// unverifiedConfig returns the conf.d objects in a bundle. It returns nil if they
// cannot be read, because the import reports what is wrong with the bundle.
func unverifiedConfig(in io.Reader) []byte {
	b, err := bundle.Open(in)
	if err != nil {
		return nil
	}
	objects, err := b.Part(b.Config)
	if err != nil {
		return nil
	}
	return objects
}

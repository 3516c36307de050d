package engine

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/edit"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

// NewBundle describes a bundle to make. Each field names a file, and only Out is required.
type NewBundle struct {
	Out string
	// Since is an earlier bundle. What it holds is left out of the new one.
	Since string
	// SignKey holds the private key to sign with, and Passphrase that key's passphrase.
	SignKey, Passphrase string
}

// Bundle lists what a bundle holds.
type Bundle = bundle.Manifest

// listAppsAndImages renders every application, children included, and returns their names and their images.
func (p *preview) listAppsAndImages(ctx context.Context) (names, images []string, err error) {
	if err := p.objects.Problems.Err(); err != nil {
		return nil, nil, err
	}
	names, err = p.walkChildren(ctx, func(d definition, objects []*manifest.Object, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", d.name(), err)
		}
		for _, o := range objects {
			images = append(images, manifest.Images(o)...)
		}
		return nil
	})

	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, api.SetPrefix) })
	slices.Sort(images)
	return names, slices.Compact(images), err
}

// Images lists the container images of a bundle. If file is "", it lists those of the configuration.
func Images(ctx context.Context, options Options, file string) (images []string, err error) {
	if file != "" {
		m, err := readManifest(file)
		return m.Images, err
	}
	err = withPreview(options, anotherNode, func(p *preview) (err error) {
		_, images, err = p.listAppsAndImages(ctx)
		return err
	})
	return images, err
}

func readManifest(name string) (Bundle, error) {
	file, err := os.Open(name)
	if err != nil {
		return Bundle{}, err
	}
	defer file.Close()

	in := bufio.NewReader(file)
	if bundle.IsGit(in) {
		const format = "%s is git's own bundle, which has no manifest; name one from 'reckon bundle create'"
		return Bundle{}, fmt.Errorf(format, name)
	}
	b, err := bundle.Open(in)
	if err != nil {
		return Bundle{}, fmt.Errorf("%s: %w", name, err)
	}
	return b.Manifest, nil
}

// CreateBundle packs everything that the configured applications need. It needs no cluster.
func CreateBundle(ctx context.Context, options Options, b NewBundle) (m Bundle, err error) {
	sign, err := b.signer()
	if err != nil {
		return Bundle{}, fmt.Errorf("--sign-key: %w", err)
	}
	var earlier Bundle
	if b.Since != "" {
		if earlier, err = readManifest(b.Since); err != nil {
			return Bundle{}, fmt.Errorf("--since: %w", err)
		}
	}
	if !b.mayWriteOut() {
		const format = "--out: %s is not a bundle that may be replaced, and was left untouched; name a new file"
		return Bundle{}, fmt.Errorf(format, b.Out)
	}

	err = withPreview(options, anotherNode, func(p *preview) (err error) {
		parts := bundle.Parts(p.scratch)
		if m, err = p.packBundle(ctx, options.ConfigDir, earlier, parts); err != nil {
			return err
		}
		return durable.Write(b.Out, 0o644, func(w io.Writer) error { return bundle.Write(w, m, parts, sign) })
	})
	return m, err
}

// signer returns nil if the bundle is not to be signed.
func (b NewBundle) signer() (trust.Signer, error) {
	if b.SignKey == "" {
		return nil, nil
	}
	key, err := os.ReadFile(b.SignKey)
	if err != nil {
		return nil, err
	}
	var passphrase []byte
	if b.Passphrase != "" {
		if passphrase, err = os.ReadFile(b.Passphrase); err != nil {
			return nil, err
		}
	}
	return trust.NewSigner(trust.Bundle, key, bytes.TrimRight(passphrase, "\r\n"))
}

// mayWriteOut reports whether Out is absent, an empty file, or a bundle other than Since.
func (b NewBundle) mayWriteOut() bool {
	out, err := os.Stat(b.Out)
	if err != nil {
		// If the cause is anything but absence, the write fails and reports it.
		return true
	}
	if since, err := os.Stat(b.Since); err == nil && os.SameFile(out, since) {
		return false
	}
	if out.Mode().IsRegular() && out.Size() == 0 {
		return true
	}
	_, err = readManifest(b.Out)
	return err == nil
}

// packBundle renders every application, stores the sources that it read and the configuration as parts, and returns
// the manifest. It leaves out what the earlier bundle holds.
func (p *preview) packBundle(
	ctx context.Context, configDir string, earlier Bundle, parts bundle.Parts,
) (Bundle, error) {
	p.pipeline.Sources.Collect()
	names, images, err := p.listAppsAndImages(ctx)
	if err != nil {
		return Bundle{}, err
	}
	if len(names) == 0 {
		const format = "%s defines no application; name the node's configuration with --config"
		return Bundle{}, fmt.Errorf(format, config.Folder(configDir))
	}

	m, err := p.pipeline.Sources.Pack(ctx, earlier, parts)
	if err != nil {
		return Bundle{}, err
	}
	digest, size, err := parts.Add(p.objects.WritePortable)
	if err != nil {
		return Bundle{}, err
	}

	m.Config = digest
	m.Parts[digest] = size
	m.Applications = names
	m.Images = images
	m.CreatedAt = model.TimeOf(time.Now())
	return m, nil
}

// Imported is what an import did, and what became of the bundle's applications.
type Imported struct {
	control.Imported
	edit.Adoption
}

// ImportBundle imports a bundle into the node. It also writes the bundle's applications into conf.d if apps is set,
// or if nothing is there yet.
func ImportBundle(ctx context.Context, options Options, r Import, apps bool) (result Imported, err error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	r.Name = filepath.Base(r.Path)

	// A conflict with conf.d is looked for first, so that a refused bundle changes nothing.
	if _, err := edit.PlanAdoption(options.ConfigDir, unverifiedConfig(file), apps); err != nil {
		return result, fmt.Errorf("%s was not imported: %w", r.Name, err)
	}
	if result.Imported, err = stageAndImport(ctx, options, r, file); err != nil {
		return result, err
	}

	// Only the objects that the import has verified are written.
	if result.Adoption, err = edit.PlanAdoption(options.ConfigDir, result.Config, apps); err != nil {
		return result, err
	}
	return result, result.Apply()
}

// unverifiedConfig returns the conf.d objects in a bundle, without moving the file's offset. It returns nil if they
// cannot be read, because the import reports what is wrong with the bundle.
func unverifiedConfig(file io.ReaderAt) []byte {
	b, err := bundle.Open(io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return nil
	}
	objects, err := b.Part(b.Config)
	if err != nil {
		return nil
	}
	return objects
}

// stageAndImport imports a copy of the file from the state folder, because the service may be able to read neither a
// USB stick nor the user's home.
func stageAndImport(ctx context.Context, options Options, r Import, file *os.File) (control.Imported, error) {
	var imported control.Imported
	dir := StateDir(options.StateDir)
	err := dir.AsOwner(func() error {
		staged, err := dir.Receive(file)
		if err != nil {
			return err
		}
		defer os.Remove(staged)

		r.Path = staged
		return Operate(ctx, options, func(operator Operator) (err error) {
			imported, err = operator.Import(ctx, r)
			return err
		})
	})
	return imported, err
}

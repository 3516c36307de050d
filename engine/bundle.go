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

// NewBundle describes a bundle to make. All but Out are optional files.
type NewBundle struct{ Out, Since, SignKey, Passphrase string }

// Bundle is what a bundle holds.
type Bundle = bundle.Manifest

// survey renders every application, children included.
func (p *preview) survey(ctx context.Context) (names, images []string, err error) {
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

// Images lists the container images of a bundle, or with "" those of the configuration.
func Images(ctx context.Context, options Options, file string) (images []string, err error) {
	if file != "" {
		m, err := readManifest(file)
		return m.Images, err
	}
	err = withPreview(options, anotherNode, func(p *preview) (err error) {
		_, images, err = p.survey(ctx)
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
		return Bundle{}, fmt.Errorf("%s is git's own bundle, which has no manifest; name one from 'reckon bundle create'", name)
	}
	b, err := bundle.Open(in)
	if err != nil {
		return Bundle{}, fmt.Errorf("%s: %w", name, err)
	}
	return b.Manifest, nil
}

func (b NewBundle) signer() (trust.Signer, error) {
	if b.SignKey == "" {
		return nil, nil
	}
	key, err := os.ReadFile(b.SignKey)
	var passphrase []byte
	if err == nil && b.Passphrase != "" {
		passphrase, err = os.ReadFile(b.Passphrase)
	}
	var sign trust.Signer
	if err == nil {
		sign, err = trust.NewSigner(trust.Bundle, key, bytes.TrimRight(passphrase, "\r\n"))
	}
	if err != nil {
		return nil, fmt.Errorf("--sign-key: %w", err)
	}
	return sign, nil
}

// CreateBundle packs all that the configured applications need. It needs no cluster.
func CreateBundle(ctx context.Context, options Options, b NewBundle) (m Bundle, err error) {
	sign, err := b.signer()
	if err != nil {
		return m, err
	}
	var earlier Bundle
	if b.Since != "" {
		if earlier, err = readManifest(b.Since); err != nil {
			return m, fmt.Errorf("--since: %w", err)
		}
	}
	if info, err := os.Stat(b.Out); err == nil {
		since, _ := os.Stat(b.Since)
		if _, err := readManifest(b.Out); os.SameFile(info, since) || err != nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
			return m, fmt.Errorf("--out: %s is not a bundle that may be replaced, and was left untouched; name a new file", b.Out)
		}
	}
	err = withPreview(options, anotherNode, func(p *preview) error {
		p.pipeline.Sources.Collect()
		names, images, err := p.survey(ctx)
		if err != nil {
			return err
		} else if len(names) == 0 {
			return fmt.Errorf("%s defines no application; name the node's configuration with --config", config.Folder(options.ConfigDir))
		}
		parts := bundle.Parts(p.scratch)
		if m, err = p.pipeline.Sources.Pack(ctx, earlier, parts); err != nil {
			return err
		}
		var size int64
		m.Config, size, err = parts.Add(p.objects.WritePortable)
		if m.Applications, m.Images, m.CreatedAt, m.Parts[m.Config] = names, images, model.TimeOf(time.Now()), size; err != nil {
			return err
		}
		return durable.Write(b.Out, 0o644, func(w io.Writer) error { return bundle.Write(w, m, parts, sign) })
	})
	return m, err
}

// Imported is what an import did, and what became of the bundle's applications.
type Imported struct {
	control.Imported
	edit.Adoption
}

// ImportBundle has the node take in a bundle. The bundle's applications are written
// into conf.d too if apps is set, or if nothing is there yet.
func ImportBundle(ctx context.Context, options Options, r Import, apps bool) (result Imported, err error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	// What is wrong with the bundle itself is for the import to say.
	if b, err := bundle.Open(io.NewSectionReader(file, 0, math.MaxInt64)); err == nil {
		objects, _ := b.Part(b.Config)
		if result.Adoption, err = edit.PlanAdoption(options.ConfigDir, objects, apps); err != nil {
			return result, fmt.Errorf("%s was not imported: %w", filepath.Base(r.Path), err)
		}
	}
	dir := StateDir(options.StateDir)
	err = dir.AsOwner(func() error {
		// The service may see neither the stick nor the user's home.
		staged, err := dir.Receive(file)
		if err != nil {
			return err
		}
		defer os.Remove(staged)
		r.Name, r.Path = filepath.Base(r.Path), staged
		return Operate(ctx, options, func(operator Operator) (err error) {
			result.Imported, err = operator.Import(ctx, r)
			return err
		})
	})
	if err != nil {
		return result, err
	}
	// It is planned again from what the import has verified.
	if result.Adoption, err = edit.PlanAdoption(options.ConfigDir, result.Config, apps); err != nil {
		return result, err
	}
	return result, result.Carry()
}

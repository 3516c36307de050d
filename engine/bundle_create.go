package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

// minPieceSize keeps a size that lacks its unit from making millions of files.
const minPieceSize = 64 << 10

// NewBundle describes a bundle to make. Only Out is required, and CacheDir with Images.
type NewBundle struct {
	Out string
	// Since is an earlier bundle. What it holds is left out of the new one.
	Since string
	// SignKey is the file of the private key to sign with, and Passphrase that of the key's passphrase.
	SignKey, Passphrase string
	// Split is the largest size of one file, such as 4Gi.
	Split string
	// Images is set if the container images are carried too, for Platforms. Their layers wait in CacheDir.
	Images    bool
	Platforms []string
	CacheDir  string
}

// CreatedBundle is a bundle that has been written.
type CreatedBundle struct {
	Bundle
	// Pieces lists its files, which together have Bytes.
	Pieces []string
	Bytes  int64
	// Warnings names the images that lack one of the platforms.
	Warnings []string
}

// bundleJob is the making of one bundle.
type bundleJob struct {
	NewBundle
	sign      trust.Signer
	platforms []images.Platform
	pieceSize int64
	// earlier and follows are zero without Since.
	earlier Bundle
	follows bundle.Predecessor

	// manifest is that of the new bundle, and parts holds all its parts but the images'.
	manifest Bundle
	parts    bundle.Parts
}

// CreateBundle packs everything that the configured applications need. It needs no cluster.
func CreateBundle(ctx context.Context, options Options, b NewBundle) (CreatedBundle, error) {
	j, err := newBundleJob(b)
	if err != nil {
		return CreatedBundle{}, err
	}
	err = withPreview(options, anotherNode, func(p *preview) error {
		wanted, err := j.packSources(ctx, p, options.ConfigDir)
		switch {
		case err != nil:
			return err
		case b.Images && len(wanted) > 0:
			return j.writeWithImages(ctx, p.pipeline.Sources, wanted)
		default:
			return j.write(ctx, j.parts.Path)
		}
	})
	if err != nil {
		return CreatedBundle{}, err
	}

	file, err := bundle.OpenFile(b.Out)
	if err != nil {
		return CreatedBundle{}, err
	}
	created := CreatedBundle{Bundle: j.manifest, Pieces: bundle.Pieces(b.Out), Bytes: file.Size()}
	for _, platform := range j.platforms {
		created.Warnings = append(created.Warnings, platform.CannotRun(j.manifest.Carried)...)
	}
	return created, file.Close()
}

// newBundleJob checks all that can be checked before anything is fetched.
func newBundleJob(b NewBundle) (j *bundleJob, err error) {
	j = &bundleJob{NewBundle: b}
	if j.sign, err = b.signer(); err != nil {
		return nil, fmt.Errorf("--sign-key: %w", err)
	}
	if b.Since != "" {
		j.follows.Name = filepath.Base(b.Since)
		if j.earlier, j.follows.ID, err = readManifest(b.Since); err != nil {
			return nil, fmt.Errorf("--since: %w", err)
		}
	}
	if len(b.Platforms) > 0 && !b.Images {
		return nil, errors.New("--platform says which images to carry; add --images")
	}
	if j.platforms, err = choosePlatforms(b.Platforms, j.earlier.Platforms); err != nil {
		return nil, err
	}
	if j.pieceSize, err = parsePieceSize(b.Split); err != nil {
		return nil, fmt.Errorf("--split: %w", err)
	}
	if !b.mayWriteOut() {
		const format = "--out: %s is not a bundle that may be replaced, and was left untouched; name a new file"
		return nil, fmt.Errorf(format, b.Out)
	}
	return j, nil
}

// parsePieceSize returns zero for no text.
func parsePieceSize(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	var size api.Size
	switch err := size.UnmarshalText([]byte(text)); {
	case err != nil:
		return 0, err
	case size < minPieceSize:
		return 0, fmt.Errorf("%s is less than 64Ki; write it with its unit, like 700Mi or 4Gi", text)
	case size == bundle.MaxFATFileSize+1:
		// Whoever asks for 4Gi means the most that a FAT stick holds.
		return bundle.MaxFATFileSize, nil
	}
	return int64(size), nil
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
	_, _, err = readManifest(b.Out)
	return err == nil
}

// packSources renders every application, and stores the sources that it read and the configuration as parts.
// It leaves out what the earlier bundle holds, and returns the images that the applications need.
func (j *bundleJob) packSources(ctx context.Context, p *preview, configDir string) (images.Wanted, error) {
	p.pipeline.Sources.RecordUsage()
	names, wanted, err := p.listAppsAndImages(ctx)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, whyNoApplication(configDir, p.objects)
	}

	j.parts = bundle.Parts(p.scratch)
	m, err := p.pipeline.Sources.Pack(ctx, j.earlier, j.parts)
	if err != nil {
		return nil, err
	}
	digest, size, err := j.parts.Add(p.objects.WritePortable)
	if err != nil {
		return nil, err
	}

	m.Config, m.Parts[digest] = digest, size
	m.Applications = names
	m.Images = slices.Sorted(maps.Keys(wanted))
	m.ExtraImages, m.SkippedImages = p.settings.Images.Extra, p.settings.Images.Skip
	m.Follows, m.PieceSize = j.follows, j.pieceSize
	m.EarlierContent, m.Platforms = j.earlier.ImageContent(), j.earlier.Platforms
	m.CreatedAt = model.TimeOf(time.Now())
	j.manifest = m
	return wanted, nil
}

// whyNoApplication returns the error for a configuration that gives nothing to pack.
func whyNoApplication(configDir string, objects *config.Objects) error {
	folder := config.Folder(configDir)
	if _, err := os.Stat(configDir); err != nil {
		return fmt.Errorf("read the configuration: %w; name the site's folder with --config", err)
	}
	if len(objects.Sets) > 0 {
		const format = "the ApplicationSet %s generates no application, so there is nothing to pack; " +
			"check its generators with 'reckon render %[1]s'"
		return fmt.Errorf(format, objects.Sets[0].Name())
	}
	if len(objects.Problems) > 0 {
		return fmt.Errorf("%s defines no application, perhaps because of this: %s", folder, objects.Problems[0])
	}
	const format = "%s defines no application; put the site's Applications in that folder, " +
		"or add one with 'reckon app add'"
	return fmt.Errorf(format, folder)
}

func (j *bundleJob) checkRoom() error {
	if err := bundle.CheckRoom(j.Out, bundle.Total(j.manifest.Parts), j.pieceSize); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return nil
}

// write writes the bundle. pathOf returns the file of a part.
func (j *bundleJob) write(ctx context.Context, pathOf func(digest string) string) error {
	if err := j.checkRoom(); err != nil {
		return err
	}
	meter := progress.NewMeter(ctx, "writing "+j.Out, bundle.Total(j.manifest.Parts))
	return bundle.WriteFile(j.Out, j.pieceSize, func(w io.Writer) error {
		return bundle.Write(io.MultiWriter(w, meter), j.manifest, pathOf, j.sign)
	})
}

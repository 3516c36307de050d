package engine

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/model"
)

// Bundle lists what a bundle holds.
type Bundle = bundle.Manifest

// withBundle opens one of reckon's own bundles.
func withBundle(path string, use func(*bundle.File, *bundle.Reader) error) error {
	file, err := bundle.OpenFile(path)
	if err != nil {
		return err
	}
	defer file.Close()

	in := bufio.NewReader(file.Content())
	if bundle.IsGit(in) {
		return fmt.Errorf("%s is git's own bundle, which has no manifest; name one from 'reckon bundle create'", path)
	}
	b, err := bundle.Open(in)
	if err == nil {
		err = use(file, b)
	} else {
		// If the file is one piece of a split bundle, CheckWhole has the better explanation.
		err = cmp.Or(file.CheckWhole(), err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readManifest returns a bundle's manifest and its id. The rest of the bundle need not be there.
func readManifest(path string) (m Bundle, id string, err error) {
	err = withBundle(path, func(_ *bundle.File, b *bundle.Reader) error {
		m, id = b.Manifest, b.ID
		return nil
	})
	return m, id, err
}

// InspectBundle says what a bundle holds and needs. With verify it also reads every part, as an import would.
func InspectBundle(ctx context.Context, options Options, path string, verify bool) (i model.BundleSummary, err error) {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return i, err
	}
	err = withBundle(path, func(file *bundle.File, b *bundle.Reader) error {
		if err := file.CheckWhole(); err != nil {
			return err
		}
		i = b.Summary()
		i.Bytes, i.Pieces = file.Size(), bundle.Pieces(path)
		if keys := settings.Trust.ForBundles(); len(keys) > 0 {
			if i.Signer, err = b.Signer(keys); err != nil {
				i.Untrusted = "it " + err.Error()
			}
		}
		if !verify {
			return nil
		}
		keepNone := func(string) bool { return false }
		return b.Extract("", keepNone, progress.NewMeter(ctx, "checking "+filepath.Base(path), bundle.Total(b.Parts)))
	})
	return i, err
}

package manager

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

var errAlreadyImported = errors.New("it has been imported already")

// importRequest is a bundle to take in. With dropped set nobody has
// asked for it, so it must be signed, and is taken only once.
type importRequest struct {
	control.Import
	dropped bool
}

// Import takes in a bundle, and has a daemon compare at once.
func (m *Manager) Import(ctx context.Context, r control.Import) (control.Imported, error) {
	if err := m.Reload(ctx); err != nil {
		return control.Imported{}, err
	}
	result, err := m.importFile(ctx, importRequest{Import: r})
	if err != nil {
		return result, fmt.Errorf("%s was not imported: %w", r.Name, err)
	}
	if m.isDaemon() {
		_, err = m.Refresh(ctx, control.Refresh{})
	}
	return result, err
}

// ImportDropped takes in a bundle from the drop folder, unless it has been imported before.
func (m *Manager) ImportDropped(ctx context.Context, path string) error {
	_, err := m.importFile(ctx, importRequest{Import: control.Import{Path: path, Name: path}, dropped: true})
	if errors.Is(err, errAlreadyImported) {
		return nil
	}
	return err
}

// importFile verifies a bundle whole before anything of it counts.
func (m *Manager) importFile(ctx context.Context, r importRequest) (result control.Imported, err error) {
	stage, err := os.MkdirTemp(m.dir.Scratch(), "import-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(stage)

	progress.Report(ctx, "checking %s", r.Name)
	delivery := source.ImportRequest{Files: bundle.Parts(stage), Force: r.Force}
	if result.Signer, err = m.unpack(r, &delivery); err != nil {
		return result, err
	}
	if delivery.Config != "" {
		if result.Config, err = os.ReadFile(delivery.Files.Path(delivery.Config)); err != nil {
			return result, err
		}
	}

	for _, app := range m.current.Load().allApps() {
		delivery.Current = append(delivery.Current, app.Positions()...)
	}
	if result.Changes, err = m.pipeline.Sources.Import(delivery); err != nil {
		return result, err
	}
	message := describeImport(r, result)
	m.log.Info(message)
	return result, m.store.AddNotice(model.Notice{Type: model.BundleImported, Message: message})
}

func describeImport(r importRequest, result control.Imported) string {
	message := "imported " + r.Name
	if result.Signer != "" {
		message += ", signed by " + result.Signer
	}
	if r.Force {
		message += ", by force"
	}
	return message + ": " + cmp.Or(strings.Join(result.Changes, ", "), "nothing new")
}

// unpack fills a delivery in from reckon's bundle or git's own, and names who has signed it.
func (m *Manager) unpack(r importRequest, delivery *source.ImportRequest) (signer string, err error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	if bundle.IsGit(in) {
		return "", m.unpackGitBundle(in, r, delivery)
	}
	return m.unpackBundle(in, r, delivery)
}

func (m *Manager) unpackBundle(
	in io.Reader, r importRequest, delivery *source.ImportRequest,
) (signer string, err error) {
	b, err := bundle.Open(in)
	if err != nil {
		return "", err
	}
	if r.dropped && m.pipeline.Sources.Imported(b.ID) {
		return "", errAlreadyImported
	}
	if keys := m.current.Load().settings.Trust.ForBundles(); len(keys) > 0 || r.dropped {
		if signer, err = b.Signer(keys); err != nil {
			return "", fmt.Errorf("it %w; sign it with a key that trust in reckon.yaml lists", err)
		}
	}
	delivery.Manifest, delivery.ID = b.Manifest, b.ID
	return signer, b.Extract(delivery.Files)
}

func (m *Manager) unpackGitBundle(in *bufio.Reader, r importRequest, delivery *source.ImportRequest) error {
	// With keys for commits, those are checked in place of the bundle.
	switch trust := m.current.Load().settings.Trust; {
	case r.dropped || len(trust.BundleKeys) > 0 && len(trust.Keys) == 0:
		return errors.New("git's own bundle has no signature; make one with 'reckon bundle create --sign-key'")
	case r.Repo == "":
		return errors.New("git's own bundle does not say which repository it is of; give its repoURL with --repo")
	}
	repo, err := api.ParseRepoURL(r.Repo)
	if err != nil {
		return fmt.Errorf("--repo: %w", err)
	}
	if known := m.repositories(); len(known) > 0 && known[repo.Identity()] == "" && !r.Force {
		const format = "--repo: no application has this repoURL; for a submodule's or a base's add --force, or else %s"
		return fmt.Errorf(format, suggest.Hint(r.Repo, slices.Sorted(maps.Values(known))))
	}

	if delivery.Manifest, err = bundle.ReadGit(in, repo.String(), delivery.Files); err != nil {
		return err
	}
	delivery.Plain, delivery.ID = true, delivery.Repositories[0].Pack
	return nil
}

// repositories holds the address of each that an application reads, by its identity.
func (m *Manager) repositories() map[string]string {
	known := map[string]string{}
	for _, app := range m.current.Load().apps {
		for _, src := range app.Config().App.Sources {
			known[src.RepoURL.Identity()] = src.RepoURL.String()
		}
	}
	return known
}

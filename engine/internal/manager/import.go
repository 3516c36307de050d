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
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/config"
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
	// The bundle is now the last one, so what an earlier one left out is no longer a condition.
	if err := m.Reload(ctx); err != nil || !m.isDaemon() {
		return result, err
	}
	_, err = m.Refresh(ctx, control.Refresh{})
	return result, err
}

// ImportDropped takes in a bundle from the drop folder, unless it has been imported before.
// The caller is to poll the applications once it has imported all that it has.
func (m *Manager) ImportDropped(ctx context.Context, path string) error {
	_, err := m.importFile(ctx, importRequest{Import: control.Import{Path: path, Name: path}, dropped: true})
	if errors.Is(err, errAlreadyImported) {
		return nil
	}
	if err != nil {
		return err
	}

	// A reload that fails is tried again, and the bundle has been imported all the same.
	if err := m.Reload(ctx); err != nil {
		m.log.Error("reload failed", "error", err)
	}
	for _, c := range m.conditions.all() {
		if c.Type == model.ApplicationsLeftOut {
			// A node with no application has no status to show it in.
			m.log.Warn(c.Message)
			m.noteImport(model.ImportLeftOut, c.Message)
		}
	}
	return nil
}

// noteImport returns no error, since the import counts even if the history cannot take it.
func (m *Manager) noteImport(kind model.NoticeType, message string) {
	if err := m.store.AddNotice(model.Notice{Type: kind, Message: message}); err != nil {
		m.log.Error("the import is not in the history", "error", err)
	}
}

// LastImport returns the id of the bundle that was imported last, or "" if that is not known.
func (m *Manager) LastImport() string {
	receipts, err := m.pipeline.Sources.Receipts()
	if err != nil || len(receipts) == 0 {
		return ""
	}
	return receipts[len(receipts)-1].ID
}

// importFile verifies a bundle whole before anything of it counts.
func (m *Manager) importFile(ctx context.Context, r importRequest) (result control.Imported, err error) {
	if err := m.diskLock.LockContext(ctx); err != nil {
		return result, err
	}
	defer m.diskLock.Unlock()
	stage, err := os.MkdirTemp(m.dir.Scratch(), "import-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(stage)

	progress.Report(ctx, "checking %s", r.Name)
	delivery := source.ImportRequest{
		Files: bundle.Parts(stage), Name: filepath.Base(r.Name), Dropped: r.dropped, Force: r.Force,
	}
	if result.Signer, err = m.unpack(ctx, r, &delivery); err != nil {
		return result, m.explainIfSuperseded(delivery, err)
	}
	if result.Config, err = m.readConfigPart(delivery); err != nil {
		return result, err
	}
	if result.Changes, result.Warnings, err = m.commitImport(delivery); err != nil {
		return result, m.explainIfSuperseded(delivery, err)
	}

	message := describeImport(r, result)
	m.log.Info(message)
	m.noteImport(model.BundleImported, message)
	m.reportCollection(ctx, m.collectLocked(ctx))
	return result, nil
}

// readConfigPart returns the objects for conf.d that a bundle has, if any.
func (m *Manager) readConfigPart(delivery source.ImportRequest) ([]byte, error) {
	if delivery.Config == "" {
		return nil, nil
	}
	objects, err := os.ReadFile(delivery.Files.Path(delivery.Config))
	if err != nil {
		return nil, err
	}
	return objects, config.CheckBundled(m.options.ConfigDir, objects)
}

// commitImport makes the images count just before the sources, so that no revision is ever there without its images.
// After a power cut between the two, the bundle does not count as imported, and the next attempt finishes it.
func (m *Manager) commitImport(delivery source.ImportRequest) (changes, warnings []string, err error) {
	for _, app := range m.current.Load().allApps() {
		delivery.Current = append(delivery.Current, app.Positions()...)
	}
	if delivery.Plain {
		changes, err = m.pipeline.Sources.Import(delivery)
		return changes, nil, err
	}

	before, err := m.images.Catalog()
	if err != nil {
		return nil, nil, err
	}
	var imageChanges []string
	delivery.BeforeCommit = func() (undo func() error, err error) {
		imageChanges, err = m.images.Add(delivery.Manifest, delivery.Files)
		return func() error { return m.images.Restore(before) }, err
	}
	changes, err = m.pipeline.Sources.Import(delivery)
	return append(changes, imageChanges...), m.imageWarnings(delivery.Manifest, before), err
}

func describeImport(r importRequest, result control.Imported) string {
	message := "imported " + r.Name
	if result.Signer != "" {
		message += ", signed by " + result.Signer
	}
	if r.Force {
		message += ", by force"
	}
	return message + ": " + cmp.Or(strings.Join(slices.Concat(result.Changes, result.Warnings), ", "), "nothing new")
}

// unpack fills a delivery in from reckon's bundle or git's own, and names who has signed it.
func (m *Manager) unpack(
	ctx context.Context, r importRequest, delivery *source.ImportRequest,
) (signer string, err error) {
	if r.Content == nil {
		file, err := bundle.OpenFile(r.Path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		// One that has been imported is not looked at again, even if some of its pieces have gone since.
		if b, err := bundle.Open(file.Peek()); err == nil && r.dropped && m.pipeline.Sources.Imported(b.ID) {
			return "", errAlreadyImported
		}
		if err := file.CheckWhole(); err != nil {
			return "", err
		}
		r.Content = file.Content()
	}

	in := bufio.NewReader(r.Content)
	if bundle.IsGit(in) {
		return "", m.unpackGitBundle(in, r, delivery)
	}
	return m.unpackBundle(ctx, in, r, delivery)
}

func (m *Manager) unpackBundle(
	ctx context.Context, in io.Reader, r importRequest, delivery *source.ImportRequest,
) (signer string, err error) {
	b, err := bundle.Open(in)
	if err != nil {
		return "", err
	}
	if keys := m.current.Load().settings.Trust.ForBundles(); len(keys) > 0 || r.dropped {
		if signer, err = b.Signer(keys); err != nil {
			return "", fmt.Errorf("it %w; sign it with a key that trust in reckon.yaml lists", err)
		}
	}
	b.Follows.WasImported = m.pipeline.Sources.Imported(b.Follows.ID)
	delivery.Manifest, delivery.ID = b.Manifest, b.ID
	return signer, m.extract(ctx, b, r, delivery.Files)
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

package manager

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/disk"
	"github.com/reckon-cd/reckon/store/model"
)

// mostSpareRoom is what a large import leaves free, so that the database can go on being written.
const mostSpareRoom = 64 << 20

// extract checks all parts of a bundle, and stages those that the node lacks. All that
// can be told from the manifest is checked first, since the parts may be gigabytes on a slow stick.
func (m *Manager) extract(ctx context.Context, b *bundle.Reader, r importRequest, stage bundle.Parts) error {
	if err := m.checkImageContent(b.Manifest); err != nil {
		return err
	}
	if err := m.checkNotOlder(b, r); err != nil {
		return err
	}

	wanted := m.partsToStage(ctx, b.Manifest)
	needed := bundle.Total(wanted)
	if err := disk.CheckRoom(string(m.dir), needed+min(needed/4, mostSpareRoom)); err != nil {
		return err
	}
	isWanted := func(digest string) bool {
		_, listed := wanted[digest]
		return listed
	}
	return b.Extract(stage, isWanted, progress.NewMeter(ctx, "checking "+r.Name, bundle.Total(b.Parts)))
}

// checkImageContent makes sure that the node has what the bundle leaves out of its images.
func (m *Manager) checkImageContent(b bundle.Manifest) error {
	for _, image := range b.Carried {
		for digest, size := range image.Content {
			if _, isCarried := b.Parts[digest]; !isCarried && !m.images.Content().Has(digest, size) {
				return b.Lacks("some layers of " + image.Name)
			}
		}
	}
	return nil
}

// checkNotOlder keeps an old bundle from undoing a newer one where git has no say: in the tags of images, and in the
// Applications that it brings to a drop folder.
func (m *Manager) checkNotOlder(b *bundle.Reader, r importRequest) error {
	receipts, err := m.pipeline.Sources.Receipts()
	if err != nil {
		return err
	}
	catalog, err := m.images.Catalog()
	if err != nil {
		return err
	}
	newer, found := newerThan(b.Manifest, receipts)
	if !found || r.Force {
		return nil
	}

	const format = "it is older than %s, and %s would go backwards; if that is meant, import with --force"
	if moved := catalog.MovedTags(b.Carried); len(moved) > 0 {
		return fmt.Errorf(format, newer.Name, "the image "+moved[0])
	}
	if r.dropped && m.current.Load().settings.DropFolderApps && b.Config != newer.Manifest.Config {
		return fmt.Errorf(format, newer.Name, "the Applications")
	}
	return nil
}

// explainIfSuperseded replaces the refusal of an old bundle that was left on a stick.
// The remedy for what it lacks, or for going backwards, would only do harm to a node that is up to date.
func (m *Manager) explainIfSuperseded(delivery source.ImportRequest, refusal error) error {
	// If the receipts cannot be read, then that is the refusal.
	receipts, _ := m.pipeline.Sources.Receipts()
	newer, found := newerThan(delivery.Manifest, receipts)
	if !found || !delivery.Dropped {
		return refusal
	}
	const format = "it is older than %s, and the node would go backwards; remove it from the drop folder"
	return fmt.Errorf(format, newer.Name)
}

// newerThan returns the last bundle for any of the same applications, if it was made after this one.
func newerThan(b bundle.Manifest, receipts []source.Receipt) (newer source.Receipt, found bool) {
	isShared := func(app string) bool { return slices.Contains(b.Applications, app) }
	for _, last := range slices.Backward(receipts) {
		if slices.ContainsFunc(last.Manifest.Applications, isShared) {
			// The clocks of two offices may disagree, but a bundle is never older than the one that it follows.
			return last, last.Manifest.CreatedAt > b.CreatedAt && b.Follows.ID != last.ID
		}
	}
	return newer, false
}

// partsToStage leaves out the image content that the node has already. That is read, so that an import mends a layer
// which the disk has damaged.
func (m *Manager) partsToStage(ctx context.Context, b bundle.Manifest) map[string]int64 {
	content, held := m.images.Content(), map[string]int64{}
	for digest, size := range b.ImageContent() {
		if _, isCarried := b.Parts[digest]; isCarried && content.Has(digest, size) {
			held[digest] = size
		}
	}

	wanted := maps.Clone(b.Parts)
	meter := progress.NewMeter(ctx, "checking the layers on this node", bundle.Total(held))
	for digest := range held {
		if content.HasIntact(digest, meter) {
			delete(wanted, digest)
		}
	}
	return wanted
}

// imageWarnings says why the images that a bundle has brought may not do what is expected of them.
func (m *Manager) imageWarnings(b bundle.Manifest, before images.Catalog) []string {
	warnings := images.ThisPlatform().CannotRun(b.Carried)
	for _, name := range before.MovedTags(b.Carried) {
		const format = "the tag of %s has moved, so no rollback brings the old image back; use a new tag each time"
		warnings = append(warnings, fmt.Sprintf(format, name))
	}
	if len(b.Carried) > 0 && m.current.Load().settings.Registry.Listen == "" {
		warnings = append(warnings, "its images are not served until registry.listen is set in reckon.yaml")
	}
	return warnings
}

// reportUnserved sets the condition for a node that is cut off, and whose pods cannot get the images that it holds.
func (m *Manager) reportUnserved(settings api.Settings) {
	var messages []string
	if settings.Offline && settings.Registry.Listen == "" {
		// The next import, and the doctor, say why a catalog cannot be read.
		if catalog, _ := m.images.Catalog(); len(catalog.Images) > 0 {
			messages = []string{"bundles have brought images, and no pod can pull them; " +
				"set registry.listen in reckon.yaml, and run 'reckon registry configure'"}
		}
	}
	m.SetConditions(model.RegistryOff, messages...)
}

package engine

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/disk"
)

// listAppsAndImages renders every application, children included, and returns their names and their images.
func (p *preview) listAppsAndImages(ctx context.Context) (names []string, wanted images.Wanted, err error) {
	if err := p.objects.Problems.Err(); err != nil {
		return nil, nil, err
	}
	wanted = images.Wanted{}
	names, err = p.walkChildren(ctx, func(d definition, objects []*manifest.Object, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", d.name(), err)
		}
		for _, o := range objects {
			for _, image := range slices.Concat(manifest.Images(o), manifest.MentionedImages(o)) {
				wanted[image] = append(wanted[image], d.name())
			}
		}
		return nil
	})

	isSkipped := func(image string, _ []string) bool { return images.Skipped(p.settings.Images.Skip, image) }
	maps.DeleteFunc(wanted, isSkipped)
	for _, image := range p.settings.Images.Extra {
		if _, found := wanted[image]; !found {
			wanted[image] = nil
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, api.SetPrefix) })
	return names, wanted, err
}

// Images lists the container images of a bundle. If file is "", it lists those of the configuration.
func Images(ctx context.Context, options Options, file string) (names []string, err error) {
	if file != "" {
		m, _, err := readManifest(file)
		return m.Images, err
	}
	err = withPreview(options, anotherNode, func(p *preview) error {
		_, wanted, err := p.listAppsAndImages(ctx)
		names = slices.Sorted(maps.Keys(wanted))
		return err
	})
	return names, err
}

// choosePlatforms returns those that were asked for, or else those of the earlier bundle, or else this machine's.
func choosePlatforms(asked, earlier []string) (platforms []images.Platform, err error) {
	if len(asked) == 0 {
		asked = earlier
	}
	if len(asked) == 0 {
		return []images.Platform{images.ThisPlatform()}, nil
	}
	for _, text := range asked {
		platform, err := images.ParsePlatform(text)
		if err != nil {
			return nil, fmt.Errorf("--platform: %w", err)
		}
		platforms = append(platforms, platform)
	}
	return platforms, nil
}

// writeWithImages adds images to a bundle whose sources have been packed, and writes it.
func (j *bundleJob) writeWithImages(ctx context.Context, registries images.Registries, wanted images.Wanted) error {
	pull, err := images.Resolve(ctx, registries, wanted, j.platforms)
	if err != nil {
		return err
	}
	j.manifest.Carried, j.manifest.EarlierContent, j.manifest.Platforms = pull.Images(), nil, nil
	for _, platform := range j.platforms {
		j.manifest.Platforms = append(j.manifest.Platforms, platform.String())
	}
	newContent := j.manifest.ImageContent()
	for digest := range j.earlier.ImageContent() {
		delete(newContent, digest)
	}
	maps.Copy(j.manifest.Parts, newContent)

	cache, err := images.OpenCache(ctx, filepath.Join(j.CacheDir, "layers"))
	if err != nil {
		return err
	}
	defer cache.Close()
	if err := j.checkRoomForLayers(cache.Lacks(newContent)); err != nil {
		return err
	}
	if err := pull.Fetch(ctx, newContent, cache); err != nil {
		return err
	}

	err = j.write(ctx, func(digest string) string {
		if _, isOfImage := newContent[digest]; isOfImage {
			return cache.Path(digest)
		}
		return j.parts.Path(digest)
	})
	if err != nil {
		return err
	}
	return cache.Release(newContent)
}

// checkRoomForLayers is for before anything is pulled. The layers are on disk twice until the bundle is whole.
func (j *bundleJob) checkRoomForLayers(toPull int64) error {
	if err := j.checkRoom(); err != nil {
		return err
	}
	if disk.Same(j.CacheDir, filepath.Dir(j.Out)) {
		toPull += bundle.Total(j.manifest.Parts)
	}
	if err := disk.CheckRoom(j.CacheDir, toPull); err != nil {
		return fmt.Errorf("pull the images: %w, or name another with XDG_CACHE_HOME", err)
	}
	return nil
}

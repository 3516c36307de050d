package images

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// Platform is an operating system and a processor, as in linux/arm/v7. The zero value stands for all of them.
type Platform struct {
	OS, Architecture, Variant string
}

// allPlatforms is how the zero Platform is written.
const allPlatforms = "all"

// ThisPlatform is the one on which this program runs.
func ThisPlatform() Platform { return Platform{OS: "linux", Architecture: runtime.GOARCH} }

var (
	architectures = []string{"amd64", "arm64", "arm", "386", "riscv64", "ppc64le", "s390x", "loong64", "mips64le"}
	// unameArchitectures translates what 'uname -m' prints.
	unameArchitectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}
)

// ParsePlatform reads OS/ARCHITECTURE[/VARIANT], an architecture alone, or "all".
func ParsePlatform(text string) (Platform, error) {
	parts := strings.Split(strings.ToLower(strings.TrimSpace(text)), "/")
	if slices.Equal(parts, []string{allPlatforms}) {
		return Platform{}, nil
	}
	if len(parts) == 1 {
		parts = []string{"linux", parts[0]}
	}
	p := Platform{OS: parts[0], Architecture: cmp.Or(unameArchitectures[parts[1]], parts[1])}
	if len(parts) > 3 || p.OS != "linux" && p.OS != "windows" || !slices.Contains(architectures, p.Architecture) {
		const format = "%q is not a platform; write it like linux/amd64, linux/arm64, linux/arm/v7 or all"
		return Platform{}, fmt.Errorf(format, text)
	}
	if len(parts) == 3 {
		p.Variant = parts[2]
	}
	return p, nil
}

func platformOf(p ocispec.Platform) Platform {
	architecture := cmp.Or(unameArchitectures[p.Architecture], p.Architecture)
	return Platform{OS: p.OS, Architecture: architecture, Variant: p.Variant}
}

func (p Platform) String() string {
	return cmp.Or(path.Join(p.OS, p.Architecture, p.Variant), allPlatforms)
}

// runs reports whether a node of this platform can run what was built for another. A processor runs the code of its
// own variant and of the earlier ones. With no variant given, it may be any.
func (p Platform) runs(built Platform) bool {
	if p == (Platform{}) {
		return true
	}
	return p.OS == built.OS && p.Architecture == built.Architecture && (p.Variant == "" || built.Variant <= p.Variant)
}

// Runs reports whether the platform can run an image that has the content of some platforms.
// An image with none is the same for all.
func (p Platform) Runs(platforms []string) bool {
	return len(platforms) == 0 || slices.ContainsFunc(platforms, func(text string) bool {
		built, err := ParsePlatform(text)
		return err == nil && p.runs(built)
	})
}

// CannotRun has a sentence for each of some images that the platform cannot run.
func (p Platform) CannotRun(all []bundle.Image) (warnings []string) {
	for _, image := range all {
		if !p.Runs(image.Platforms) {
			const format = "the image %s is there for %s, and not for %s"
			warnings = append(warnings, fmt.Sprintf(format, image.Name, strings.Join(image.Platforms, " and "), p))
		}
	}
	return warnings
}

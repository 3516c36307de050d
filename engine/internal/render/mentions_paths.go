package render

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// A source that does not render may have come to read more than its last render did, such as a new base.
// This file finds such paths outside its folder. Its files may be broken, so they are searched and not parsed.

var (
	upwardPath = regexp.MustCompile(`(\.\./)+[\w./@+-]*`)
	// lineComment matches a comment of YAML or Jsonnet, to the end of its line.
	lineComment = regexp.MustCompile(`(?m)(^|\s)(#|//).*`)
)

// mayReferToPaths reports whether a file is of a kind that can tell a tool to read other files.
func mayReferToPaths(name string) bool {
	base := path.Base(name)
	return base == chartFileName || isJsonnetSource(name) ||
		slices.Contains(konfig.RecognizedKustomizationFileNames(), base)
}

func isJsonnetSource(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".jsonnet" || extension == ".libsonnet"
}

// pathsInFile returns the paths outside its own folder that a file refers to, from the top of the repository.
func pathsInFile(name string, text []byte) (paths []string) {
	if !mayReferToPaths(name) {
		return nil
	}
	for _, reference := range upwardPath.FindAll(lineComment.ReplaceAll(text, nil), -1) {
		paths = append(paths, path.Join(path.Dir(name), string(reference)))
	}
	return paths
}

// pathsInSpec returns the value files and components that an application's spec names in one of its sources.
// For a glob it returns the folder that holds all its matches.
func pathsInSpec(sources []api.SourceRef, source int) (paths []string) {
	src := sources[source]
	for _, pattern := range referencesOf(src) {
		switch {
		case src.Path == "", strings.HasPrefix(pattern, "$"), strings.Contains(pattern, "://"):
			// It is not a path in this source's repository.
		case path.IsAbs(pattern):
			paths = append(paths, fixedPart(pattern[1:]))
		default:
			paths = append(paths, fixedPart(path.Join(src.Path, pattern)))
		}
	}

	for _, other := range sources {
		for _, pattern := range referencesOf(other) {
			if refPath, usesRef := strings.CutPrefix(pattern, "$"+src.Ref+"/"); usesRef {
				paths = append(paths, fixedPart(refPath))
			}
		}
	}
	return paths
}

func referencesOf(src api.SourceRef) []string {
	return slices.Concat(src.Helm.ValueFiles, src.Kustomize.Components)
}

// fixedPart returns a path as it is, and of a glob the folder before its first wildcard.
func fixedPart(pattern string) string {
	if strings.ContainsAny(pattern, "*?[{") {
		pattern, _ = doublestar.SplitPattern(pattern)
	}
	return path.Clean(pattern)
}

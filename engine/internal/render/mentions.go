package render

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// CacheKey is all that one render consulted.
type CacheKey = Recipe

// IsFor reports whether the key was made for a job.
func (k CacheKey) IsFor(job Job) bool { return k.Job == job.fingerprint() }

// Reads is the paths that one source reads: its whole folder, and whatever else its last render consulted.
type Reads []Input

// Reads returns what the source at a position reads. Its folder may be empty.
func (k CacheKey) Reads(source int, folder string) (reads Reads) {
	if folder != "" {
		// The id of a folder changes with anything below it.
		reads = append(reads, Input{Op: opRead, Path: folder})
	}
	for _, in := range k.Inputs {
		if in.Op <= opRead && in.Place == (Place{Source: source}) {
			reads = append(reads, in)
		}
	}
	return reads
}

// Differ reports whether the source would find anything different in two trees.
func (r Reads) Differ(a, b Tree) bool {
	return slices.ContainsFunc(r, func(in Input) bool { return in.pathSum(a) != in.pathSum(b) })
}

// Mentions is the kinds and names in the files of a source that does not render.
type Mentions struct {
	files []mentioned
	// templated is set if a tool may make objects that no file spells out.
	templated bool
}

type mentioned struct{ kinds, names []string }

var mention = regexp.MustCompile(`\b(kind|name)["']?\s*:\s*["']?([\w.:-]+)`)

// Mentions reads the files of a source that have changed since the key held.
func (k CacheKey) Mentions(tree Tree, source int, src api.SourceRef) Mentions {
	m := Mentions{templated: usesTool(tree, src)}
	lastSums := map[string]string{}
	var pending []string
	for _, in := range k.Reads(source, src.Path) {
		if in.Op == opRead {
			lastSums[in.Path] = in.Sum
			pending = append(pending, in.Path)
		}
	}

	for i := 0; i < len(pending); i++ {
		name := pending[i]
		mode, sum, err := tree.Stat(name)
		var below map[string]fs.FileMode
		switch {
		case err != nil || sum != "" && sum == lastSums[name]:
		case mode.IsDir():
			below, err = tree.List(name)
		default:
			err = m.read(tree, name)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) || i == maxObjects {
			m.templated = true
			break
		}
		for child := range below {
			pending = append(pending, path.Join(name, child))
		}
	}
	return m
}

// usesTool reports whether a source is more than a folder of plain manifests.
func usesTool(tree Tree, src api.SourceRef) bool {
	if src.Path == "" || src.Plugin != nil || api.IsSet(src.Helm) || api.IsSet(src.Kustomize) {
		return true
	}
	markers := append(konfig.RecognizedKustomizationFileNames(), "Chart.yaml", ".argocd-source.yaml")
	return slices.ContainsFunc(markers, func(name string) bool {
		_, _, err := tree.Stat(path.Join(src.Path, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

func (m *Mentions) read(tree Tree, name string) error {
	switch strings.ToLower(path.Ext(name)) {
	case ".jsonnet", ".libsonnet":
		m.templated = true
	case ".yaml", ".yml", ".json":
	default:
		return nil
	}
	data, err := ReadFile(tree, name)
	if err != nil {
		return err
	}
	text, err := manifest.Text(data)
	if err != nil {
		return err
	}

	var file mentioned
	for _, match := range mention.FindAllSubmatch(text, -1) {
		if string(match[1]) == "kind" {
			file.kinds = append(file.kinds, string(match[2]))
		} else {
			file.names = append(file.names, "-"+string(match[2])+"-")
		}
	}
	m.files = append(m.files, file)
	return nil
}

// Empty reports whether the source has nothing new to make objects from.
func (m Mentions) Empty() bool { return len(m.files) == 0 && !m.templated }

// Opaque reports whether the files may lead to objects that they do not name,
// through a tool or through a child application.
func (m Mentions) Opaque() bool {
	return m.templated || slices.ContainsFunc(m.files, func(file mentioned) bool {
		return slices.Contains(file.kinds, "Application") || slices.Contains(file.kinds, "ApplicationSet")
	})
}

// Name reports whether a file names an object, with any prefix or suffix.
func (m Mentions) Name(key model.ResourceKey) bool {
	return slices.ContainsFunc(m.files, func(file mentioned) bool {
		return slices.Contains(file.kinds, key.Kind) &&
			slices.ContainsFunc(file.names, func(name string) bool { return strings.Contains("-"+key.Name+"-", name) })
	})
}

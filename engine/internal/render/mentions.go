package render

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Mentions is the kinds and names that appear in the files of a source that does not render.
// It is an estimate of the objects that the source would have, made without parsing it.
type Mentions struct {
	files []fileMentions
	// templated is set if the source may make objects that no file spells out.
	templated bool
	// Reads is what the source's last render read, and the further paths that its files and its spec now name.
	Reads Reads
}

type fileMentions struct {
	kinds, names  []string
	hasFluxObject bool
	// paths lists what the file refers to with "../".
	paths []string
}

var fluxAPIVersion = regexp.MustCompile(`\b(kustomize|helm|source)\.(toolkit|extensions)\.fluxcd\.io/v\d`)

var kindOrName = regexp.MustCompile(`\b(kind|name)["']?\s*:\s*["']?([\w.:-]+)`)

// Mentions reads the files of one of an application's sources that have changed since the key was made.
func (k CacheKey) Mentions(tree Tree, sources []api.SourceRef, source int) Mentions {
	src := sources[source]
	m := Mentions{templated: usesTool(tree, src), Reads: k.Reads(source, src.Path)}
	if len(k.Inputs) == 0 {
		// No render has shown what this spec makes the source read.
		m.addReads(pathsInSpec(sources, source))
	}
	lastSums := map[string]string{}
	for _, in := range m.Reads {
		if in.Op == opRead {
			lastSums[in.Path] = in.Sum
		}
	}

	queue, visited := slices.Sorted(maps.Keys(lastSums)), map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if visited[name] {
			continue
		}
		visited[name] = true

		filesBefore := len(m.files)
		children, err := m.visit(tree, name, lastSums[name])
		unreadable := err != nil && !errors.Is(err, fs.ErrNotExist)
		if unreadable || len(visited) > maxObjects {
			// The files that were not read may name anything.
			m.templated = true
			break
		}
		for child := range children {
			queue = append(queue, path.Join(name, child))
		}
		for _, file := range m.files[filesBefore:] {
			queue = append(queue, m.addReads(file.paths)...)
		}
	}
	return m
}

// WithoutSums returns a key that has read the same files, and for which each of them counts as changed.
func (k CacheKey) WithoutSums() CacheKey {
	k.Inputs = slices.Clone(k.Inputs)
	for i := range k.Inputs {
		k.Inputs[i].Sum = ""
	}
	return k
}

// addReads notes that the source reads some paths. It returns those of them that are inside the repository.
func (m *Mentions) addReads(paths []string) (added []string) {
	for _, name := range paths {
		if fs.ValidPath(name) {
			m.Reads = append(m.Reads, Input{Op: opRead, Path: name})
			added = append(added, name)
		}
	}
	return added
}

// ChangedMentions reads the files of a whole repository that differ between two commits, but for some folders.
func ChangedMentions(before, after Tree, skip []string) (m Mentions, err error) {
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if slices.Contains(skip, name) {
			continue
		}
		// What cannot be found in the earlier commit counts as new.
		_, lastSum, _ := before.Stat(name)
		children, err := m.visit(after, name, lastSum)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return m, err
		}
		for child, mode := range children {
			if mode&fs.ModeSymlink == 0 {
				queue = append(queue, path.Join(name, child))
			}
		}
	}
	return m, nil
}

// visit reads a file or lists a folder, unless it still has the id lastSum.
func (m *Mentions) visit(tree Tree, name, lastSum string) (children map[string]fs.FileMode, err error) {
	mode, sum, err := tree.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case sum != "" && sum == lastSum:
		return nil, nil
	case mode.IsDir():
		return tree.List(name)
	default:
		return nil, m.read(tree, name)
	}
}

// usesTool reports whether a source is more than a folder of plain manifests.
func usesTool(tree Tree, src api.SourceRef) bool {
	if src.Path == "" || src.Plugin != nil || api.IsSet(src.Helm) || api.IsSet(src.Kustomize) {
		return true
	}
	markers := append(konfig.RecognizedKustomizationFileNames(), chartFileName, ".argocd-source.yaml")
	return slices.ContainsFunc(markers, func(name string) bool {
		_, _, err := tree.Stat(path.Join(src.Path, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

func (m *Mentions) read(tree Tree, name string) error {
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
	if !isManifest && !mayReferToPaths(name) {
		return nil
	}
	m.templated = m.templated || isJsonnetSource(name)

	data, err := ReadFile(tree, name)
	if err != nil {
		return err
	}
	text, err := manifest.Text(data)
	if err != nil {
		return err
	}

	// Zero bytes between the letters must not hide a name, or its object would be pruned.
	text = bytes.ReplaceAll(text, []byte{0}, nil)

	file := fileMentions{hasFluxObject: fluxAPIVersion.Match(text), paths: pathsInFile(name, text)}
	for _, match := range kindOrName.FindAllSubmatch(text, -1) {
		key, value := string(match[1]), string(match[2])
		if key == "kind" {
			file.kinds = append(file.kinds, value)
		} else {
			file.names = append(file.names, value)
		}
	}
	m.files = append(m.files, file)
	return nil
}

// Empty reports whether the source has nothing new to make objects from.
func (m Mentions) Empty() bool { return len(m.files) == 0 && !m.templated }

// Opaque reports whether the files may lead to objects that they do not name,
// through a tool or through a child application.
func (m Mentions) Opaque() bool { return m.templated || m.DefinesChildren() }

// DefinesChildren reports whether a file has an object that defines applications, or says what they read.
func (m Mentions) DefinesChildren() bool {
	defines := func(kind string) bool { return kind == "Application" || kind == "ApplicationSet" }
	return slices.ContainsFunc(m.files, func(file fileMentions) bool {
		return file.hasFluxObject || slices.ContainsFunc(file.kinds, defines)
	})
}

// Name reports whether a file names an object, allowing for a prefix or suffix that is joined on with a dash.
func (m Mentions) Name(key model.ResourceKey) bool {
	isPartOfName := func(name string) bool { return strings.Contains("-"+key.Name+"-", "-"+name+"-") }
	return slices.ContainsFunc(m.files, func(file fileMentions) bool {
		return slices.Contains(file.kinds, key.Kind) && slices.ContainsFunc(file.names, isPartOfName)
	})
}

package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// loadChart reads the chart in a folder, and gets the dependencies that it does not carry.
func loadChart(in *files, folder string, depth int) (*chart.Chart, error) {
	const deepest = 10
	if depth > deepest {
		return nil, fmt.Errorf("the chart in %s depends on itself; remove the loop", folder)
	}
	if !in.exists(path.Join(folder, "Chart.yaml")) {
		return nil, fmt.Errorf("%s has no Chart.yaml; check the path", folder)
	}
	rules := ignore.Empty()
	if data, err := in.read(path.Join(folder, ignore.HelmIgnore)); err == nil {
		if rules, err = ignore.Parse(bytes.NewReader(data)); err != nil {
			return nil, fmt.Errorf("%s/.helmignore: %w; correct it", folder, err)
		}
	}
	rules.AddDefaults()
	var all []*archive.BufferedFile
	err := in.walk(folder, func(name string, isDir bool) bool { return rules.Ignore(name, folderOrFile{isDir: isDir}) }, func(name string) error {
		data, err := in.read(path.Join(folder, name))
		all = append(all, &archive.BufferedFile{Name: name, Data: asHelmReads(name, data)})
		return err
	})
	if err != nil {
		return nil, err
	}
	c, err := loader.LoadFiles(all)
	if err != nil {
		return nil, fmt.Errorf("the chart in %s: %w; try 'helm lint'", folder, err)
	}
	return c, addDependencies(c, in, folder, depth)
}

// asHelmReads converts the files that Helm parses, which it reads only as UTF-8. The others may be binary.
func asHelmReads(name string, data []byte) []byte {
	base := path.Base(name)
	if base == "Chart.yaml" {
		return manifest.Sole(data)
	}
	utf16 := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
	if utf16 && (base == "values.yaml" || strings.Contains("/"+name, "/templates/") || strings.Contains("/"+name, "/crds/")) {
		if text, err := manifest.Text(data); err == nil {
			return text
		}
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

// folderOrFile is as much of a file as Helm's ignore rules look at.
type folderOrFile struct {
	fs.FileInfo
	isDir bool
}

func (f folderOrFile) IsDir() bool { return f.isDir }

func addDependencies(c *chart.Chart, in *files, folder string, depth int) error {
	carried := slices.Clone(c.Dependencies())
	for i, d := range c.Metadata.Dependencies {
		named := func(other *chart.Chart) bool { return other.Name() == d.Name }
		fits := func(other *chart.Chart) bool {
			return named(other) && chartutil.IsCompatibleRange(d.Version, other.Metadata.Version)
		}
		if slices.ContainsFunc(carried, named) || slices.ContainsFunc(c.Dependencies(), fits) {
			continue
		}
		version := d.Version
		if c.Lock != nil && i < len(c.Lock.Dependencies) {
			if locked := c.Lock.Dependencies[i]; locked.Name == d.Name && chartutil.IsCompatibleRange(cmp.Or(version, "*"), locked.Version) {
				version = locked.Version
			}
		}
		var dependency *chart.Chart
		var err error
		switch local, isLocal := strings.CutPrefix(d.Repository, "file://"); {
		case d.Repository == "":
			err = errors.New("it is not in charts/; commit it there, or give it a repository")
		case isLocal && path.IsAbs(local):
			err = errors.New("it is outside the repository; give it a relative path")
		case isLocal:
			dependency, err = loadChart(in, path.Join(folder, local), depth+1)
		default:
			dependency, _, err = fetchChart(in.at(Place{in.place.Source, d.Repository, version}), opChart, d.Name)
		}
		if err != nil {
			return fmt.Errorf("the dependency %s of the chart %s: %w", d.Name, c.Name(), cmp.Or(in.refusal, err))
		}
		c.AddDependency(dependency)
	}
	return nil
}

// fetchChart returns a packaged chart, and a view of its files.
func fetchChart(from *files, op Op, name string) (*chart.Chart, *files, error) {
	a, err := from.get(op, name)
	if err != nil {
		return nil, nil, err
	}
	tree, unpacked, err := unpackChart(a.Data)
	if err != nil {
		return nil, nil, err
	}
	c, err := loader.LoadFiles(unpacked)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; check the chart with 'helm lint'", err)
	}
	inside := newFiles(func(q question) answer { return orFailure(walker{tree, func(Op, string) {}}.answer(q)) })
	inside.outer = from
	return c, inside, addDependencies(c, inside, ".", 0)
}

func unpackChart(data []byte) (memoryTree, []*archive.BufferedFile, error) {
	unpacked, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, nil, fmt.Errorf("unpack the chart: %w; check it with 'helm pull'", err)
	}
	tree := memoryTree{}
	for _, file := range unpacked {
		tree[file.Name] = file.Data
	}
	return tree, unpacked, nil
}

// memoryTree is a Tree of files by path.
type memoryTree map[string][]byte

func (t memoryTree) Stat(name string) (fs.FileMode, string, error) {
	if _, isFile := t[name]; isFile {
		return 0o644, "", nil
	}
	_, err := t.List(name)
	return fs.ModeDir, "", err
}

func (t memoryTree) List(name string) (map[string]fs.FileMode, error) {
	names := map[string]fs.FileMode{}
	for file := range t {
		if rest, inside := strings.CutPrefix(file, name+"/"); inside || name == "." {
			child, _, deeper := strings.Cut(rest, "/")
			if names[child] = 0o644; deeper {
				names[child] = fs.ModeDir
			}
		}
	}
	if len(names) == 0 {
		return nil, fs.ErrNotExist
	}
	return names, nil
}

func (t memoryTree) Read(name string) ([]byte, error) { return t[name], nil }

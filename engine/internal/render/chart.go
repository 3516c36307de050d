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
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

const (
	chartFileName = "Chart.yaml"
	// maxDependencyDepth is the depth at which local dependencies are taken to form a loop.
	maxDependencyDepth = 10
)

// loadChart reads the chart in a folder, and gets the dependencies that it does not include.
func loadChart(in *files, folder string, depth int) (*chart.Chart, error) {
	if depth > maxDependencyDepth {
		return nil, fmt.Errorf("the chart in %s depends on itself; remove the loop", folder)
	}
	if !in.exists(path.Join(folder, chartFileName)) {
		return nil, fmt.Errorf("%s has no Chart.yaml; check the path", folder)
	}

	contents, err := readChartFiles(in, folder)
	if err != nil {
		return nil, err
	}
	c, err := loadChartFiles(contents)
	if err != nil {
		return nil, fmt.Errorf("the chart in %s: %w; try 'helm lint'", folder, err)
	}
	return c, addDependencies(c, in, folder, depth)
}

// loadChartFiles is Helm's loader, except that it quotes nothing from a values.yaml that does not parse.
func loadChartFiles(contents []*archive.BufferedFile) (*chart.Chart, error) {
	c, err := loader.LoadFiles(contents)
	if err == nil {
		return c, nil
	}
	// What comes before these words names the subchart, if the file belongs to one.
	subchart, _, isAboutValues := strings.Cut(err.Error(), "cannot load values.yaml")
	if !isAboutValues {
		return nil, err
	}

	for _, file := range contents {
		if path.Base(file.Name) != "values.yaml" {
			continue
		}
		if _, err := mergeValues(nil, "values.yaml", file.Data); err != nil {
			return nil, fmt.Errorf("%s%w", subchart, err)
		}
	}
	return nil, fmt.Errorf("%svalues.yaml is not valid YAML", subchart)
}

// readChartFiles reads all that is below a folder, except what its .helmignore leaves out.
func readChartFiles(in *files, folder string) ([]*archive.BufferedFile, error) {
	rules, err := readIgnoreRules(in, folder)
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	ignored := func(name string, isDir bool) bool { return rules.Ignore(name, ignoreInfo{isDir: isDir}) }

	var contents []*archive.BufferedFile
	err = in.walk(folder, ignored, func(name string) error {
		data, err := in.readChartFile(folder, name)
		if err != nil {
			return err
		}
		contents = append(contents, &archive.BufferedFile{Name: name, Data: convertForHelm(name, data)})
		return nil
	})
	return contents, err
}

func readIgnoreRules(in *files, folder string) (*ignore.Rules, error) {
	data, err := in.read(path.Join(folder, ignore.HelmIgnore))
	if errors.Is(err, fs.ErrNotExist) {
		return ignore.Empty(), nil
	}
	if err != nil {
		return nil, err
	}

	rules, err := ignore.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s/.helmignore: %w; correct it", folder, err)
	}
	return rules, nil
}

// ignoreInfo is as much of an fs.FileInfo as Helm's ignore rules look at.
type ignoreInfo struct {
	fs.FileInfo
	isDir bool
}

func (i ignoreInfo) IsDir() bool { return i.isDir }

// convertForHelm converts the files that Helm parses, which it reads only as UTF-8. The others may be binary.
func convertForHelm(name string, data []byte) []byte {
	base := path.Base(name)
	if base == chartFileName {
		return manifest.OnlyDocument(data)
	}

	isBelow := func(folder string) bool { return strings.Contains("/"+name, "/"+folder+"/") }
	isParsed := base == "values.yaml" || isBelow("templates") || isBelow("crds")
	if isParsed && !utf8.Valid(data) {
		// What Helm can read reaches it byte for byte. It reports a file that does not convert.
		if text, err := manifest.Text(data); err == nil {
			return text
		}
	}
	// Helm's own loader drops this mark from every file.
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

// addDependencies gets each dependency of Chart.yaml that is not in charts/.
func addDependencies(c *chart.Chart, in *files, folder string, depth int) error {
	included := slices.Clone(c.Dependencies())
	for i, wanted := range c.Metadata.Dependencies {
		hasName := func(other *chart.Chart) bool { return other.Name() == wanted.Name }
		fits := func(other *chart.Chart) bool {
			return hasName(other) && chartutil.IsCompatibleRange(wanted.Version, other.Metadata.Version)
		}
		if slices.ContainsFunc(included, hasName) || slices.ContainsFunc(c.Dependencies(), fits) {
			continue
		}

		dependency, err := loadDependency(in, folder, wanted, lockedVersion(c, i), depth)
		if err != nil {
			return fmt.Errorf("the dependency %s of the chart %s: %w", wanted.Name, c.Name(), cmp.Or(in.failure, err))
		}
		c.AddDependency(dependency)
	}
	return nil
}

// lockedVersion returns the version of a dependency in Chart.lock if that still fits, or else its version range.
func lockedVersion(c *chart.Chart, position int) string {
	wanted := c.Metadata.Dependencies[position]
	if c.Lock == nil || position >= len(c.Lock.Dependencies) {
		return wanted.Version
	}

	locked := c.Lock.Dependencies[position]
	if locked.Name == wanted.Name && chartutil.IsCompatibleRange(cmp.Or(wanted.Version, "*"), locked.Version) {
		return locked.Version
	}
	return wanted.Version
}

func loadDependency(in *files, folder string, d *chart.Dependency, version string, depth int) (*chart.Chart, error) {
	local, isLocal := strings.CutPrefix(d.Repository, "file://")
	switch {
	case d.Repository == "":
		return nil, errors.New("it is not in charts/; commit it there, or give it a repository")
	case isLocal && path.IsAbs(local):
		return nil, errors.New("it is outside the repository; give it a relative path")
	case isLocal:
		return loadChart(in, path.Join(folder, local), depth+1)
	default:
		c, _, err := fetchChart(in.atRemote(d.Repository, version), opChart, d.Name)
		return c, err
	}
}

// fetchChart returns a packaged chart, and a view of the files in its archive.
func fetchChart(from *files, op Op, name string) (*chart.Chart, *files, error) {
	a, err := from.get(op, name)
	if err != nil {
		return nil, nil, err
	}
	tree, contents, err := unpackChart(a.Data)
	if err != nil {
		return nil, nil, err
	}
	c, err := loadChartFiles(contents)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; check the chart with 'helm lint'", err)
	}

	inside := newFiles(func(q question) answer { return answerOrError(treeReader{tree: tree}.answer(q)) })
	inside.outer = from
	return c, inside, addDependencies(c, inside, ".", 0)
}

// unpackChart returns the files of a chart's archive, both as a tree and in Helm's form.
func unpackChart(data []byte) (*fileTree, []*archive.BufferedFile, error) {
	contents, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, nil, fmt.Errorf("unpack the chart: %w; check it with 'helm pull'", err)
	}

	tree := newFileTree()
	for _, file := range contents {
		tree.addBytes(file.Name, file.Data)
	}
	return tree, contents, nil
}

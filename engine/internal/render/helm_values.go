package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// valueReader gathers a chart's values.
type valueReader struct {
	task
	// source answers for variables and other sources. Paths count from folder in home.
	source, home *files
	folder       string
}

// merge returns the values in rising order: files, inline values, parameters.
func (v valueReader) merge() (map[string]any, error) {
	values := map[string]any{}
	for _, pattern := range v.Helm.ValueFiles {
		names, err := v.glob(pattern)
		for i := 0; err == nil && i < len(names); i++ {
			var data []byte
			if data, err = v.read(names[i]); err == nil {
				values, err = mergeValues(values, names[i], data)
			}
		}
		if errors.Is(err, fs.ErrNotExist) && !v.Helm.IgnoreMissingValueFiles {
			return nil, fmt.Errorf("the value file %s does not exist; check its path, or set helm.ignoreMissingValueFiles", pattern)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	values, err := mergeValues(values, "helm.values", []byte(cmp.Or(string(v.Helm.ValuesObject), v.Helm.Values)))
	if err != nil {
		return nil, err
	}
	return values, v.setParameters(values)
}

func mergeValues(values map[string]any, name string, data []byte) (map[string]any, error) {
	docs, err := manifest.Split("values.yaml", data)
	for i := 0; err == nil && i < len(docs); i++ {
		_, err = docs[i].Value()
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	text, _ := manifest.Text(data)
	more, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s does not hold keys with values; check its indentation", name)
	}
	return loader.MergeMaps(values, more), nil
}

var bareComma = regexp.MustCompile(`\\.|,`)

func (v valueReader) setParameters(values map[string]any) error {
	for _, forced := range []bool{false, true} {
		for _, p := range v.Helm.Parameters {
			value, set := v.source.expand(p.Value), strvals.ParseInto
			if forced {
				set = strvals.ParseIntoString
			}
			if !strings.HasPrefix(value, "{") || !strings.HasSuffix(value, "}") {
				value = bareComma.ReplaceAllStringFunc(value, func(match string) string { return `\` + strings.TrimPrefix(match, `\`) })
			}
			// Helm's own message may quote the value.
			if p.ForceString == forced && set(p.Name+"="+value, values) != nil {
				return fmt.Errorf("helm.parameters: %s cannot be set; check its name against the other values, as for 'helm --set'", p.Name)
			}
		}
	}
	for _, p := range v.Helm.FileParameters {
		data, err := v.read(v.expandPath(p.Path))
		if err == nil {
			err = strvals.ParseIntoFile(p.Name+"=file", values, func([]rune) (any, error) { return string(data), nil })
		}
		if err != nil {
			return fmt.Errorf("helm.fileParameters: %s: %w; check its name and path", p.Name, err)
		}
	}
	return nil
}

func (v valueReader) expandPath(name string) string {
	if ref, rest, isRef := api.CutRef(name); isRef && v.referred(ref) >= 0 {
		return "$" + ref + "/" + v.source.expand(rest)
	}
	return v.source.expand(name)
}

func (v valueReader) referred(ref string) int {
	return slices.IndexFunc(v.Sources, func(s Source) bool { return s.Ref == ref })
}

// locate returns the files that an expanded path is in, and the path from their root.
func (v valueReader) locate(name string) (*files, string) {
	if ref, rest, isRef := api.CutRef(name); isRef && v.referred(ref) >= 0 {
		return v.source.at(Place{Source: v.referred(ref)}), path.Join(".", rest)
	}
	if path.IsAbs(name) {
		return v.home, path.Join(".", name)
	}
	return v.home, path.Join(v.folder, name)
}

func (v valueReader) read(name string) ([]byte, error) {
	if strings.Contains(name, "://") {
		a, err := v.source.get(opDownload, name)
		return a.Data, err
	}
	in, name := v.locate(name)
	return in.readPlain(name)
}

// glob returns the files that a pattern means, in order, less those that are also named outright.
func (v valueReader) glob(pattern string) (names []string, err error) {
	if pattern = v.expandPath(pattern); strings.Contains(pattern, "://") || !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}, nil
	}
	base, rest := doublestar.SplitPattern(pattern)
	in, folder := v.locate(base + "/")
	found := false
	tooDeep := func(name string, isDir bool) bool {
		return isDir && !strings.Contains(rest, "**") && strings.Count(name, "/") >= strings.Count(rest, "/")
	}
	err = in.walk(folder, tooDeep, func(name string) error {
		match, err := doublestar.Match(rest, name)
		name = path.Join(base, name)
		if found = found || match; match && !slices.ContainsFunc(v.Helm.ValueFiles, func(other string) bool { return path.Clean(v.expandPath(other)) == name }) {
			names = append(names, name)
		}
		return err
	})
	if err == nil && !found {
		err = fs.ErrNotExist
	}
	return names, err
}

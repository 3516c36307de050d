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
	// source answers for variables, downloads and other sources.
	source *files
	// chartFiles is the repository or archive that holds the chart. Relative paths start at folder in it.
	chartFiles *files
	folder     string
}

// merge returns the values. Inline values override value files, and parameters override both.
func (v valueReader) merge() (map[string]any, error) {
	values := map[string]any{}
	for _, pattern := range v.Helm.ValueFiles {
		var err error
		values, err = v.mergePattern(values, pattern)
		if err != nil {
			return nil, err
		}
	}

	inline := cmp.Or(string(v.Helm.ValuesObject), v.Helm.Values)
	values, err := mergeValues(values, "helm.values", []byte(inline))
	if err != nil {
		return nil, err
	}
	if err := v.setParameters(values); err != nil {
		return nil, err
	}
	return values, v.setFileParameters(values)
}

// mergePattern merges the files of one entry of helm.valueFiles over values.
func (v valueReader) mergePattern(values map[string]any, pattern string) (map[string]any, error) {
	names, err := v.glob(pattern)
	if err != nil {
		return values, v.checkMissing(pattern, err)
	}

	for _, name := range names {
		merged, err := v.mergeFile(values, name)
		if err == nil {
			values = merged
			continue
		}
		if err := v.checkMissing(pattern, err); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// checkMissing returns nil if err is about a missing value file that may be ignored.
func (v valueReader) checkMissing(pattern string, err error) error {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case v.Helm.IgnoreMissingValueFiles:
		return nil
	default:
		const format = "the value file %s does not exist; check its path, or set helm.ignoreMissingValueFiles"
		return fmt.Errorf(format, pattern)
	}
}

func (v valueReader) mergeFile(values map[string]any, name string) (map[string]any, error) {
	data, err := v.read(name)
	if err != nil {
		return nil, err
	}
	return mergeValues(values, name, data)
}

// mergeValues merges the YAML in data over values. Errors refer to it by name.
func mergeValues(values map[string]any, name string, data []byte) (map[string]any, error) {
	if err := checkSyntax("values.yaml", data); err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	text, err := manifest.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}

	more, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s does not hold keys with values; check its indentation", name)
	}
	return loader.MergeMaps(values, more), nil
}

// setParameters applies helm.parameters. As in Helm, every --set-string comes after every --set.
func (v valueReader) setParameters(values map[string]any) error {
	var plain, forced []api.HelmParameter
	for _, p := range v.Helm.Parameters {
		p.Value = escapeCommas(v.source.expand(p.Value))
		if p.ForceString {
			forced = append(forced, p)
		} else {
			plain = append(plain, p)
		}
	}

	for _, p := range slices.Concat(plain, forced) {
		set := strvals.ParseInto
		if p.ForceString {
			set = strvals.ParseIntoString
		}
		if err := set(p.Name+"="+p.Value, values); err != nil {
			// Helm's own message may quote the value.
			const format = "helm.parameters: %s cannot be set; " +
				"check its name against the other values, as for 'helm --set'"
			return fmt.Errorf(format, p.Name)
		}
	}
	return nil
}

var escapeOrComma = regexp.MustCompile(`\\.|,`)

// escapeCommas keeps Helm from splitting a value at its commas, unless the value is a {list}.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return escapeOrComma.ReplaceAllStringFunc(value, func(match string) string {
		return `\` + strings.TrimPrefix(match, `\`)
	})
}

func (v valueReader) setFileParameters(values map[string]any) error {
	for _, p := range v.Helm.FileParameters {
		if err := v.setFileParameter(values, p); err != nil {
			return fmt.Errorf("helm.fileParameters: %s: %w; check its name and path", p.Name, err)
		}
	}
	return nil
}

func (v valueReader) setFileParameter(values map[string]any, p api.HelmFile) error {
	data, err := v.read(v.expandPath(p.Path))
	if err != nil {
		return err
	}
	return strvals.ParseIntoFile(p.Name+"=file", values, func([]rune) (any, error) { return string(data), nil })
}

// cutRef splits a path of the form $ref/rest, if one of the sources has that ref.
func (v valueReader) cutRef(name string) (source int, rest string, ok bool) {
	ref, rest, ok := api.CutRef(name)
	if !ok {
		return 0, "", false
	}
	source = slices.IndexFunc(v.Sources, func(s Source) bool { return s.Ref == ref })
	return source, rest, source >= 0
}

// expandPath replaces the build variables in a path, but keeps a leading $ref.
func (v valueReader) expandPath(name string) string {
	if source, rest, ok := v.cutRef(name); ok {
		return "$" + v.Sources[source].Ref + "/" + v.source.expand(rest)
	}
	return v.source.expand(name)
}

// locate returns the files that an expanded path is in, and the path from their root.
func (v valueReader) locate(name string) (*files, string) {
	if source, rest, ok := v.cutRef(name); ok {
		return v.source.at(Place{Source: source}), path.Join(".", rest)
	}
	if path.IsAbs(name) {
		return v.chartFiles, path.Join(".", name)
	}
	return v.chartFiles, path.Join(v.folder, name)
}

func isURL(name string) bool { return strings.Contains(name, "://") }

func (v valueReader) read(name string) ([]byte, error) {
	if isURL(name) {
		a, err := v.source.get(opDownload, name)
		return a.Data, err
	}
	in, name := v.locate(name)
	return in.readDecrypted(name)
}

// glob returns the files that match a pattern, in order, except those that helm.valueFiles also lists by name.
// It returns fs.ErrNotExist if nothing matches.
func (v valueReader) glob(pattern string) ([]string, error) {
	pattern = v.expandPath(pattern)
	if isURL(pattern) || !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}, nil
	}

	base, rest := doublestar.SplitPattern(pattern)
	in, folder := v.locate(base + "/")
	tooDeep := func(name string, isDir bool) bool {
		return isDir && !strings.Contains(rest, "**") && strings.Count(name, "/") >= strings.Count(rest, "/")
	}

	var matches []string
	err := in.walk(folder, tooDeep, func(name string) error {
		isMatch, err := doublestar.Match(rest, name)
		if isMatch {
			matches = append(matches, path.Join(base, name))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 {
		return nil, fs.ErrNotExist
	}
	return slices.DeleteFunc(matches, v.isListed), nil
}

func (v valueReader) isListed(name string) bool {
	return slices.ContainsFunc(v.Helm.ValueFiles, func(listed string) bool {
		return path.Clean(v.expandPath(listed)) == name
	})
}

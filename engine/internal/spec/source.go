package spec

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"
)

// Source says where some of an application's objects come from.
type Source struct {
	RepoURL        RepoURL `json:"repoURL"`
	Path           string  `json:"path"`
	Chart          string  `json:"chart"`
	TargetRevision string  `json:"targetRevision"`
	TagPrefix      string  `json:"tagPrefix"`
	Name           string  `json:"name"`
	Ref            string  `json:"ref"`
	Tool
}

// Follows is the same for the sources that always have the same revision. Its first line is the repository.
func (s Source) Follows() string {
	return strings.Join([]string{s.RepoURL.Identity(), s.Chart, s.TagPrefix, cmp.Or(s.TargetRevision, "HEAD")}, "\n")
}

// Tool says how a source is rendered. At most one of its blocks is set.
type Tool struct {
	Directory Directory  `json:"directory,omitzero"`
	Kustomize Kustomize  `json:"kustomize,omitzero"`
	Helm      Helm       `json:"helm,omitzero"`
	Plugin    *PluginUse `json:"plugin,omitzero"`
}

// IsSet reports whether a block has any value. An empty one chooses no tool.
func IsSet[T Directory | Kustomize | Helm](block T) bool { return hasValue(reflect.ValueOf(block)) }

func hasValue(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			if hasValue(field) {
				return true
			}
		}
		return false
	case reflect.Slice, reflect.Map:
		return v.Len() > 0
	}
	return !v.IsZero()
}

// Directory chooses the files of a folder of plain manifests.
type Directory struct {
	Recurse                bool    `json:"recurse,omitempty"`
	Include                string  `json:"include,omitempty"`
	Exclude                string  `json:"exclude,omitempty"`
	DisableExtensionFilter bool    `json:"disableExtensionFilter,omitempty"`
	Jsonnet                Jsonnet `json:"jsonnet,omitzero"`
}

// Jsonnet holds the arguments of a folder's Jsonnet files.
type Jsonnet struct {
	ExtVars []JsonnetVar `json:"extVars,omitempty"`
	TLAs    []JsonnetVar `json:"tlas,omitempty"`
	Libs    []string     `json:"libs,omitempty"`
}

// JsonnetVar is text, or with Code an expression.
type JsonnetVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Code  bool   `json:"code,omitempty"`
}

// Helm holds the values and options of a chart.
type Helm struct {
	ValueFiles              []string        `json:"valueFiles,omitempty"`
	IgnoreMissingValueFiles bool            `json:"ignoreMissingValueFiles,omitempty"`
	Values                  string          `json:"values,omitempty"`
	ValuesObject            JSON            `json:"valuesObject,omitempty"`
	Parameters              []HelmParameter `json:"parameters,omitempty"`
	FileParameters          []HelmFile      `json:"fileParameters,omitempty"`
	ReleaseName             string          `json:"releaseName,omitempty"`
	Namespace               string          `json:"namespace,omitempty"`
	KubeVersion             string          `json:"kubeVersion,omitempty"`
	APIVersions             []string        `json:"apiVersions,omitempty"`
	SkipCRDs                bool            `json:"skipCrds,omitempty"`
	SkipTests               bool            `json:"skipTests,omitempty"`
	SkipSchemaValidation    bool            `json:"skipSchemaValidation,omitempty"`
	PassCredentials         bool            `json:"passCredentials,omitempty"`
	Version                 string          `json:"version,omitempty"`
}

// HelmParameter is a --set, or with ForceString a --set-string.
type HelmParameter struct {
	Name        string `json:"name"`
	Value       string `json:"value"`
	ForceString bool   `json:"forceString,omitempty"`
}

// HelmFile is a --set-file.
type HelmFile struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// Kustomize edits a kustomization before it is built.
type Kustomize struct {
	NamePrefix                string            `json:"namePrefix,omitempty"`
	NameSuffix                string            `json:"nameSuffix,omitempty"`
	Namespace                 string            `json:"namespace,omitempty"`
	Images                    []string          `json:"images,omitempty"`
	Replicas                  []Replica         `json:"replicas,omitempty"`
	Patches                   []Patch           `json:"patches,omitempty"`
	Components                []string          `json:"components,omitempty"`
	IgnoreMissingComponents   bool              `json:"ignoreMissingComponents,omitempty"`
	CommonLabels              map[string]string `json:"commonLabels,omitempty"`
	ForceCommonLabels         bool              `json:"forceCommonLabels,omitempty"`
	LabelWithoutSelector      bool              `json:"labelWithoutSelector,omitempty"`
	LabelIncludeTemplates     bool              `json:"labelIncludeTemplates,omitempty"`
	CommonAnnotations         map[string]string `json:"commonAnnotations,omitempty"`
	CommonAnnotationsEnvsubst bool              `json:"commonAnnotationsEnvsubst,omitempty"`
	ForceCommonAnnotations    bool              `json:"forceCommonAnnotations,omitempty"`
	Version                   string            `json:"version,omitempty"`
	KubeVersion               string            `json:"kubeVersion,omitempty"`
	APIVersions               []string          `json:"apiVersions,omitempty"`
}

// Replica sets a workload's number of replicas.
type Replica struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Patch is a Kustomize patch.
type Patch struct {
	Path    string          `json:"path,omitempty"`
	Patch   string          `json:"patch,omitempty"`
	Target  *PatchTarget    `json:"target,omitempty"`
	Options map[string]bool `json:"options,omitempty"`
}

// PatchTarget selects the objects that a patch changes.
type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// DecodeTool reads a source's tool blocks once an override file has been merged into them.
func DecodeTool(file string, data []byte) (Tool, error) {
	nodes, err := parseNodes("merged.json", data)
	if err != nil || len(nodes) == 0 {
		return Tool{}, err
	}
	var source Source
	d := newDecoder(file)
	d.decode(nodes[0], &source)
	source.Tool.check(d, "")
	for i := range d.problems {
		d.problems[i].Line = 0
	}
	return source.Tool, d.problems.Err()
}

var refName = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

func (s *Source) check(d *decoder, field string) {
	s.TargetRevision = strings.TrimSpace(s.TargetRevision)
	switch u := &s.RepoURL; {
	case u.Scheme == "" && !d.failed(field+".repoURL"):
		d.errorf(field+".repoURL", "is missing; %s", repoForms)
	case u.bare && s.Chart == "":
		d.errorf(field+".repoURL", "%v", errNotAddress)
	case u.Scheme == "oci" && s.Chart == "":
		// The address is the chart's own.
		u.Path, s.Chart, s.Path = strings.TrimSuffix(path.Dir(u.Path), "/"), path.Base(u.Path), ""
	case s.Chart != "" && (u.Local() || u.Scheme == "ssh"):
		d.errorf(field+".chart", "needs an HTTP repository or an OCI registry; for a chart in git, set path instead")
	case u.HasCredentials():
		d.warnf(field+".repoURL", "holds credentials; move them to a Secret with 'reckon repo add %s'", u)
	}
	switch cleaned := path.Clean(s.Path); {
	case s.Chart != "" && s.TargetRevision == "":
		d.errorf(field+".targetRevision", `is missing; give the chart's version, or a range such as "1.*"`)
	case s.Chart != "" && s.Ref != "":
		d.errorf(field+".ref", "names a chart, and only a git source can be referred to; remove it")
	case s.Chart != "":
		s.Path = ""
	case s.Path == "" && s.Ref == "":
		d.errorf(field+".path", `is missing; name a folder of the repository, or "." for its root`)
	case !filepath.IsLocal(cleaned):
		d.errorf(field+".path", "%q leaves the repository; write it relative to the repository's root", s.Path)
	case s.Path != "":
		s.Path = cleaned
	}
	if s.Ref != "" && !refName.MatchString(s.Ref) {
		d.errorf(field+".ref", "%q is not a valid name; use letters, digits, '_' and '-'", s.Ref)
	}
	s.Tool.check(d, field)
}

func (t Tool) check(d *decoder, field string) {
	in := func(name string) string { return strings.TrimPrefix(field+"."+name, ".") }
	for _, pattern := range [][2]string{{"include", t.Directory.Include}, {"exclude", t.Directory.Exclude}} {
		if _, err := glob.Compile(pattern[1]); err != nil || strings.Count(pattern[1], "{") != strings.Count(pattern[1], "}") {
			d.errorf(in("directory."+pattern[0]), "%q is not a glob; write it like '*.yaml' or '{a,b}/*'", pattern[1])
		}
	}
	if plain, built, chart := IsSet(t.Directory), IsSet(t.Kustomize), IsSet(t.Helm); plain && built || chart && (plain || built) || t.Plugin != nil && (plain || built || chart) {
		d.errorf(field, "has more than one of directory, kustomize, helm and plugin; keep the one that the folder needs")
	}
	if t.Kustomize.Version != "" {
		d.warnf(in("kustomize.version"), "is ignored; reckon has one version of Kustomize built in")
	}
	if !slices.Contains([]string{"", "v3", "v4"}, t.Helm.Version) {
		d.errorf(in("helm.version"), "%q is not supported; write v3 or v4, which both mean Helm 4", t.Helm.Version)
	}
}

// checkSources makes Sources the one list of them.
func (s *ApplicationSpec) checkSources(d *decoder) {
	field := func(i int) string { return fmt.Sprintf("spec.sources[%d]", i) }
	if from := s.SourceHydrator.SyncSource; from.TargetBranch != "" {
		field = func(int) string { return "spec.sourceHydrator.syncSource" }
		s.Sources = []Source{{RepoURL: cmp.Or(from.RepoURL, s.SourceHydrator.DrySource.RepoURL), TargetRevision: from.TargetBranch, Path: from.Path}}
		d.warnf("spec.sourceHydrator", "reckon deploys syncSource, and hydrates nothing; something else must write the branch %s", from.TargetBranch)
	} else if len(s.Sources) == 0 {
		field, s.Sources = func(int) string { return "spec.source" }, []Source{s.Source}
	}
	for i := range s.Sources {
		src := &s.Sources[i]
		src.check(d, field(i))
		if src.Ref != "" && s.Referred(src.Ref) != i {
			d.errorf(field(i)+".ref", "%q is also another source's; rename one", src.Ref)
		}
		paths := slices.Clone(src.Helm.ValueFiles)
		for _, file := range src.Helm.FileParameters {
			paths = append(paths, file.Path)
		}
		for _, name := range paths {
			ref, _, isRef := CutRef(name)
			j := s.Referred(ref)
			switch {
			case !isRef:
			case j < 0:
				d.errorf(field(i)+".helm", "%s names no source; add one with 'ref: %s'", name, ref)
			case s.Sources[j].RepoURL.Identity() == src.RepoURL.Identity() &&
				cmp.Or(s.Sources[j].TargetRevision, "HEAD") != cmp.Or(src.TargetRevision, "HEAD"):
				d.errorf(field(i)+".helm", "%s is in another revision of the same repository; give both sources one targetRevision", name)
			}
		}
	}
}

// Referred returns the position of the source with a ref, or -1.
func (s *ApplicationSpec) Referred(ref string) int {
	return slices.IndexFunc(s.Sources, func(src Source) bool { return src.Ref == ref })
}

// CutRef splits a path that starts with $ref/. A build variable is no ref.
func CutRef(name string) (ref, rest string, ok bool) {
	first, rest, _ := strings.Cut(name, "/")
	ref, ok = strings.CutPrefix(first, "$")
	return ref, rest, ok && refName.MatchString(ref) && !strings.HasPrefix(ref, "ARGOCD_")
}

package argocd

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

type source struct {
	RepoURL        api.RepoURL `json:"repoURL"`
	Path           string      `json:"path"`
	Chart          string      `json:"chart"`
	TargetRevision string      `json:"targetRevision"`
	TagPrefix      string      `json:"tagPrefix"`
	Name           string      `json:"name"`
	Ref            string      `json:"ref"`
	api.Tool
}

// hydrator names the branch that Argo CD's hydrator writes.
type hydrator struct {
	decode.Open
	DrySource struct {
		decode.Open
		RepoURL api.RepoURL `json:"repoURL"`
	} `json:"drySource"`
	SyncSource struct {
		RepoURL      api.RepoURL `json:"repoURL"`
		TargetBranch string      `json:"targetBranch"`
		Path         string      `json:"path"`
	} `json:"syncSource"`
}

// readSources makes one list of an Application's sources, in whichever of the three ways they are written.
func readSources(d *decode.Decoder, spec applicationSpec) []api.SourceRef {
	written, fields := writtenSources(d, spec)
	sources := make([]api.SourceRef, len(written))
	for i, src := range written {
		sources[i] = readSource(d, fields[i], src)
	}
	for i := range sources {
		checkRefs(d, fields[i], sources, i)
	}
	return sources
}

// writtenSources returns the sources that count, and the field that holds each.
func writtenSources(d *decode.Decoder, spec applicationSpec) (sources []source, fields []string) {
	if hydrated := spec.SourceHydrator.SyncSource; hydrated.TargetBranch != "" {
		d.Warnf("spec.sourceHydrator",
			"reckon deploys syncSource, and hydrates nothing; something else must write the branch %s",
			hydrated.TargetBranch)
		src := source{
			RepoURL:        cmp.Or(hydrated.RepoURL, spec.SourceHydrator.DrySource.RepoURL),
			TargetRevision: hydrated.TargetBranch,
			Path:           hydrated.Path,
		}
		return []source{src}, []string{"spec.sourceHydrator.syncSource"}
	}
	if len(spec.Sources) == 0 {
		return []source{spec.Source}, []string{"spec.source"}
	}
	for i := range spec.Sources {
		fields = append(fields, decode.Item("spec.sources", i))
	}
	return spec.Sources, fields
}

func readSource(d *decode.Decoder, field string, written source) api.SourceRef {
	src := api.SourceRef{
		RepoURL: written.RepoURL, Path: written.Path, Chart: written.Chart,
		TargetRevision: strings.TrimSpace(written.TargetRevision), TagPrefix: written.TagPrefix,
		Name: written.Name, Ref: written.Ref, Tool: written.Tool,
	}
	readRepository(d, field, &src)
	if src.Chart != "" {
		checkChart(d, field, src)
		src.Path = ""
	} else {
		src.Path = readPath(d, field+".path", src)
	}
	if src.Ref != "" && !api.IsRefName(src.Ref) {
		d.Errorf(field+".ref", "%q is not a valid name; use letters, digits, '_' and '-'", src.Ref)
	}
	checkTool(d, field, src.Tool)
	return src
}

// readRepository checks a source's address.
// It splits the address of a chart or an artifact into the registry and a name.
func readRepository(d *decode.Decoder, field string, src *api.SourceRef) {
	u := src.RepoURL
	switch {
	case u.Scheme == "" && !d.Failed(field+".repoURL"):
		d.Errorf(field+".repoURL", "is missing; %s", api.RepoForms)
	case (u.Bare() || u.HasQuery()) && src.Chart == "":
		d.Errorf(field+".repoURL", "%v", api.ErrNotAddress)
	case u.Scheme == "oci" && src.Chart == "":
		src.RepoURL, src.Chart = u.SplitName()
		folder := readPath(d, field+".path", api.SourceRef{Path: cmp.Or(src.Path, ".")})
		src.Artifact = &api.Artifact{ByTag: true, ByRange: true, MayBeChart: true, Path: folder}
	case src.Chart != "" && (u.Local() || u.Scheme == "ssh"):
		d.Errorf(field+".chart", "needs an HTTP repository or an OCI registry; for a chart in git, set path instead")
	case u.HasCredentials():
		d.Warnf(field+".repoURL", "holds credentials; move them to a Secret with 'reckon repo add %s'", u)
	}
}

func checkChart(d *decode.Decoder, field string, src api.SourceRef) {
	switch {
	case src.TargetRevision == "":
		d.Errorf(field+".targetRevision", `is missing; give a version or a tag, or a range such as "1.*"`)
	case src.Ref != "":
		d.Errorf(field+".ref", "names a chart or an artifact, and only a git source can be referred to; remove it")
	}
}

// readPath returns the cleaned path of a git source. A source that only lends its files to others needs none.
func readPath(d *decode.Decoder, field string, src api.SourceRef) string {
	if src.Path == "" {
		if src.Ref == "" {
			d.Errorf(field, `is missing; name a folder of the repository, or "." for its root`)
		}
		return ""
	}
	cleaned := path.Clean(src.Path)
	if path.IsAbs(cleaned) {
		d.Errorf(field, "%q starts with a slash; write it relative to the repository's root", src.Path)
		return src.Path
	}
	if !filepath.IsLocal(cleaned) {
		d.Errorf(field, "%q leaves the repository; write it relative to the repository's root", src.Path)
		return src.Path
	}
	return cleaned
}

// checkRefs checks that the ref of source i is its alone, and that the files it takes from others can be found.
func checkRefs(d *decode.Decoder, field string, sources []api.SourceRef, i int) {
	indexOf := func(ref string) int {
		return slices.IndexFunc(sources, func(s api.SourceRef) bool { return s.Ref == ref })
	}
	src := sources[i]
	if src.Ref != "" && indexOf(src.Ref) != i {
		d.Errorf(field+".ref", "%q is also another source's; rename one", src.Ref)
	}
	files := slices.Clone(src.Helm.ValueFiles)
	for _, file := range src.Helm.FileParameters {
		files = append(files, file.Path)
	}
	for _, file := range files {
		ref, _, isRef := api.CutRef(file)
		if !isRef {
			continue
		}
		lender := indexOf(ref)
		switch {
		case lender < 0:
			d.Errorf(field+".helm", "%s names no source; add one with 'ref: %s'", file, ref)
		case differOnlyInRevision(sources[lender], src):
			d.Errorf(field+".helm",
				"%s is in another revision of the same repository; give both sources one targetRevision", file)
		}
	}
}

func differOnlyInRevision(a, b api.SourceRef) bool {
	sameRepository := a.RepoURL.Identity() == b.RepoURL.Identity()
	return sameRepository && cmp.Or(a.TargetRevision, "HEAD") != cmp.Or(b.TargetRevision, "HEAD")
}

// DecodeTool reads the JSON of a source's tool blocks, after an override file has been merged into them.
// As in Argo CD, a key that is not known does not stop the source. It is returned as a warning.
func DecodeTool(file string, data []byte) (tool api.Tool, unknown api.Problems, err error) {
	nodes, err := decode.Parse("merged.json", data)
	if err != nil || len(nodes) == 0 {
		return api.Tool{}, nil, err
	}
	var src source
	d := decode.New(file)
	d.OnUnknownKey = func(field, message string) {
		unknown = append(unknown, api.Problem{Severity: api.Warning, File: file, Field: field, Message: message})
	}
	d.Decode(nodes[0], &src)
	checkTool(d, "", src.Tool)
	return src.Tool, unknown, d.ProblemsWithoutLines().Err()
}

func checkTool(d *decode.Decoder, field string, tool api.Tool) {
	checkGlob(d, decode.Join(field, "directory.include"), tool.Directory.Include)
	checkGlob(d, decode.Join(field, "directory.exclude"), tool.Directory.Exclude)
	if countBlocks(tool) > 1 {
		d.Errorf(field,
			"has more than one of directory, kustomize, helm and plugin; keep the one that the folder needs")
	}
	if tool.Kustomize.Version != "" {
		d.Warnf(decode.Join(field, "kustomize.version"), "is ignored; reckon has one version of Kustomize built in")
	}
	if !slices.Contains([]string{"", "v3", "v4"}, tool.Helm.Version) {
		d.Errorf(decode.Join(field, "helm.version"),
			"%q is not supported; write v3 or v4, which both mean Helm 4", tool.Helm.Version)
	}
}

func countBlocks(tool api.Tool) int {
	blocks := []bool{api.IsSet(tool.Directory), api.IsSet(tool.Kustomize), api.IsSet(tool.Helm), tool.Plugin != nil}
	count := 0
	for _, isSet := range blocks {
		if isSet {
			count++
		}
	}
	return count
}

func checkGlob(d *decode.Decoder, field, pattern string) {
	_, err := glob.Compile(pattern)
	// The library accepts a brace that is never closed.
	balanced := strings.Count(pattern, "{") == strings.Count(pattern, "}")
	if err != nil || !balanced {
		d.Errorf(field, "%q is not a glob; write it like '*.yaml' or '{a,b}/*'", pattern)
	}
}

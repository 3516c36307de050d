package render

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAKeyHoldsUntilSomethingThatWasConsultedChanges(t *testing.T) {
	plain := tree{"app/a.yaml": configMap("a"), "app/notes.txt": "", "app/sub/b.yaml": configMap("b")}
	tests := map[string]struct {
		before tree
		file   string
		holds  bool
	}{
		"another application's file":     {kustomized, "other/a.yaml", true},
		"a file that is not listed":      {kustomized, "app/unused.yaml", true},
		"a base":                         {kustomized, "base/till.yaml", false},
		"a file that is not a manifest":  {plain, "app/notes.txt", true},
		"a subfolder that is not read":   {plain, "app/sub/c.yaml", true},
		"a new file":                     {plain, "app/new.yaml", false},
		"a path that was probed, absent": {kustomized, "app/kustomization.yml", false},
	}
	r := newRenderer(t, DefaultLimits)
	job := jobFor(t, "")
	for name, tt := range tests {
		_, key, err := r.Render(t.Context(), tt.before, job)
		check.OK(t, err)

		check.Equal(t, name, r.Holds(key, tt.before.with(tt.file, "changed"), job), tt.holds)
		check.Equal(t, "with another spec", r.Holds(key, tt.before, jobFor(t, "directory: {recurse: true}")), false)
		check.Equal(t, "in another release", New("next", DefaultLimits).Holds(key, tt.before, job), false)
	}
}

// Nodes have these digests on disk. If one changes, an upgrade looks like a change of the source.
func TestAKeyKeepsItsStoredForm(t *testing.T) {
	chart := chartWith(configMap("{{ .Values.a }}")+"# {{ .Capabilities.KubeVersion }}").with("env/a.yaml", "a: a")
	linked := tree{"app/a.yaml": link + "../a.yaml", "a.yaml": configMap("a")}
	tests := map[string]struct {
		files        tree
		source, want string
	}{
		"a directory":     {linked, "", "52e96d448b38ee2d"},
		"a kustomization": {kustomized, "kustomize: {images: [till:$ARGOCD_APP_NAME]}", "0b2d50592841707e"},
		"a chart":         {chart, `helm: {valueFiles: ["../env/*"]}`, "906a236941409ce5"},
		"a plugin":        {kustomized, "plugin: {name: cue}", "4b31a101f549ac5d"},
	}
	r := newRenderer(t, DefaultLimits)
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			host := &pluginHost{tree: tt.files, output: configMap("a")}
			if name == "a plugin" {
				host.choice = Choice{Name: "cue", Digest: "1"}
			}
			_, key, err := r.Render(t.Context(), host, jobFor(t, tt.source))
			check.OK(t, err)

			stored := string(check.Must(json.Marshal(key))(t)) + key.SourceDigest()
			check.Equal(t, "the digest", digest(stored)[:len(tt.want)], tt.want)
		})
	}
}

func TestMentions(t *testing.T) {
	before := tree{"app/old.yaml": configMap("old")}
	_, key, err := newRenderer(t, DefaultLimits).Render(t.Context(), before, jobFor(t, ""))
	check.OK(t, err)

	tests := map[string]struct {
		files                tree
		object               string
		empty, opaque, named bool
	}{
		"an unchanged file does not count": {files: before, object: "old", empty: true},
		"a broken file names its object": {
			files: before.with("app/new.yaml", configMap("new")+"a: b: c"), object: "own-new", named: true,
		},
		"part of a word is not a name": {files: before.with("app/new.yaml", configMap("new")), object: "renew"},
		"a tool may make anything":     {files: before.with("app/Chart.yaml", ""), object: "a", opaque: true},
		"so may a child application":   {files: before.with("app/a.yaml", "kind: Application"), opaque: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			m := key.Mentions(tt.files, []api.SourceRef{{Path: "app"}}, 0)
			check.Equal(t, "empty", m.Empty(), tt.empty)
			check.Equal(t, "opaque", m.Opaque(), tt.opaque)
			check.Equal(t, "named", m.Name(model.ResourceKey{Kind: "ConfigMap", Name: tt.object}), tt.named)
		})
	}
}

// treeWithFolderIDs gives a folder an id that changes with any file below it, as git does.
type treeWithFolderIDs struct{ tree }

func (g treeWithFolderIDs) Stat(name string) (fs.FileMode, string, error) {
	mode, id, err := g.tree.Stat(name)
	if mode.IsDir() {
		below := maps.Clone(g.tree)
		maps.DeleteFunc(below, func(file, _ string) bool { return !strings.HasPrefix(file, name+"/") })
		id = digest(fmt.Sprint(below))
	}
	return mode, id, err
}

func TestASourceThatDoesNotRenderReadsWhatItHasComeToReferTo(t *testing.T) {
	withValues := func(files ...string) api.Tool { return api.Tool{Helm: api.Helm{ValueFiles: files}} }
	tests := map[string]struct {
		files tree
		// sources has the source in question first.
		sources []api.SourceRef
		reads   bool
	}{
		"a base":               {files: tree{"app/kustomization.yaml": "resources: [../shared"}, reads: true},
		"a file in it":         {files: tree{"app/Kustomization": "resources:\n- ../shared/x.yaml"}, reads: true},
		"a chart it needs":     {files: tree{"app/Chart.yaml": "repository: file://../shared"}, reads: true},
		"a Jsonnet import":     {files: tree{"app/a.jsonnet": "importstr '../shared/x.yaml'"}, reads: true},
		"not another folder":   {files: tree{"app/kustomization.yaml": "resources: [../other, ../../shared]"}},
		"not an object's data": {files: tree{"app/a.yaml": configMap("a") + "data: {dir: ../shared}"}},
		"not a comment":        {files: tree{"app/kustomization.yaml": "# - ../shared\nresources: [] # run from ../"}},
		"the base of a base, in a circle": {
			files: tree{"app/kustomization.yaml": "- ../mid", "mid/kustomization.yaml": "[../app, ../shared]"},
			reads: true,
		},

		"a value file":   {sources: []api.SourceRef{{Path: "app", Tool: withValues("../shared/x.yaml")}}, reads: true},
		"a glob of them": {sources: []api.SourceRef{{Path: "app", Tool: withValues("/shared/*.yaml")}}, reads: true},
		"one that it lends": {
			sources: []api.SourceRef{{Ref: "v"}, {Chart: "till", Tool: withValues("$v/shared/x.yaml")}}, reads: true,
		},
		"not one that another source lends": {
			sources: []api.SourceRef{{Path: "app", Tool: withValues("$v/shared/x.yaml")}, {Ref: "v"}},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			before := tree{"shared/steady.yaml": configMap("steady")}
			maps.Copy(before, tt.files)
			after := before.with("shared/x.yaml", configMap("moved"))

			m := CacheKey{}.Mentions(after, append(tt.sources, api.SourceRef{Path: "app"}), 0)
			touched := m.Reads.Differ(treeWithFolderIDs{before}, treeWithFolderIDs{after})
			check.Equal(t, "touched", touched, tt.reads)
			check.Equal(t, "named", m.Name(model.ResourceKey{Kind: "ConfigMap", Name: "moved"}), tt.reads)
		})
	}
}

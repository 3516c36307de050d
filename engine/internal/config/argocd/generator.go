package argocd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// Generator gives sets of parameters. Exactly one of its kinds is set.
type Generator struct {
	List     *ListGenerator     `json:"list,omitempty"`
	Clusters *ClustersGenerator `json:"clusters,omitempty"`
	Git      *GitGenerator      `json:"git,omitempty"`
	Plugin   *PluginGenerator   `json:"plugin,omitempty"`
	Matrix   *Combination       `json:"matrix,omitempty"`
	Merge    *Combination       `json:"merge,omitempty"`
	Selector api.Selector       `json:"selector,omitzero"`

	SCMProvider     decode.Unsupported `json:"scmProvider,omitzero"`
	PullRequest     decode.Unsupported `json:"pullRequest,omitzero"`
	ClusterDecision decode.Unsupported `json:"clusterDecisionResource,omitzero"`
}

// Shared is what generators of several kinds have.
type Shared struct {
	Template            api.JSON          `json:"template,omitempty"`
	Values              map[string]string `json:"values,omitempty"`
	RequeueAfterSeconds *int              `json:"requeueAfterSeconds,omitempty"`
}

// ListGenerator has its parameters written out.
type ListGenerator struct {
	Shared
	Elements     []api.JSON `json:"elements"`
	ElementsYAML string     `json:"elementsYaml"`
}

// ClustersGenerator gives a set of parameters for each target.
type ClustersGenerator struct {
	Shared
	Selector api.Selector `json:"selector"`
	FlatList bool         `json:"flatList"`
}

// GitGenerator gives a set of parameters for each folder, or the sets that each file holds.
type GitGenerator struct {
	Shared
	RepoURL         string     `json:"repoURL"`
	Revision        string     `json:"revision"`
	PathParamPrefix string     `json:"pathParamPrefix"`
	Directories     []PathRule `json:"directories"`
	Files           []PathRule `json:"files"`
}

// PathRule includes or excludes the paths that fit a glob.
type PathRule struct {
	Path    string `json:"path"`
	Exclude bool   `json:"exclude"`
}

// PluginGenerator gets its parameters from an HTTP service.
type PluginGenerator struct {
	Shared
	ConfigMapRef struct {
		Name string `json:"name"`
	} `json:"configMapRef"`
	Input struct {
		Parameters api.JSON `json:"parameters,omitempty"`
	} `json:"input"`
}

// Combination is a matrix or a merge.
type Combination struct {
	Shared
	Generators []Generator `json:"generators"`
	MergeKeys  []string    `json:"mergeKeys"`
}

// Kind names the generator, and returns what it shares with others. It is "" unless exactly one kind is set.
func (g Generator) Kind() (kind string, shared *Shared) {
	kinds := map[string]*Shared{}
	if g.List != nil {
		kinds["list"] = &g.List.Shared
	}
	if g.Clusters != nil {
		kinds["clusters"] = &g.Clusters.Shared
	}
	if g.Git != nil {
		kinds["git"] = &g.Git.Shared
	}
	if g.Plugin != nil {
		kinds["plugin"] = &g.Plugin.Shared
	}
	if g.Matrix != nil {
		kinds["matrix"] = &g.Matrix.Shared
	}
	if g.Merge != nil {
		kinds["merge"] = &g.Merge.Shared
	}
	if len(kinds) != 1 {
		return "", &Shared{}
	}
	kind = slices.Collect(maps.Keys(kinds))[0]
	return kind, kinds[kind]
}

// nested returns the generators within a matrix or a merge.
func (g Generator) nested() []Generator {
	if combination := cmp.Or(g.Matrix, g.Merge); combination != nil {
		return combination.Generators
	}
	return nil
}

// Each visits generators, and those within them.
func Each(generators []Generator, visit func(Generator)) {
	for _, g := range generators {
		visit(g)
		Each(g.nested(), visit)
	}
}

// check notes the generator's mistakes. depth is the number of matrices and merges around it.
func (g Generator) check(d *decode.Decoder, field string, depth int) {
	kind, _ := g.Kind()
	if kind == "" {
		// A mistyped or unsupported kind has been reported already.
		if !slices.ContainsFunc(d.Problems, func(p api.Problem) bool { return strings.HasPrefix(p.Field, field) }) {
			d.Errorf(field, "must have exactly one of list, clusters, git, matrix, merge and plugin; "+
				"write 'clusters: {}' for an empty one")
		}
		return
	}

	kindField := field + "." + kind
	if g.Clusters != nil {
		checkGeneratorSelector(d, kindField+".selector", g.Clusters.Selector)
	}
	checkGeneratorSelector(d, field+".selector", g.Selector)

	switch {
	case g.Git != nil:
		g.Git.check(d, kindField)
	case g.Plugin != nil && g.Plugin.ConfigMapRef.Name == "":
		d.Errorf(kindField+".configMapRef.name", "is missing; name the ConfigMap that has the plugin's baseUrl")
	case g.Matrix != nil || g.Merge != nil:
		g.checkCombination(d, kindField, depth)
	}
}

func checkGeneratorSelector(d *decode.Decoder, field string, selector api.Selector) {
	err := selector.Check()
	if err == nil {
		return
	}
	// A selector with a template in it is checked once the template has been filled in.
	templated := strings.Contains(fmt.Sprint(selector), "{{.") || strings.Contains(err.Error(), "{{")
	if !templated {
		d.Errorf(field, "%v", err)
	}
}

func (g *GitGenerator) check(d *decode.Decoder, field string) {
	_, err := api.ParseRepoURL(g.RepoURL)
	switch {
	case err != nil && !strings.Contains(g.RepoURL, "{{"):
		d.Errorf(field+".repoURL", "%v", err)
	case len(g.Directories) == 0 && len(g.Files) == 0:
		d.Errorf(field, "has neither directories nor files; add one, such as 'directories: [{path: sites/*}]'")
	}
}

func (g Generator) checkCombination(d *decode.Decoder, field string, depth int) {
	switch {
	case depth > 1:
		d.Errorf(field, "is nested too deep; a matrix or merge may hold another, one level only")
	case g.Matrix != nil && len(g.Matrix.Generators) != 2:
		d.Errorf(field+".generators", "has %d; give a matrix exactly two", len(g.Matrix.Generators))
	case g.Merge != nil && (len(g.Merge.Generators) < 2 || len(g.Merge.MergeKeys) == 0):
		d.Errorf(field, "is incomplete; give a merge two or more generators, and mergeKeys")
	default:
		for i, inner := range g.nested() {
			inner.check(d, decode.Item(field+".generators", i), depth+1)
		}
	}
}

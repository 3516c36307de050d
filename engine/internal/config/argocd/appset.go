package argocd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// ApplicationSet is an Argo CD ApplicationSet.
type ApplicationSet struct {
	Metadata  decode.Metadata
	Spec      SetSpec
	Schedules api.Schedules
	// Lineage is what its children inherit.
	Lineage api.Lineage
	// Parent is the application that renders it, if any.
	Parent   string
	File     string
	Line     int
	Problems api.Problems
}

// Name is the set's name.
func (s *ApplicationSet) Name() string { return s.Metadata.Name }

// ID is its name among applications.
func (s *ApplicationSet) ID() string { return api.SetPrefix + s.Name() }

// SetSpec is an ApplicationSet's spec.
type SetSpec struct {
	Recipe
	SyncPolicy struct {
		ApplicationsSync            string `json:"applicationsSync"`
		PreserveResourcesOnDeletion bool   `json:"preserveResourcesOnDeletion"`
	} `json:"syncPolicy"`
	PreservedFields struct {
		Annotations []string `json:"annotations"`
		Labels      []string `json:"labels"`
	} `json:"preservedFields"`
	IgnoreApplicationDifferences []api.Ignore `json:"ignoreApplicationDifferences"`
	Strategy                     Strategy     `json:"strategy"`
	ApplyNestedSelectors         bool         `json:"applyNestedSelectors"`
}

// Updates reports whether the set may change a child.
func (s SetSpec) Updates() bool {
	return s.SyncPolicy.ApplicationsSync != "create-only" && s.SyncPolicy.ApplicationsSync != "create-delete"
}

// Deletes reports whether the set may remove a child.
func (s SetSpec) Deletes() bool {
	return s.SyncPolicy.ApplicationsSync != "create-only" && s.SyncPolicy.ApplicationsSync != "create-update"
}

// Recipe is the part of a set that says what its children are.
type Recipe struct {
	Generators        []Generator `json:"generators"`
	Template          api.JSON    `json:"template,omitempty"`
	TemplatePatch     string      `json:"templatePatch"`
	GoTemplate        bool        `json:"goTemplate"`
	GoTemplateOptions []string    `json:"goTemplateOptions"`
}

// Strategy says how a change reaches the children.
type Strategy struct {
	Type        string `json:"type"`
	RollingSync struct {
		Steps []Step `json:"steps"`
	} `json:"rollingSync"`
	DeletionOrder string `json:"deletionOrder"`
}

// Steps is empty unless the strategy is RollingSync.
func (s Strategy) Steps() []Step {
	if s.Type != "RollingSync" {
		return nil
	}
	return s.RollingSync.Steps
}

// Step is a group of children that are synced together.
type Step struct {
	MatchExpressions []api.Expression `json:"matchExpressions"`
	MaxUpdate        string           `json:"maxUpdate"`
}

// Limit is how many of a step's children may be under way at once. A value that is not valid means one.
func (s Step) Limit(children int) (limit int, valid bool) {
	text, percent := strings.CutSuffix(s.MaxUpdate, "%")
	switch n, err := strconv.Atoi(text); {
	case s.MaxUpdate == "":
		return children, true
	case err != nil || n < 0:
		return 1, false
	case percent && n > 0:
		return max(children*n/100, 1), true
	default:
		return n, true
	}
}

// ReadSet reads an ApplicationSet. It returns nil if the document has no usable name.
func ReadSet(d *decode.Decoder, node *yaml.Node) *ApplicationSet {
	var doc struct {
		decode.TypeMeta
		Metadata decode.Metadata `json:"metadata"`
		Spec     SetSpec         `json:"spec"`
		Status   yaml.Node       `json:"status"`
	}
	d.Decode(node, &doc)
	if err := api.CheckName(doc.Metadata.Name); err != nil {
		d.Errorf("metadata.name", "%v", err)
		return nil
	}
	s := &ApplicationSet{Metadata: doc.Metadata, Spec: doc.Spec, File: d.File, Line: node.Line}
	var annotated api.App
	readAnnotations(d, doc.Metadata.Annotations, &annotated)
	s.Spec.check(d)
	s.Schedules, s.Lineage = annotated.Schedules, api.Lineage{Parent: s.ID(), Free: true, Local: s.Spec.choosesItsOwnSources()}
	s.Problems = d.Problems
	return s
}

var templatedSource = regexp.MustCompile(`"repoURL":"[^"]*\{\{`)

// choosesItsOwnSources reports whether nothing from beyond the node can decide a child's repoURL.
func (s SetSpec) choosesItsOwnSources() bool {
	fed := false
	Each(s.Generators, func(g Generator) {
		fed = fed || g.Plugin != nil || g.Git != nil && !strings.HasPrefix(strings.TrimPrefix(g.Git.RepoURL, "file://"), "/")
	})
	all, _ := json.Marshal(s.Recipe) // It holds only plain values.
	return !fed || !templatedSource.Match(all) && !strings.Contains(s.TemplatePatch, "repoURL")
}

func (s SetSpec) check(d *decode.Decoder) {
	oneOf := func(field, value string, choices ...string) {
		if value != "" && !slices.Contains(choices, value) {
			d.Errorf(field, "%q is not known; %s", value, suggest.Hint(value, choices))
		}
	}
	if len(s.Generators) == 0 {
		d.Errorf("spec.generators", "is missing; add one, such as list or git")
	}
	if s.Template == "" {
		d.Errorf("spec.template", "is missing; give it the metadata and spec of an Application")
	}
	for i, g := range s.Generators {
		g.check(d, fmt.Sprintf("spec.generators[%d]", i), 0)
	}
	for _, option := range s.GoTemplateOptions {
		oneOf("spec.goTemplateOptions", cmp.Or(option, " "), "missingkey=error", "missingkey=zero", "missingkey=default", "missingkey=invalid")
	}
	oneOf("spec.syncPolicy.applicationsSync", s.SyncPolicy.ApplicationsSync, "sync", "create-only", "create-update", "create-delete")
	oneOf("spec.strategy.type", s.Strategy.Type, "AllAtOnce", "RollingSync")
	oneOf("spec.strategy.deletionOrder", strings.ToLower(s.Strategy.DeletionOrder), "allatonce", "reverse")
	if s.Strategy.Type == "RollingSync" && len(s.Strategy.Steps()) == 0 {
		d.Errorf("spec.strategy.rollingSync.steps", "is missing; add a step, or remove the strategy")
	} else if s.Strategy.Type != "RollingSync" && len(s.Strategy.RollingSync.Steps) > 0 {
		d.Warnf("spec.strategy.rollingSync", "has no effect; add 'type: RollingSync'")
	}
	for i, step := range s.Strategy.Steps() {
		// A step that matched nothing would let the next one open.
		if err := (api.Selector{MatchExpressions: step.MatchExpressions}).Check(); err != nil {
			d.Errorf(fmt.Sprintf("spec.strategy.rollingSync.steps[%d].matchExpressions", i), "%v", err)
		}
	}
	for i, rule := range s.IgnoreApplicationDifferences {
		rule.Kind = "Application"
		checkIgnore(d, decode.Item("spec.ignoreApplicationDifferences", i), rule)
	}
}

package argocd

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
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

// ID is the set's name with a prefix that keeps it apart from the names of applications.
func (s *ApplicationSet) ID() string { return api.SetPrefix + s.Name() }

// SetSpec is an ApplicationSet's spec.
type SetSpec struct {
	GenerationSpec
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

// GenerationSpec is the part of a set that says what its children are.
type GenerationSpec struct {
	Generators        []Generator `json:"generators"`
	Template          api.JSON    `json:"template,omitempty"`
	TemplatePatch     string      `json:"templatePatch"`
	GoTemplate        bool        `json:"goTemplate"`
	GoTemplateOptions []string    `json:"goTemplateOptions"`
}

const rollingSync = "RollingSync"

// Strategy says how a change reaches the children.
type Strategy struct {
	Type        string `json:"type"`
	RollingSync struct {
		Steps []Step `json:"steps"`
	} `json:"rollingSync"`
	DeletionOrder string `json:"deletionOrder"`
}

// Steps returns the steps of a rollout. There are none unless the strategy is RollingSync.
func (s Strategy) Steps() []Step {
	if s.Type != rollingSync {
		return nil
	}
	return s.RollingSync.Steps
}

// Step is a group of children that are synced together.
type Step struct {
	MatchExpressions []api.Expression `json:"matchExpressions"`
	MaxUpdate        string           `json:"maxUpdate"`
}

// Limit returns how many of a step's children may be under way at once. If MaxUpdate is not valid, the limit is 1.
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

	var annotated api.App
	readAnnotations(d, doc.Metadata.Annotations, &annotated)
	doc.Spec.check(d)

	s := &ApplicationSet{
		Metadata:  doc.Metadata,
		Spec:      doc.Spec,
		Schedules: annotated.Schedules,
		File:      d.File,
		Line:      node.Line,
		Problems:  d.Problems,
	}
	s.Lineage = api.Lineage{Parent: s.ID(), Free: true, Local: s.Spec.choosesItsOwnSources()}
	return s
}

var templatedRepoURL = regexp.MustCompile(`"repoURL":"[^"]*\{\{`)

// choosesItsOwnSources reports whether nothing from outside the node can decide a child's repoURL. Only then may a
// child read a folder of the node.
func (s SetSpec) choosesItsOwnSources() bool {
	if !s.hasRemoteInput() {
		return true
	}
	encoded, _ := json.Marshal(s.GenerationSpec) // It holds only plain values, so this cannot fail.
	return !templatedRepoURL.Match(encoded) && !strings.Contains(s.TemplatePatch, "repoURL")
}

// hasRemoteInput reports whether any generator gets parameters from a plugin or a remote repository.
func (s SetSpec) hasRemoteInput() bool {
	remote := false
	Each(s.Generators, func(g Generator) {
		remoteGit := g.Git != nil && !strings.HasPrefix(strings.TrimPrefix(g.Git.RepoURL, "file://"), "/")
		if remoteGit || g.Plugin != nil {
			remote = true
		}
	})
	return remote
}

func (s SetSpec) check(d *decode.Decoder) {
	if len(s.Generators) == 0 {
		d.Errorf("spec.generators", "is missing; add one, such as list or git")
	}
	if s.Template == "" {
		d.Errorf("spec.template", "is missing; give it the metadata and spec of an Application")
	}
	for i, g := range s.Generators {
		g.check(d, decode.Item("spec.generators", i), 0)
	}

	for _, option := range s.GoTemplateOptions {
		// An empty option would make the template package panic, so it must not pass as unset.
		d.CheckChoice("spec.goTemplateOptions", cmp.Or(option, " "),
			"missingkey=error", "missingkey=zero", "missingkey=default", "missingkey=invalid")
	}
	d.CheckChoice("spec.syncPolicy.applicationsSync", s.SyncPolicy.ApplicationsSync,
		"sync", "create-only", "create-update", "create-delete")
	s.Strategy.check(d)

	for i, rule := range s.IgnoreApplicationDifferences {
		rule.Kind = "Application"
		checkIgnore(d, decode.Item("spec.ignoreApplicationDifferences", i), rule)
	}
}

func (s Strategy) check(d *decode.Decoder) {
	d.CheckChoice("spec.strategy.type", s.Type, "AllAtOnce", rollingSync)
	d.CheckChoice("spec.strategy.deletionOrder", strings.ToLower(s.DeletionOrder), "allatonce", "reverse")

	const stepsField = "spec.strategy.rollingSync.steps"
	switch hasSteps := len(s.RollingSync.Steps) > 0; {
	case s.Type == rollingSync && !hasSteps:
		d.Errorf(stepsField, "is missing; add a step, or remove the strategy")
	case s.Type != rollingSync && hasSteps:
		d.Warnf("spec.strategy.rollingSync", "has no effect; add 'type: RollingSync'")
	}

	for i, step := range s.Steps() {
		// A malformed step would match no child, and so let the next step open at once.
		selector := api.Selector{MatchExpressions: step.MatchExpressions}
		if err := selector.Check(); err != nil {
			d.Errorf(decode.Item(stepsField, i)+".matchExpressions", "%v", err)
		}
	}
}

package flux

import (
	"cmp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// generatorSpec is that of an ArtifactGenerator, which makes trees of files out of other sources.
type generatorSpec struct {
	Sources []struct {
		reference
		Alias string `json:"alias"`
	} `json:"sources"`
	Artifacts []artifactSpec `json:"artifacts"`
	// CommonMetadata is for the ExternalArtifacts, which reckon does not make.
	CommonMetadata decode.Ignored `json:"commonMetadata"`

	ServiceAccountName decode.Unsupported `json:"serviceAccountName"`
	PathPattern        decode.Unsupported `json:"pathPattern"`
	ManagedNamespaces  decode.Unsupported `json:"managedNamespaces"`
}

type artifactSpec struct {
	Name      string     `json:"name"`
	Namespace string     `json:"namespace"`
	Copy      []copySpec `json:"copy"`
	// These only name the artifact's revision. An application's is that of the first source which it copies from.
	Revision       string `json:"revision"`
	OriginRevision string `json:"originRevision"`

	InputsFrom decode.Unsupported `json:"inputsFrom"`
}

type copySpec struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Exclude  []string `json:"exclude"`
	Strategy string   `json:"strategy"`
	Optional bool     `json:"optional"`
}

func (s *generatorSpec) check(d *decode.Decoder) {
	for i, artifact := range s.Artifacts {
		field := decode.Item("spec.artifacts", i)
		require(d, field+".name", artifact.Name, "give the name by which a sourceRef is to know it")
		if len(artifact.Copy) == 0 {
			d.Errorf(field+".copy", "is missing; say which files the artifact has")
		}
		for j, step := range artifact.Copy {
			s.checkCopy(d, decode.Item(field+".copy", j), step)
		}
	}
}

func (s *generatorSpec) checkCopy(d *decode.Decoder, field string, step copySpec) {
	alias, pattern := splitAlias(step.From)
	if _, known := s.source(alias); !known {
		d.Errorf(field+".from", "%q starts with no alias of spec.sources; write it like @repo/apps/**", step.From)
	}
	if alias, _ := splitAlias(step.To); alias != "artifact" {
		d.Errorf(field+".to", "%q is not in the artifact; write it like @artifact/apps/", step.To)
	}
	for _, glob := range append([]string{pattern}, step.Exclude...) {
		if !doublestar.ValidatePattern(glob) {
			d.Errorf(field, "%q is not a glob; write one like apps/**/*.yaml", glob)
		}
	}
	d.CheckChoice(field+".strategy", step.Strategy, "Overwrite", "Merge", "Extract")
}

// splitAlias splits @alias/path. The alias is empty for any other text.
func splitAlias(text string) (alias, rest string) {
	named, hasAlias := strings.CutPrefix(text, "@")
	if !hasAlias {
		return "", text
	}
	alias, rest, _ = strings.Cut(named, "/")
	return alias, rest
}

func (s *generatorSpec) source(alias string) (_ reference, known bool) {
	for _, source := range s.Sources {
		if source.Alias == alias && alias != "" {
			return source.reference, true
		}
	}
	return reference{}, false
}

// artifact returns the one that an ExternalArtifact stands for, or nil.
func (s *generatorSpec) artifact(generator, wanted objectID) *artifactSpec {
	for i, artifact := range s.Artifacts {
		if artifact.Name == wanted.name && cmp.Or(artifact.Namespace, generator.namespace) == wanted.namespace {
			return &s.Artifacts[i]
		}
	}
	return nil
}

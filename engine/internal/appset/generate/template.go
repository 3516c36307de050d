package generate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
)

// templater fills in Go templates, or the legacy {{key}} placeholders, as the spec chooses.
type templater struct {
	argocd.GenerationSpec
	base *template.Template
}

func newTemplater(spec argocd.GenerationSpec) templater {
	functions := sprig.TxtFuncMap()
	// A template from git must not read the node's environment or use its network.
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(functions, name)
	}
	maps.Copy(functions, template.FuncMap{
		"normalize":     normalize,
		"slugify":       slugify,
		"toYaml":        toYAML,
		"fromYaml":      fromYAML[map[string]any],
		"fromYamlArray": fromYAML[[]any],
	})
	return templater{GenerationSpec: spec, base: template.New("").Funcs(functions).Option(spec.GoTemplateOptions...)}
}

var (
	placeholder = regexp.MustCompile(`\{\{(.*?)\}\}`)
	// errorPosition matches the start of a Go template's error. That position is within one string, not the file.
	errorPosition = regexp.MustCompile(`^template: :[\d:]* (executing "" )?`)
)

func (t templater) fillText(text string, p params) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if !t.GoTemplate {
		return fillPlaceholders(text, p), nil
	}

	filled, err := t.execute(text, p)
	if err != nil {
		cause := errorPosition.ReplaceAllString(err.Error(), "")
		return "", fmt.Errorf("%s; correct the template, or give it the key", cause)
	}
	return filled, nil
}

// fillPlaceholders leaves a placeholder as it is if the parameters lack its key.
func fillPlaceholders(text string, p params) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		key := strings.TrimSpace(match[len("{{") : len(match)-len("}}")])
		if value, ok := p[key].(string); ok {
			return value
		}
		return match
	})
}

func (t templater) execute(text string, p params) (string, error) {
	// Each text is parsed into a clone, because Parse keeps the previous template if the new one has no content.
	parsed, err := template.Must(t.base.Clone()).Parse(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, p)
	return out.String(), err
}

// fillValue returns a copy of a value with each string and each key filled in. field names the value in errors.
func (t templater) fillValue(value any, p params, field string) (any, error) {
	switch value := value.(type) {
	case string:
		text, err := t.fillText(value, p)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		return text, nil
	case []any:
		return t.fillList(value, p, field)
	case map[string]any:
		return t.fillMap(value, p, field)
	}
	return value, nil
}

func (t templater) fillList(list []any, p params, field string) ([]any, error) {
	filled := make([]any, len(list))
	for i, item := range list {
		var err error
		if filled[i], err = t.fillValue(item, p, fmt.Sprintf("%s[%d]", field, i)); err != nil {
			return nil, err
		}
	}
	return filled, nil
}

func (t templater) fillMap(entries map[string]any, p params, field string) (map[string]any, error) {
	filled := make(map[string]any, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		filledKey, err := t.fillText(key, p)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		if filled[filledKey], err = t.fillValue(entries[key], p, field+"."+key); err != nil {
			return nil, err
		}
	}
	return filled, nil
}

// missingKeyFormat takes the name and the value of a field that is unfilled.
const missingKeyFormat = "%s is %q, since a key is missing; give the parameters that key"

// unfilled reports whether a key was missing when text was filled in.
func unfilled(text string) bool {
	return placeholder.MatchString(text) || strings.Contains(text, "<no value>")
}

func toYAML(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(text), "\n"), err
}

func fromYAML[T any](text string) (T, error) {
	var value T
	err := yaml.Unmarshal([]byte(text), &value)
	return value, err
}

const (
	maxNameLength     = 253
	defaultSlugLength = 50
)

var (
	notInName  = regexp.MustCompile(`[^a-z0-9.-]`)
	separators = regexp.MustCompile(`[.-]+`)
)

// normalize turns text into a valid name for a Kubernetes object.
func normalize(text string) string {
	text = notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), maxNameLength)], "-.")
}

// slugify turns text into words joined by dashes. Before the text, it takes an optional maximum length, and an
// optional bool that says whether to cut between words.
func slugify(arguments ...any) string {
	var text string
	limit := defaultSlugLength
	cutBetweenWords := true
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case int:
			limit = argument
		case bool:
			cutBetweenWords = argument
		case string:
			text = separators.ReplaceAllString(normalize(argument), "-")
		}
	}

	if limit <= 0 || len(text) <= limit {
		return text
	}
	if i := strings.LastIndex(text[:limit+1], "-"); cutBetweenWords && i >= 0 {
		limit = i
	}
	return strings.Trim(text[:limit], "-")
}

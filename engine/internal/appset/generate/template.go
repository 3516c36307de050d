package generate

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// params is one set of parameters: flat in legacy mode, nested for Go templates.
type params = map[string]any

// filler fills in templates of either sort.
type filler struct {
	argocd.Recipe
	base *template.Template
}

func newFiller(recipe argocd.Recipe) filler {
	functions := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(functions, name)
	}
	maps.Copy(functions, template.FuncMap{
		"normalize": normalize, "slugify": slugify, "fromYaml": fromYAML[map[string]any], "fromYamlArray": fromYAML[[]any],
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.TrimSuffix(string(text), "\n"), err
		},
	})
	return filler{recipe, template.New("").Funcs(functions).Option(recipe.GoTemplateOptions...)}
}

func fromYAML[T any](text string) (value T, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}

var (
	legacyKey = regexp.MustCompile(`\{\{(.*?)\}\}`)
	notInName = regexp.MustCompile(`[^a-z0-9.-]`)
	dashes    = regexp.MustCompile(`[.-]+`)
	// location is the part of Go's error that counts within one string.
	location = regexp.MustCompile(`^template: :[\d:]* (executing "" )?`)
)

func (f filler) text(text string, p params) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if !f.GoTemplate {
		return legacyKey.ReplaceAllStringFunc(text, func(match string) string {
			if value, ok := p[strings.TrimSpace(match[2:len(match)-2])].(string); ok {
				return value
			}
			return match
		}), nil
	}
	var out strings.Builder
	// A template with no content would not replace the last.
	parsed, err := template.Must(f.base.Clone()).Parse(text)
	if err == nil {
		err = parsed.Execute(&out, p)
	}
	if err != nil {
		return "", fmt.Errorf("%s; correct the template, or give it the key", location.ReplaceAllString(err.Error(), ""))
	}
	return out.String(), nil
}

// value returns a copy with each string and key filled in. field is where it is, for an error.
func (f filler) value(value any, p params, field string) (_ any, err error) {
	switch value := value.(type) {
	case string:
		text, err := f.text(value, p)
		if err != nil {
			err = fmt.Errorf("%s: %w", field, err)
		}
		return text, err
	case []any:
		items := make([]any, len(value))
		for i := 0; i < len(value) && err == nil; i++ {
			items[i], err = f.value(value[i], p, fmt.Sprintf("%s[%d]", field, i))
		}
		return items, err
	case map[string]any:
		entries := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			filled, err := f.value(key, p, field)
			if err == nil {
				entries[fmt.Sprint(filled)], err = f.value(value[key], p, field+"."+key)
			}
			if err != nil {
				return nil, err
			}
		}
		return entries, nil
	}
	return value, nil
}

// unfilled reports whether a key was missing when text was filled in.
func unfilled(text string) bool {
	return legacyKey.MatchString(text) || strings.Contains(text, "<no value>")
}

func normalize(text string) string {
	text = notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), 253)], "-.")
}

// slugify takes an optional length and whether to cut at a word, and then the text.
func slugify(arguments ...any) string {
	most, atWord, text := 50, true, ""
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case int:
			most = argument
		case bool:
			atWord = argument
		case string:
			text = dashes.ReplaceAllString(normalize(argument), "-")
		}
	}
	if most <= 0 || len(text) <= most {
		return text
	}
	if i := strings.LastIndex(text[:most+1], "-"); atWord && i >= 0 {
		most = i
	}
	return strings.Trim(text[:most], "-")
}

// flatten joins keys and positions with dots.
func flatten(p params) map[string]string {
	flat := map[string]string{}
	var walk func(key string, value reflect.Value)
	walk = func(key string, value reflect.Value) {
		switch value.Kind() {
		case reflect.Map:
			for name, entry := range value.Seq2() {
				walk(key+"."+name.String(), reflect.ValueOf(entry.Interface()))
			}
		case reflect.Slice:
			for i, item := range value.Seq2() {
				walk(fmt.Sprint(key, ".", i), reflect.ValueOf(item.Interface()))
			}
		case reflect.Invalid:
			flat[key[1:]] = "<nil>"
		default:
			flat[key[1:]] = fmt.Sprint(value)
		}
	}
	walk("", reflect.ValueOf(p))
	return flat
}

// overlay returns under with over laid on it, map by map.
func overlay(under, over params) params {
	both := make(params, len(under)+len(over))
	maps.Copy(both, under)
	for key, value := range over {
		inner, isMap := value.(params)
		if below, alsoMap := under[key].(params); isMap && alsoMap {
			value = overlay(below, inner)
		}
		both[key] = value
	}
	return both
}

var sensitive = regexp.MustCompile(`(?i)pass|secret|token|credential|key$`)

// describe words parameters for an error.
func describe(p params) string {
	const most = 12
	var pairs []string
	flat := flatten(p)
	for _, key := range slices.Sorted(maps.Keys(flat)) {
		if sensitive.MatchString(key) {
			flat[key] = secrets.Hidden
		}
		if !strings.HasSuffix(key, "Normalized") && !strings.Contains(key, "path.segments") && !strings.Contains(key, "path[") {
			pairs = append(pairs, fmt.Sprintf("%s=%.60s", key, flat[key]))
		}
	}
	if len(pairs) > most {
		pairs = append(pairs[:most], "...")
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

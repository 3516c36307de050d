package secrets

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Hidden replaces a secret value in a message.
const Hidden = "(secret)"

// shortest is the length under which a value is replaced only where it is
// quoted, since it would otherwise match parts of ordinary words.
const shortest = 4

// Values returns the secret values in an object.
func Values(o *manifest.Object) []string {
	values := concealed(o)
	if o == nil || !manifest.IsSecret(o) {
		return values
	}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Object[field].(map[string]any)
		for _, value := range entries {
			values = append(values, fmt.Sprint(value))
		}
	}
	return values
}

// Redact removes values from text: as they are, in and out of base64, quoted, escaped,
// and line by line.
func Redact(text string, values []string) string { return redactor(values).Replace(text) }

func redactor(values []string) *strings.Replacer {
	forms := map[string]bool{}
	add := func(value string) {
		quoted := strconv.Quote(value)
		forms[value], forms[quoted[1:len(quoted)-1]] = true, true
		escaped, _ := json.Marshal(value)
		forms[string(escaped[1:len(escaped)-1])], forms[url.QueryEscape(value)], forms[url.PathEscape(value)] = true, true, true
		forms[strings.ReplaceAll(value, "'", "''")] = true
		for line := range strings.Lines(value) {
			forms[strings.TrimSpace(line)] = true
		}
	}
	for _, value := range values {
		add(value)
		add(base64.StdEncoding.EncodeToString([]byte(value)))
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			add(string(plain))
		}
	}
	longestFirst := slices.SortedFunc(maps.Keys(forms), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	var pairs []string
	for _, form := range longestFirst {
		if len(form) >= shortest {
			pairs = append(pairs, form, Hidden)
		} else if form != "" {
			pairs = append(pairs, `"`+form+`"`, Hidden)
		}
	}
	return strings.NewReplacer(pairs...)
}

// MaskObject replaces, in place, each secret value in an object by mask's result.
func MaskObject(o *manifest.Object, mask func(string) string) {
	if maskConcealed(o, mask); slices.Contains(FieldsOf(o), Everything) {
		return
	}
	if strings.HasPrefix(o.GetAPIVersion(), "argoproj.io/") && strings.HasPrefix(o.GetKind(), "Application") {
		o.Object["spec"] = maskInputs(o.Object["spec"], "", mask)
	}
	if !manifest.IsSecret(o) {
		return
	}
	values := Values(o)
	for field, content := range o.Object {
		// A misspelt data holds secrets too.
		if entries, ok := content.(map[string]any); ok && field != "metadata" {
			masked := make(map[string]any, len(entries))
			for name, value := range entries {
				masked[name] = mask(fmt.Sprint(value))
			}
			o.Object[field] = masked
		}
	}
	// Tools keep whole copies of an object in its annotations, and people keep values there.
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range []string{"annotations", "labels"} {
		entries, _ := metadata[field].(map[string]any)
		for name, value := range entries {
			if text := fmt.Sprint(value); dataKey.MatchString(text) || Redact(text, values) != text {
				entries[name] = mask(text)
			}
		}
	}
}

// inputs matches the places where an Application hands values to a tool, which may make a Secret of any.
var inputs = regexp.MustCompile(`\.(helm\.(values|valuesObject\..*|parameters\.value)|plugin\.(env\.value|parameters\.(string|array|map\..*))|` +
	`jsonnet\.(extVars|tlas)\.value|kustomize\.patches\.patch|list\.elements\..*(?i:pass|secret|token).*)$`)

// maskInputs returns a copy of the value at a path.
func maskInputs(value any, path string, mask func(string) string) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			entries[key] = maskInputs(entry, path+"."+key, mask)
		}
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = maskInputs(item, path, mask)
		}
		return items
	}
	if inputs.MatchString(path) {
		return mask(fmt.Sprint(value))
	}
	return value
}

var dataKey = regexp.MustCompile(`\b(data|stringData)["']?\s*:`)

var (
	secretBlock = regexp.MustCompile(`^(\s*)(?:- )?"?(?:data|stringData|literals)"?:(.*)$`)
	secretValue = regexp.MustCompile(`[:=]\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,\[\]{}]+)`)
)

// Sniff guesses the secret values in a file that may not parse: those under
// data, stringData or literals in one that mentions a secret, and those of an
// env file. It errs towards too many.
func Sniff(name, text string) (values []string) {
	envFile := !strings.Contains(text, "apiVersion") && !strings.Contains(strings.ToLower(name), "kustomization") && strings.Contains(text, "=")
	if !envFile && !strings.Contains(text, "Secret") && !strings.Contains(text, "secretGenerator") {
		return nil
	}
	blockIndent := -1
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		if content != "" && (indent < blockIndent || indent == blockIndent && content[0] != '-') {
			blockIndent = -1
		}
		if match := secretBlock.FindStringSubmatch(line); match != nil && blockIndent < 0 {
			blockIndent, content = len(match[1]), match[2]
		}
		if blockIndent < 0 && !envFile {
			continue
		}
		content = strings.TrimPrefix(content, "- ")
		values = append(values, strings.Trim(content[strings.IndexAny(content, ":=")+1:], ` "'`))
		for _, match := range secretValue.FindAllStringSubmatch(content, -1) {
			values = append(values, strings.Trim(match[1], `"'`))
		}
	}
	return values
}

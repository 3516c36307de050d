package secrets

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Hidden replaces a secret value in a message.
const Hidden = "(secret)"

// minUnquotedLength is the length below which a value is replaced only where
// it is quoted, since it would otherwise match parts of ordinary words.
const minUnquotedLength = 4

// Values returns the secret values in an object, which may be nil.
func Values(o *manifest.Object) []string {
	values := concealedValues(o)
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

// Redact removes values from text: as they are, in and out of base64, quoted, escaped, and line by line.
func Redact(text string, values []string) string { return newRedactor(values).Replace(text) }

// redactor replaces every form of some values by Hidden.
type redactor struct{ *strings.Replacer }

func newRedactor(values []string) redactor {
	var forms []string
	for _, value := range values {
		forms = append(forms, escapedForms(value)...)
		forms = append(forms, escapedForms(base64.StdEncoding.EncodeToString([]byte(value)))...)
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			forms = append(forms, escapedForms(string(plain))...)
		}
	}

	// The longest goes first, so that no form is left half replaced by another that it starts with.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		switch {
		case len(form) >= minUnquotedLength:
			pairs = append(pairs, form, Hidden)
		case form != "":
			pairs = append(pairs, `"`+form+`"`, Hidden)
		}
	}
	return redactor{Replacer: strings.NewReplacer(pairs...)}
}

func (r redactor) finds(text string) bool { return r.Replace(text) != text }

// escapedForms returns a value as it would appear in Go, JSON, a URL or single-quoted YAML, and each of its lines.
func escapedForms(value string) []string {
	withoutQuotes := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	asJSON, _ := json.Marshal(value) // Any string can be encoded.
	forms := []string{
		value,
		withoutQuotes(strconv.Quote(value)),
		withoutQuotes(string(asJSON)),
		url.QueryEscape(value),
		url.PathEscape(value),
		// JavaScript and Python escape as much as a query does, but write a space as a path does.
		strings.ReplaceAll(url.QueryEscape(value), "+", "%20"),
		strings.ReplaceAll(value, "'", "''"),
	}
	for line := range strings.Lines(value) {
		forms = append(forms, strings.TrimSpace(line))
	}
	return forms
}

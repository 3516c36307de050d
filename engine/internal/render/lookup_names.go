package render

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/generated"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

const (
	// shortestSecretInName keeps a short value of a Secret, such as a user's name, from being taken for a leak.
	shortestSecretInName = 8
	// longestSearchedValue is the size above which a value is a file or an archive, whose parts are not looked for.
	longestSearchedValue = 4 << 10
)

// likePassword tells a password from the other words of a value, such as the keys of a JSON document.
var likePassword = regexp.MustCompile(`\d|(\p{Ll}\p{Lu}.*){3}`)

// nameCheck keeps the values of looked-up Secrets out of what masking cannot hide: an object's name and its keys.
type nameCheck struct {
	// sources has the name of the Secret that each value comes from. The values are in lower case.
	sources map[string]string
	// public are the names and keys that show in any case, in lower case.
	public string
}

func (j *jobRun) newNameCheck() nameCheck {
	c := nameCheck{sources: map[string]string{}}
	public := []string{j.job.App, j.namespace()}
	for _, live := range j.rec.lookedUp {
		public = append(public, live.GetNamespace(), live.GetName())
		public = append(public, keysNotIn(live.Object["data"], nil)...)
		for _, value := range plainData(live) {
			for _, form := range searchedForms(value) {
				c.sources[strings.ToLower(form)] = live.GetName()
			}
		}
	}
	c.public = strings.ToLower(strings.Join(public, "\n"))
	return c
}

// searchedForms returns a value, its base64, and the parts of it that a chart may have cut out.
func searchedForms(value string) []string {
	value = strings.TrimSpace(value)
	if len(value) < shortestSecretInName || len(value) > longestSearchedValue {
		return nil
	}
	// A name cannot hold the padding, and the last letter depends on what follows.
	encoded := base64.RawStdEncoding.EncodeToString([]byte(value))
	forms := []string{value, encoded[:len(encoded)-1]}
	for _, word := range secrets.Words(value) {
		if len(word) >= shortestSecretInName && likePassword.MatchString(word) {
			forms = append(forms, word)
		}
	}
	return forms
}

// check refuses an object whose name or one of whose keys holds a Secret's value. other is the same object from a
// render that has not seen those values, or nil. What the two share cannot come from a lookup.
func (c nameCheck) check(o, other *manifest.Object) error {
	if other == nil {
		other = &manifest.Object{}
	}
	const format = "%s of a %s holds a value that lookup read from the Secret %s, " +
		"which the history could not keep secret; name it otherwise"

	if name := fullName(o); name != fullName(other) {
		if source := c.sourceOf(name); source != "" {
			return fmt.Errorf(format, "the name", o.GetKind(), source)
		}
	}
	keys := strings.Join(keysNotIn(o.Object, other.Object), "\n")
	if source := c.sourceOf(keys); source != "" {
		return fmt.Errorf(format, "a key", o.GetKind(), source)
	}
	return nil
}

func fullName(o *manifest.Object) string {
	return o.GetNamespace() + "/" + o.GetName() + "/" + o.GetGenerateName()
}

// sourceOf returns the name of a Secret that has a value which is in text, or "".
func (c nameCheck) sourceOf(text string) string {
	text = strings.ToLower(text)
	var names []string
	for value, name := range c.sources {
		if strings.Contains(text, value) && !strings.Contains(c.public, value) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	// The same one is named each time, so that the error stays the same.
	return slices.Min(names)
}

// keysNotIn returns the keys, at any depth of a value, that another value lacks in the same place.
func keysNotIn(value, other any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		otherFields, _ := other.(map[string]any)
		for key, field := range value {
			otherField, isShared := otherFields[key]
			if !isShared {
				keys = append(keys, key)
			}
			keys = append(keys, keysNotIn(field, otherField)...)
		}
	case []any:
		otherItems, _ := other.([]any)
		for i, item := range value {
			keys = append(keys, keysNotIn(item, generated.Counterpart(value, i, otherItems))...)
		}
	}
	return keys
}

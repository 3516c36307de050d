package secrets

import (
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// minCopyLength is the length below which a secret value is too ordinary to look for in the fields that git sets.
const minCopyLength = 8

// copyFinder finds the fields of an object to which the value of a listed field may have been copied.
//
// A listed field may hold more than its secret, as an address with a password does, and the object does not say which
// part is the secret. So a field that someone wrote by hand is taken for a copy if it has any part of a listed one.
type copyFinder struct {
	// values are those of the listed fields.
	values []string
	// whole finds the longer of the values, and parts finds any of their words.
	whole, parts redactor
	// byHand has the paths of the fields that a person has written.
	byHand      map[string]bool
	isConfigMap bool
}

func newCopyFinder(o *manifest.Object) copyFinder {
	f := copyFinder{values: concealedValues(o), byHand: writtenByHand(o), isConfigMap: o.GetKind() == "ConfigMap"}
	isShort := func(value string) bool { return len(value) < minCopyLength }
	f.whole = newRedactor(slices.DeleteFunc(slices.Clone(f.values), isShort))

	var parts []string
	if len(f.byHand) > 0 {
		inName := func(w string) bool { return strings.Contains(o.GetName(), w) }
		parts = slices.DeleteFunc(Words(strings.Join(f.values, " ")), inName)
		parts = append(parts, f.values...)
	}
	f.parts = newRedactor(parts)
	return f
}

func (f copyFinder) isCopy(l leaf) bool {
	text := l.text()
	if l.isIdentity() {
		return false
	}
	if f.whole.finds(text) {
		return true
	}
	if !f.byHand[l.path] || l.inItem && slices.Contains(listKeys, path.Base(l.path)) {
		return false
	}

	_, isText := l.value.(string)
	holdsText := func(value string) bool {
		return isText && value == text || len(text) >= minUnquotedLength && strings.Contains(value, text)
	}
	return f.parts.finds(text) || slices.ContainsFunc(f.values, holdsText) || f.mayBeFormerSecret(l)
}

// mayBeFormerSecret allows for a copy in a ConfigMap that outlives its original, as after a rotation.
// There is then nothing to compare it with, so only ordinary words are shown.
func (f copyFinder) mayBeFormerSecret(l leaf) bool {
	isUnusual := func(w string) bool { return !IsOrdinary(w) }
	isEntry := strings.HasPrefix(l.path, "data/") || strings.HasPrefix(l.path, "binaryData/")
	return f.isConfigMap && isEntry && slices.ContainsFunc(Words(l.text()), isUnusual)
}

// writtenByHand returns the fields that a person or a script owns, in the form of Fields.
// A dry run keeps such an owner for each value that it does not change, so equal values are masked alike.
func writtenByHand(o *manifest.Object) map[string]bool {
	paths := map[string]bool{}
	for _, entry := range o.GetManagedFields() {
		if !manifest.IsManualManager(entry.Manager) {
			continue
		}
		for field := range manifest.FieldSet(entry).Leaves().All() {
			paths[strings.Join(manifest.FieldNames(field), "/")] = true
		}
	}
	return paths
}

package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// The API server's errors quote what it refuses in a Secret, so a Secret is checked here first. A value that is badly
// quoted or indented turns into a key or a field, which therefore may not be quoted either.

var secretFields = []string{"apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"}

const notText = "is not text; quote it"

// entryError is a mistake in the value of one of a Secret's entries.
type entryError struct{ field, key, problem string }

func (e entryError) Error() string { return e.field + "." + e.key + " " + e.problem }

// checkSecret checks all of a Secret that does not depend on its placeholders.
func checkSecret(secret map[string]any) error {
	const remedy = "look for a value with a line break or without quotes"
	for _, field := range slices.Sorted(maps.Keys(secret)) {
		if slices.Contains(secretFields, field) {
			continue
		}
		if nearest, ok := suggest.Nearest(field, secretFields); ok {
			return fmt.Errorf("it has a field that a Secret does not have; did you mean %q?", nearest)
		}
		return errors.New("it has a field that a Secret does not have; remove it, or " + remedy)
	}

	for _, field := range []string{"data", "stringData"} {
		entries, _ := secret[field].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if len(validation.IsConfigMapKey(key)) > 0 {
				return errors.New("one of its keys is not made of letters, digits, '-', '_' and '.'; " +
					"put a space after each colon, and " + remedy)
			}
			if _, isText := entries[key].(string); !isText && entries[key] != nil {
				return entryError{field: field, key: key, problem: notText}
			}
		}
	}
	return nil
}

// foldSecret moves stringData into data, since a key applied through stringData is never removed.
func foldSecret(secret map[string]any) error {
	folded := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret[field].(map[string]any)
		if !isMap && secret[field] != nil {
			return fmt.Errorf("%s must hold keys with values; check its indentation", field)
		}

		for _, key := range slices.Sorted(maps.Keys(entries)) {
			plain, err := secretEntry(field, key, entries[key])
			if err != nil {
				return err
			}
			folded[key] = base64.StdEncoding.EncodeToString(plain)
		}
		delete(secret, field)
	}

	if len(folded) > 0 {
		secret["data"] = folded
	}
	return nil
}

// secretEntry decodes one value of a Secret's data or stringData.
func secretEntry(field, key string, value any) ([]byte, error) {
	text, isText := value.(string)
	if !isText && value != nil {
		return nil, entryError{field: field, key: key, problem: notText}
	}
	if field == "stringData" {
		return []byte(text), nil
	}

	plain, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, entryError{field: field, key: key, problem: "is not base64; encode it, or move it under stringData"}
	}
	return plain, nil
}

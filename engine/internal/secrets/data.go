package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// DataOf returns the data of a ConfigMap or a Secret that has been rendered, or read from a cluster.
func DataOf(o *manifest.Object) api.Values {
	values := api.Values{Found: true, Data: map[string]string{}, IsSecret: map[string]bool{}}
	concealed := FieldsOf(o)
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Object[field].(map[string]any)
		for key, entry := range entries {
			text := fmt.Sprint(entry)
			if field == "data" && manifest.IsSecret(o) {
				// A Secret that does not decode is refused when it is rendered.
				plain, _ := base64.StdEncoding.DecodeString(text)
				text = string(plain)
			}
			values.Data[key] = text
			values.IsSecret[key] = manifest.IsSecret(o) || concealed.covers(leaf{path: field + "/" + key})
		}
	}
	return values
}

// ValuesInJSON is Values for a rendered definition. One that is not JSON has none.
func ValuesInJSON(definition []byte) []string {
	var o manifest.Object
	isMarked := bytes.Contains(definition, []byte(manifest.SecretFieldsAnnotation))
	if !isMarked || json.Unmarshal(definition, &o.Object) != nil {
		return nil
	}
	return slices.Sorted(slices.Values(Values(&o)))
}

// RedactProblems returns some problems without some values.
func RedactProblems(problems api.Problems, values []string) api.Problems {
	if len(values) == 0 {
		return problems
	}
	redacted := slices.Clone(problems)
	for i := range redacted {
		redacted[i].Message = Redact(redacted[i].Message, values)
	}
	return redacted
}

package secrets

import (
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

// RedactProblems returns the problems of a rendered definition without the secret values that it holds.
func RedactProblems(definition []byte, problems api.Problems) api.Problems {
	var o manifest.Object
	if len(problems) == 0 || json.Unmarshal(definition, &o.Object) != nil || len(FieldsOf(&o)) == 0 {
		return problems
	}
	redacted := slices.Clone(problems)
	for i := range redacted {
		redacted[i].Message = Redact(redacted[i].Message, Values(&o))
	}
	return redacted
}

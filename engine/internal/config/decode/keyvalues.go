package decode

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

// KeyValues is a Secret or a ConfigMap.
type KeyValues struct {
	Open
	Metadata   Metadata          `json:"metadata"`
	Data       map[string]string `json:"data"`
	StringData map[string]string `json:"stringData"`
}

// SecretValues decodes a Secret's data, and lays its stringData over that.
func (s KeyValues) SecretValues(d *Decoder) map[string]string {
	values := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(s.Data)) {
		unwrapped := strings.Join(strings.Fields(s.Data[key]), "")
		plain, err := base64.StdEncoding.DecodeString(unwrapped)
		if err != nil {
			d.Errorf("data."+key, "is not base64; encode it, or move it under stringData")
		}
		values[key] = string(plain)
	}
	maps.Copy(values, s.StringData)
	return values
}

// Field returns the path of the field that holds one of a Secret's keys.
func (s KeyValues) Field(key string) string {
	if _, encoded := s.Data[key]; encoded {
		return "data." + key
	}
	return "stringData." + key
}

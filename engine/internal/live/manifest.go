package live

import (
	"encoding/json"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// MaskedManifest returns a desired object as JSON that the history may hold.
func (c *Comparison) MaskedManifest(it *Item) ([]byte, error) {
	data, err := c.Reader.JSON(it.Object)
	if err != nil {
		return nil, err
	}
	if IsInternal(it.Ref()) || it.Key.IsChildKind() {
		data = c.Client.maskUserInfo(data)
	}
	if !it.HasSecrets {
		return data, nil
	}

	o, err := desired.Parse(data)
	if err != nil {
		return nil, err
	}
	secrets.MaskObject(o, c.Client.Key.Mask)
	return json.Marshal(o.Object)
}

// SecretValues returns all those in the render.
func (c *Comparison) SecretValues() (values []string, err error) {
	for _, it := range slices.Concat(c.Wanted, c.Hooks) {
		if !it.HasSecrets {
			continue
		}
		o, err := c.Reader.Read(it.Object)
		if err != nil {
			return nil, err
		}
		values = append(values, secrets.Values(o)...)
	}
	return values, nil
}

// ChangesBetween lists the fields in which two states of a live object differ, with secret values masked.
func (c Client) ChangesBetween(before, after *manifest.Object) []model.FieldChange {
	// A place that is secret on either side is masked on both.
	before, after = before.DeepCopy(), after.DeepCopy()
	secrets.Conceal(before, secrets.FieldsOf(after)...)
	secrets.Conceal(after, secrets.FieldsOf(before)...)
	return model.ChangesOf(compare.Fields(compare.Content(after, c.Key.Mask), compare.Content(before, c.Key.Mask)))
}

package live

import (
	"encoding/json"

	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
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

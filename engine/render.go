package engine

import (
	"context"
	"encoding/json"

	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Render returns an application's objects at its latest revision, or a set's
// applications, with secret values masked. It needs neither the state folder nor a cluster.
func Render(
	ctx context.Context, options Options, name string,
) (objects []json.RawMessage, conditions []model.Condition, err error) {
	err = withPreview(options, thisNode, func(p *preview) error {
		found, err := p.find(ctx, options.ConfigDir, name)
		if err != nil {
			return err
		}
		output, err := p.expand(ctx, found)
		if err != nil {
			return err
		}
		conditions = output.conditions
		if p.capabilitiesErr != nil {
			message := "Helm's default capabilities stand in for the cluster's: " + p.capabilitiesErr.Error()
			conditions = append(conditions, model.Condition{Type: model.RenderWarning, Message: message})
		}
		if p.lookupErr != nil {
			message := "lookup found nothing here, though it may on the node, since " + p.lookupErr.Error()
			conditions = append(conditions, model.Condition{Type: model.RenderWarning, Message: message})
		}
		objects, err = mask(output.objects)
		return err
	})
	return objects, conditions, err
}

func mask(objects [][]byte) ([]json.RawMessage, error) {
	masked := make([]json.RawMessage, len(objects))
	for i, data := range objects {
		o, err := desired.Parse(data)
		if err != nil {
			return nil, err
		}
		secrets.MaskObject(o, func(string) string { return secrets.Hidden })
		if masked[i], err = json.Marshal(o.Object); err != nil {
			return nil, err
		}
	}
	return masked, nil
}

package web

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// maxManifestBytes keeps a ConfigMap that holds a large file from filling a page.
const maxManifestBytes = 64 << 10

// objectLife is one object's events up to the page's moment, newest first.
type objectLife struct {
	Key    model.ResourceKey
	App    string
	Events []objectEvent
	Pager  pager
	// Manifest is what had been deployed. It is empty if that is not known, or too large.
	Manifest string
}

type objectEvent struct {
	model.Event
	What string
}

func objectPage(ctx context.Context, v *nodeView) error {
	key := model.ResourceKey{
		Group: v.param("group"), Kind: v.param("kind"), Namespace: v.param("namespace"), Name: v.param("name"),
	}
	if key.Kind == "" || key.Name == "" {
		return badAddress("The address names no object. Open one from an application's resources.")
	}
	events, err := v.db.Blame(ctx, key, v.At, v.pageLimit(objectsPerPage))
	if err != nil {
		return err
	}
	if len(events) == 0 {
		return notFound("The history has nothing of %s by this moment.", key)
	}
	slices.Reverse(events)

	page := objectLife{Key: key, App: events[0].App}
	events, page.Pager = pageOf(v.pageView, events, objectsPerPage)
	for _, e := range events {
		// The page shows the fields as a diff of their own.
		brief := e
		brief.Fields = nil
		page.Events = append(page.Events, objectEvent{Event: e, What: v.printer().DescribeEvent(brief)})
	}

	manifests, err := v.manifestsAt(ctx, page.App, v.moment())
	if err != nil {
		return err
	}
	if text := manifestOf(manifests, key); len(text) <= maxManifestBytes {
		page.Manifest = text
	}
	return v.show("object", key.String(), page)
}

// manifestOf allows for a manifest that gives a namespace though its kind has none, and for the reverse.
func manifestOf(manifests map[model.ResourceKey]string, key model.ResourceKey) string {
	if text, found := manifests[key]; found {
		return text
	}
	for other, text := range manifests {
		sameName := other.Group == key.Group && other.Kind == key.Kind && other.Name == key.Name
		if sameName && (key.Namespace == "" || other.Namespace == "") {
			return text
		}
	}
	return ""
}

// manifestsAt returns the objects that an application had deployed at a time, as YAML with secret values masked.
// It is empty if the history has none.
func (v *nodeView) manifestsAt(ctx context.Context, app string, at model.Time) (map[model.ResourceKey]string, error) {
	deployed, err := v.db.DeployedAt(ctx, app, at)
	if errors.Is(err, store.ErrNothingDeployed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	manifests := map[model.ResourceKey]string{}
	for _, text := range deployed {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON(text); err != nil {
			return nil, fmt.Errorf("decode an object of %s: %w", app, err)
		}
		asYAML, err := yaml.JSONToYAML(text)
		if err != nil {
			return nil, fmt.Errorf("convert %s: %w", object.GetName(), err)
		}
		manifests[model.ResourceKey{
			Group: object.GroupVersionKind().Group, Kind: object.GetKind(),
			Namespace: object.GetNamespace(), Name: object.GetName(),
		}] = string(asYAML)
	}
	return manifests, nil
}

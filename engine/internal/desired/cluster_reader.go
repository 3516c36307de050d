package desired

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// addClusterReaders gives a resolver what reads the cluster for one load. Without ReadCluster, every lookup misses.
func (l *Loader) addClusterReaders(resolver *inputs.Resolver, config *api.AppConfig) {
	read := l.clusterReader(config, resolver.Asked)
	// The preview of an application that has yet to be placed has some cluster, but not its own.
	unplaced := l.isPreview() && config.App.Placement != nil && config.Target == ""
	if !config.App.NoHelmLookup && !l.pipeline.Packing && !unplaced {
		resolver.ReadCluster = read
	}

	resolver.ReadValues = func(ctx context.Context, key model.ResourceKey) (api.Values, error) {
		if data, onNode := config.Settings.Flux.ConfigMaps[key]; onNode {
			return api.Values{Data: data, Found: true}, nil
		}
		if values := l.pipeline.Rendered[key]; values.Found || l.pipeline.Packing {
			return values, nil
		}
		found, err := read(ctx, api.Lookup{APIVersion: "v1", Kind: key.Kind, Namespace: key.Namespace, Name: key.Name})
		if err != nil || len(found.Objects) == 0 {
			return api.Values{}, err
		}
		object, err := Parse(found.Objects[0])
		return secrets.DataOf(object), err
	}
}

func (l *Loader) clusterReader(config *api.AppConfig, asked time.Time) inputs.ReadCluster {
	// The answers of the load before spare this one the reading of objects that have not changed.
	before := l.lookups
	l.lookups = map[api.Lookup]api.Found{}
	return func(ctx context.Context, query api.Lookup) (api.Found, error) {
		known, isNewer := l.lookups[query]
		if !isNewer {
			known = before[query]
		}
		found, err := l.cluster.Lookup(ctx, query, config.Project, known, asked)
		if err == nil {
			l.lookups[query] = found
		}
		return found, err
	}
}

// predatesLookup reports whether the source is still the one that a release with no lookup rendered. It is rendered
// with none until it changes, so that an upgrade of reckon changes no live value.
func (b *build) predatesLookup() bool {
	return b.last.Raw != "" && !b.last.HasLookup && b.last.Recipe.SameSource(b.inputs, b.job)
}

package reconciler

import (
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestOnlyARollbackWantsAnObjectThatTheNewestLoadHasDropped(t *testing.T) {
	kept := model.ResourceKey{Kind: "ConfigMap", Namespace: "shop", Name: "kept"}
	dropped := model.ResourceKey{Kind: "ConfigMap", Namespace: "shop", Name: "dropped"}
	others := otherClaims{registry: claims.NewRegistry(), self: &claims.Claimant{ID: "shop"}}
	newest := &desired.Manifests{Objects: []desired.Object{{Key: kept}}}
	others.registry.Register(others.self, claims.Claim{Manifests: newest})

	check.Equal(t, "one that the load has", others.hasDropped(kept), false)
	check.Equal(t, "one that it lacks", others.hasDropped(dropped), true)
	check.Equal(t, "the same in a rollback", others.forRollback().hasDropped(dropped), false)
}

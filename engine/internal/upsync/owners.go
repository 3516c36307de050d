package upsync

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const deepestOwner = 4

// inheritance is the secrets that the owners of an object may have handed down to it.
// A pod does not say that its Deployment has put secrets in it.
type inheritance struct {
	// mayHaveSecrets is set if one of them holds secrets, or cannot be read.
	mayHaveSecrets bool
	values         []string
}

func (f *Feed) inheritanceOf(ctx context.Context, conn *cluster.Conn, o *manifest.Object, depth int) (all inheritance) {
	for _, ref := range o.GetOwnerReferences() {
		one, known := f.owners[ref.UID]
		if !known {
			one = f.inheritanceFrom(ctx, conn, ref, o.GetNamespace(), depth)
			f.owners[ref.UID] = one
		}
		all.mayHaveSecrets = all.mayHaveSecrets || one.mayHaveSecrets
		all.values = slices.Concat(all.values, one.values)
	}
	return all
}

func (f *Feed) inheritanceFrom(
	ctx context.Context, conn *cluster.Conn, ref metav1.OwnerReference, namespace string, depth int,
) inheritance {
	unreadable := inheritance{mayHaveSecrets: true}
	kind, err := conn.Kind(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), time.Time{})
	if err != nil || !kind.Served() || depth >= deepestOwner {
		return unreadable
	}
	key := model.ResourceKey{Kind: ref.Kind, Name: ref.Name}
	if kind.Namespaced {
		key.Namespace = namespace
	}
	owner, err := conn.Get(ctx, cluster.Ref{Key: key, Resource: kind.Resource})
	if err != nil || owner == nil {
		return unreadable
	}

	fields := secrets.FieldsOf(owner)
	found := f.inheritanceOf(ctx, conn, owner, depth+1)
	found.mayHaveSecrets = found.mayHaveSecrets || len(fields) > 0
	if !slices.Contains(fields, secrets.Everything) {
		found.values = append(found.values, secrets.Values(owner)...)
	}
	return found
}

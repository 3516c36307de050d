package live

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// TransferTo gives reckon's fields in each of the application's objects to another field manager, and takes reckon's
// marks off. It changes no other value. It returns the inventory entries that are done with, even after an error.
func (obs *Observation) TransferTo(ctx context.Context, manager string) (done []model.ResourceKey, err error) {
	for _, entry := range obs.Known.Inventory.entries {
		key := entry.Key
		kind, problem := obs.client.KindOfOwned(ctx, entry, obs.request.Trigger.At)
		ref := cluster.Ref{Key: key, Resource: kind.Resource}
		if IsInternal(ref) {
			// A child is in no cluster, and is transferred by a command of its own.
			continue
		}
		if problem == nil && kind.Served() {
			problem = obs.client.transfer(ctx, ref, entry.UID, manager)
		}
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("transfer %s: %w", key, problem))
			continue
		}
		done = append(done, key)
	}
	return done, err
}

func (c Client) transfer(ctx context.Context, ref cluster.Ref, uid, manager string) error {
	var seen *manifest.Object
	err := c.Conn.Unmark(ctx, ref, func(live *manifest.Object) ([]metav1.ManagedFieldsEntry, bool, error) {
		seen = live
		markedFor := c.Conn.MarkedFor(live)
		isOurs := markedFor == c.app() || markedFor == "" && string(live.GetUID()) == uid
		entries, err := compare.TransferredTo(manager, live)
		return entries, !isOurs, err
	})
	if err != nil && seen != nil {
		// A webhook's refusal may quote the object.
		return errors.New(Redact(err, seen))
	}
	return err
}

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Predecessors are the managers that applied manifests before reckon did.
// kubectl-create is not among them: it is how people fill in a Secret that git
// holds only the shell of.
var Predecessors = []string{
	"kubectl-client-side-apply", "kubectl", "kubectl-last-applied", "argocd-controller", "argocd-application-controller",
}

// HandEditors are the managers under which people edit a live object.
var HandEditors = []string{"kubectl-edit", "kubectl-patch", "kubectl-set", "kubectl-replace", "kubectl-client-side-apply", "k9s"}

// TakeOver makes reckon the owner of the fields that some managers own, so that
// the next apply removes those that git does not set.
func (c *Conn) TakeOver(ctx context.Context, ref Ref, managers []string) error {
	err := c.update(ctx, ref, func(live *manifest.Object) error {
		patch, err := takeOverPatch(live, managers)
		if err != nil || patch == nil {
			return err
		}
		_, err = call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
			return c.objects(ref).Patch(ctx, ref.Key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Manager})
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

func takeOverPatch(live *manifest.Object, managers []string) ([]byte, error) {
	entries, found := live.GetManagedFields(), sets.New[string]()
	for i, entry := range entries {
		if entry.Subresource == "" && slices.Contains(managers, entry.Manager) {
			// The library takes one client-side entry for each name. A tool may have
			// several, and server-side ones too.
			entries[i].Manager, entries[i].Operation = fmt.Sprint(entry.Manager, "#", i), metav1.ManagedFieldsOperationUpdate
			found.Insert(entries[i].Manager)
		}
	}
	if found.Len() == 0 {
		return nil, nil
	}
	live.SetManagedFields(entries)
	if err := csaupgrade.UpgradeManagedFields(live, found, Manager); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: live.GetManagedFields()},
	})
}

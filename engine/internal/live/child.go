package live

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// userInfo matches the credentials in an address.
var userInfo = regexp.MustCompile(`(https?|oci)://[^/@"\s]+@`)

func (c Client) maskUserInfo(definition []byte) []byte {
	return userInfo.ReplaceAllFunc(definition, func(match []byte) []byte { return []byte(c.Key.Mask(string(match))) })
}

func (c Client) getChild(key model.ResourceKey) (*manifest.Object, error) {
	child, exists := c.children.Store.Get(api.ChildID(key, c.target))
	if !exists {
		return nil, nil
	}
	return c.asObject(child, child)
}

func (c Client) applyChild(key model.ResourceKey, want *manifest.Object, dryRun bool) (*manifest.Object, error) {
	for _, name := range []string{key.Name, cmp.Or(key.Namespace, "none")} {
		if err := api.CheckName(name); err != nil {
			return nil, &cluster.Rejection{Reason: err.Error()}
		}
	}
	id := api.ChildID(key, c.target)
	stored, _ := c.children.Store.Get(id)
	if stored.OfSet() && stored.Removal == nil && c.children.Board.Has(stored.Lineage.Parent) {
		reason := "it belongs to " + stored.Lineage.Parent + "; rename one of the two"
		return nil, &cluster.Rejection{Reason: reason, Transient: true}
	}

	definition, err := json.Marshal(want.Object)
	if err != nil {
		return nil, err
	}
	child := children.Child{
		ID: id, UID: cmp.Or(stored.UID, rand.Text()), Object: definition, Lineage: c.Config.Lineage(),
	}
	if dryRun {
		return c.asObject(child, stored)
	}
	if err := c.children.Store.Put(child); err != nil {
		return nil, err
	}
	return c.asObject(child, child)
}

// asObject shows a child as an API server would, status included. Its resource version is that of the stored one.
func (c Client) asObject(child, stored children.Child) (*manifest.Object, error) {
	o, err := desired.Parse(c.maskUserInfo(child.Object))
	if err != nil {
		return nil, err
	}

	status := api.ChildStatus{Sync: model.SyncUnknown, Health: model.Progressing, Message: "not yet compared"}
	if last := c.children.Board.Status(child.ID); last != nil && last.Digest == c.children.Store.Digest(stored) {
		status = *last
	}
	// A template or a source does nothing by itself, so nothing ever reports on it.
	if o.GetKind() != "MetricTemplate" && !child.IsSource() {
		o.Object["status"] = map[string]any{
			"sync":   map[string]any{"status": string(status.Sync)},
			"health": map[string]any{"status": string(status.Health), "message": status.Message},
		}
	}

	key, _, _ := child.CanaryKey()
	c.Conn.Mark(o, child.Lineage.Parent)
	o.SetNamespace(key.Namespace)
	o.SetOwnerReferences(nil)
	o.SetUID(types.UID(child.UID))
	content := fmt.Append(nil, stored.Object, stored.Lineage, stored.Removal != nil, status.Visible())
	o.SetResourceVersion(c.Key.Hash(content))
	if child.Removal != nil {
		o.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	}
	return o, nil
}

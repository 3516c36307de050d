package upsync

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// lineage is what the owners of an object may have handed down to it.
type lineage struct {
	// secretive is set if one of them holds secrets, or cannot be read.
	secretive bool
	values    []string
}

// copyOf makes of a live object, which it spoils, what is kept of it.
func copyOf(o *manifest.Object, from lineage, key *secrets.Key) (c model.Copy, digest int64, err error) {
	c = model.Copy{UID: string(o.GetUID()), Deleting: o.GetDeletionTimestamp() != nil}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		c.Owner = owner.Kind + "/" + owner.Name
	}
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", manifest.LastApplied)
	dropPulses(o)
	if len(from.values) > 0 {
		secrets.ConcealValues(o, from.values)
	}
	secrets.MaskObject(o, key.Mask)
	maskInputs(o.Object, from.secretive, key.Mask)
	if c.Object, err = json.Marshal(o.Object); err != nil {
		return c, 0, err
	}
	digest, err = strconv.ParseInt(key.Hash(fmt.Append(slices.Clip([]byte(c.Object)), c.UID, c.Owner, c.Deleting))[:15], 16, 64)
	return c, digest, err
}

// dropPulses removes the times that move only to say that something is alive.
func dropPulses(o *manifest.Object) {
	conditions, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	for _, condition := range entries(conditions) {
		delete(condition, "lastHeartbeatTime")
		delete(condition, "lastProbeTime")
	}
	if o.GetKind() == "Lease" {
		unstructured.RemoveNestedField(o.Object, "spec", "renewTime")
	}
}

func entries(list any) (all []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if entry, ok := item.(map[string]any); ok {
			all = append(all, entry)
		}
	}
	return all
}

const tellingWord = `(?i:pass|pwd|secret|token|credential|key\b|auth|dsn)`

var (
	secretName  = regexp.MustCompile(tellingWord)
	secretFlag  = regexp.MustCompile(`^-[\w.-]*` + tellingWord + `[\w.-]*$`)
	secretValue = regexp.MustCompile(`://[^/@\s]+:[^/@\s]+@|` + tellingWord + `[\w.-]*=|-[\w.-]*` + tellingWord + `[\w.-]*\s`)
)

// maskInputs masks what a container is started with, wherever in a value that is:
// all of it, or only what looks like a credential.
func maskInputs(value any, all bool, mask func(string) string) {
	for _, item := range entries(value) {
		maskInputs(item, all, mask)
	}
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		switch words, _ := field.([]any); name {
		case "env", "httpHeaders":
			for _, variable := range entries(field) {
				if text, set := variable["value"].(string); set && (all || secretName.MatchString(fmt.Sprint(variable["name"])) || secretValue.MatchString(text)) {
					variable["value"] = mask(text)
				}
			}
		case "args", "command":
			follows := false
			for i, word := range words {
				text := fmt.Sprint(word)
				if all || follows || secretValue.MatchString(text) {
					words[i] = mask(text)
				}
				follows = secretFlag.MatchString(text)
			}
		default:
			maskInputs(field, all, mask)
		}
	}
}

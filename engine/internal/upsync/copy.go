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

// serverFields are the fields of metadata that a copy does without, or has in columns of its own.
var serverFields = []string{
	"uid", "resourceVersion", "managedFields", "ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// copyOf returns what is stored of a live object, and changes that object in doing so.
func copyOf(o *manifest.Object, from inheritance, key *secrets.Key) (c model.Copy, digest int64, err error) {
	c = model.Copy{UID: string(o.GetUID()), Deleting: o.GetDeletionTimestamp() != nil}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		c.Owner = owner.Kind + "/" + owner.Name
	}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", manifest.LastApplied)
	dropHeartbeats(o)
	if len(from.values) > 0 {
		secrets.ConcealValues(o, from.values)
	}
	secrets.MaskObject(o, key.Mask)
	maskInputs(o.Object, from.mayHaveSecrets, key.Mask)
	if c.Object, err = json.Marshal(o.Object); err != nil {
		return c, 0, err
	}
	// Fifteen hex digits fit in SQLite's integer.
	hash := key.Hash(fmt.Append(slices.Clip([]byte(c.Object)), c.UID, c.Owner, c.Deleting))
	digest, err = strconv.ParseInt(hash[:15], 16, 64)
	return c, digest, err
}

// dropHeartbeats removes the times that move only to say that something is alive.
func dropHeartbeats(o *manifest.Object) {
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

const secretWord = `(?i:pass|pwd|secret|token|credential|key\b|auth|dsn)` //nolint:gosec // It is a pattern.

var (
	secretName  = regexp.MustCompile(secretWord)
	secretFlag  = regexp.MustCompile(`^-[\w.-]*` + secretWord + `[\w.-]*$`)
	secretValue = regexp.MustCompile(
		`://[^/@\s]+:[^/@\s]+@|` + secretWord + `[\w.-]*=|-[\w.-]*` + secretWord + `[\w.-]*\s`,
	)
)

// maskInputs masks what a container is started with, wherever in a value that is:
// all of it, or only what looks like a credential.
func maskInputs(value any, all bool, mask func(string) string) {
	for _, item := range entries(value) {
		maskInputs(item, all, mask)
	}
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		switch name {
		case "env", "httpHeaders":
			maskVariables(entries(field), all, mask)
		case "args", "command":
			words, _ := field.([]any)
			maskWords(words, all, mask)
		default:
			maskInputs(field, all, mask)
		}
	}
}

func maskVariables(variables []map[string]any, all bool, mask func(string) string) {
	for _, variable := range variables {
		text, isSet := variable["value"].(string)
		if isSet && (all || secretName.MatchString(fmt.Sprint(variable["name"])) || secretValue.MatchString(text)) {
			variable["value"] = mask(text)
		}
	}
}

func maskWords(words []any, all bool, mask func(string) string) {
	afterSecretFlag := false
	for i, word := range words {
		text := fmt.Sprint(word)
		if all || afterSecretFlag || secretValue.MatchString(text) {
			words[i] = mask(text)
		}
		afterSecretFlag = secretFlag.MatchString(text)
	}
}

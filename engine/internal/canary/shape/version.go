// Package shape says what the objects of a canary are to look like, and reads what
// the live ones hold. It is pure.
package shape

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// fields is part of an object.
type fields = map[string]any

const (
	suffix = "-primary"
	// sharedInfix is in the name of a copy whose usual one another canary has.
	sharedInfix = "-for-"
	// readerAnnotation, on a copy, names the target that it is for.
	readerAnnotation = "reckon/canary-target"
	// versionAnnotation, on the primary's pods, says what they run, and rolls them when only a ConfigMap has changed.
	versionAnnotation = "reckon/canary-version"
)

// selectorKeys are the labels by which a workload's pods can be told from the primary's.
var selectorKeys = []string{"app", "name", "app.kubernetes.io/name"}

// Version is all that is promoted together. It may hold secrets.
type Version struct {
	Template fields
	// Configs holds the content of the tracked ConfigMaps and Secrets, by Kind/name.
	Configs map[string]fields

	// The rest goes along with a promotion, but is no reason for one.
	Label Label
	// Selector is the target's matchLabels, which tell its pods from those of others with the same Label.
	Selector, Settings, Scaler fields
	Labels, Annotated          map[string]string
	// Concealed lists the places in each of Configs that hold secrets, which the copies must say too.
	Concealed map[string]string
}

// Label is the one that selects a workload's pods.
type Label struct{ Key, Value string }

// selector picks the version's pods whose label has a suffix.
func (v Version) selector(podSuffix string) fields {
	labels := fields{}
	maps.Copy(labels, v.Selector)
	labels[v.Label.Key] = v.Label.Value + podSuffix
	return labels
}

// Identity is the same for equal templates with equal configuration.
func (v Version) Identity() []byte {
	data, _ := json.Marshal([]any{v.Template, v.Configs}) // It came from JSON.
	return data
}

func nested(o fields, path ...string) fields {
	for _, key := range path {
		o, _ = o[key].(fields)
	}
	return o
}

func items(o fields, key string) (all []fields) {
	list, _ := o[key].([]any)
	for _, item := range list {
		if entry, ok := item.(fields); ok {
			all = append(all, entry)
		}
	}
	return all
}

// LabelOf finds the label that selects a workload's pods.
func LabelOf(workload *manifest.Object) (Label, bool) {
	for _, key := range selectorKeys {
		if value, ok := nested(workload.Object, "spec", "selector", "matchLabels")[key].(string); ok {
			return Label{key, value}, len(value+suffix) <= validation.LabelValueMaxLength
		}
	}
	return Label{}, false
}

// eachConfig visits every reference of a pod template to a ConfigMap or a Secret. The name is ref[key].
func eachConfig(template fields, visit func(kind string, ref fields, key string)) {
	try := func(kind string, ref fields, key string) {
		if name, _ := ref[key].(string); name != "" {
			visit(kind, ref, key)
		}
	}
	pod := nested(template, "spec")
	for _, volume := range items(pod, "volumes") {
		try("ConfigMap", nested(volume, "configMap"), "name")
		try("Secret", nested(volume, "secret"), "secretName")
		for _, source := range items(nested(volume, "projected"), "sources") {
			try("ConfigMap", nested(source, "configMap"), "name")
			try("Secret", nested(source, "secret"), "name")
		}
	}
	for _, container := range slices.Concat(items(pod, "initContainers"), items(pod, "containers")) {
		for _, env := range items(container, "env") {
			try("ConfigMap", nested(env, "valueFrom", "configMapKeyRef"), "name")
			try("Secret", nested(env, "valueFrom", "secretKeyRef"), "name")
		}
		for _, from := range items(container, "envFrom") {
			try("ConfigMap", nested(from, "configMapRef"), "name")
			try("Secret", nested(from, "secretRef"), "name")
		}
	}
}

// Read returns a ConfigMap or a Secret beside the workload, or nil.
type Read func(kind, name string) (*manifest.Object, error)

var trackedTypes = []any{nil, "Opaque", "kubernetes.io/basic-auth", "kubernetes.io/ssh-auth", "kubernetes.io/tls"}

// ErrMissingConfig means that a pod could not start for lack of a ConfigMap or a Secret.
var ErrMissingConfig = errors.New("does not exist; add it, or mark the reference optional")

// VersionOf reads what a target holds.
func VersionOf(target *manifest.Object, read Read) (Version, error) {
	return versionOf(target, read, "")
}

// VersionOfPrimary reads what a primary holds, as the target had it.
func VersionOfPrimary(primary *manifest.Object, read Read) (Version, error) {
	v, err := versionOf(primary, read, suffix)
	v.Label.Value = strings.TrimSuffix(v.Label.Value, suffix)
	relabel(v.Template, v.Label.Key, v.Label.Value, func(value string) string {
		return cmp.Or(map[bool]string{true: strings.TrimSuffix(value, suffix)}[value == primary.GetName() || value == v.Label.Value+suffix], value)
	})
	return v, err
}

func versionOf(workload *manifest.Object, read Read, copied string) (v Version, err error) {
	content := runtime.DeepCopyJSON(nested(workload.Object, "spec"))
	v = Version{Template: nested(content, "template"), Configs: map[string]fields{}, Concealed: map[string]string{}, Settings: fields{}, Labels: own(workload.GetLabels()), Annotated: own(workload.GetAnnotations())}
	v.Label, _ = LabelOf(workload)
	v.Selector = nested(content, "selector", "matchLabels")
	for _, key := range []string{"strategy", "updateStrategy", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds"} {
		if value, has := content[key]; has {
			v.Settings[key] = value
		}
	}
	drop(nested(v.Template, "spec"), "nodeSelector", flagger.ParkingSelector)
	drop(nested(v.Template, "metadata"), "annotations", versionAnnotation, "flagger-id")
	delete(nested(v.Template, "metadata"), "creationTimestamp")
	seen := map[string]*manifest.Object{}
	eachConfig(v.Template, func(kind string, ref fields, key string) {
		name := fmt.Sprint(ref[key])
		original, tracked := strings.CutSuffix(name, copied)
		if copied != "" {
			original = strings.TrimSuffix(original, sharedInfix+strings.TrimSuffix(workload.GetName(), suffix))
		}
		config, known := seen[kind+"/"+name]
		if !known && err == nil && tracked {
			config, err = read(kind, name)
			seen[kind+"/"+name] = config
		}
		switch {
		case !tracked || err != nil:
		case config == nil && ref["optional"] != true:
			err = fmt.Errorf("its %s %s %w", kind, name, ErrMissingConfig)
		case config != nil && slices.Contains(trackedTypes, config.Object["type"]) && !strings.HasPrefix(manifest.Annotation(config, "flagger.app/config-tracking"), "disable"):
			kept := fields{"data": config.Object["data"], "binaryData": config.Object["binaryData"], "type": config.Object["type"]}
			ref[key], v.Configs[kind+"/"+original] = original, kept
			v.Concealed[kind+"/"+original] = manifest.Annotation(config, manifest.SecretFieldsAnnotation)
		}
	})
	return v, err
}

// drop deletes entries of a map within parent, and the map if that leaves it empty.
func drop(parent fields, name string, keys ...string) {
	for _, key := range keys {
		delete(nested(parent, name), key)
	}
	if len(nested(parent, name)) == 0 {
		delete(parent, name)
	}
}

// tracking matches the labels and annotations by which a tool would take a copy for its own.
var tracking = regexp.MustCompile(`^(reckon/|app\.kubernetes\.io/(instance|managed-by)$)|(argoproj\.io|fluxcd\.io|helm\.sh|kubectl\.kubernetes\.io|deployment\.kubernetes\.io)/|^deprecated\.`)

func own(entries map[string]string) map[string]string {
	maps.DeleteFunc(entries, func(key, _ string) bool { return tracking.MatchString(key) && key != manifest.SecretFieldsAnnotation })
	return entries
}

// relabel gives a template's pods another value of their label, and passes the values by which they avoid each other through rename.
func relabel(template fields, key, value string, rename func(string) string) {
	if labels := nested(template, "metadata", "labels"); labels != nil {
		labels[key] = value
	}
	pod := nested(template, "spec")
	avoid := nested(pod, "affinity", "podAntiAffinity")
	terms := slices.Concat(items(avoid, "requiredDuringSchedulingIgnoredDuringExecution"), items(pod, "topologySpreadConstraints"))
	for _, preferred := range items(avoid, "preferredDuringSchedulingIgnoredDuringExecution") {
		terms = append(terms, nested(preferred, "podAffinityTerm"))
	}
	for _, term := range terms {
		labels := nested(term, "labelSelector", "matchLabels")
		for _, key := range selectorKeys {
			if text, ok := labels[key].(string); ok {
				labels[key] = rename(text)
			}
		}
		for _, expression := range items(nested(term, "labelSelector"), "matchExpressions") {
			values, _ := expression["values"].([]any)
			for i := 0; i < len(values) && slices.Contains(selectorKeys, fmt.Sprint(expression["key"])); i++ {
				values[i] = rename(fmt.Sprint(values[i]))
			}
		}
	}
}

package shape

import (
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
	"github.com/reckon-cd/reckon/store/model"
)

// selectorKeys are the labels by which a target's pods can be told from the primary's, in order of preference.
var selectorKeys = []string{"app", "name", "app.kubernetes.io/name"}

// settingKeys are the fields of a workload's spec that a promotion copies along with the template.
var settingKeys = []string{
	"strategy", "updateStrategy", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds",
}

// Version is everything that is promoted together. It may hold secrets.
type Version struct {
	Template fields
	// Configs holds the content of the tracked ConfigMaps and Secrets, by Kind/name.
	Configs map[string]fields

	// The remaining fields are copied in a promotion, but a change in them does not start a run.

	Label Label
	// Selector is the target's matchLabels, which tell its pods from those of other workloads with the same Label.
	Selector fields
	// Settings holds the fields named by settingKeys, and Scaler the spec of the target's autoscaler.
	Settings, Scaler    fields
	Labels, Annotations map[string]string
	// SecretFields holds the manifest.SecretFieldsAnnotation of each of Configs, which the copies must carry too.
	SecretFields map[string]string
}

// Label is the label that selects a workload's pods.
type Label struct{ Key, Value string }

// LabelOf finds the label that selects a workload's pods. It reports false if there is none, or if the value is too
// long to take the primary's suffix.
func LabelOf(workload *manifest.Object) (Label, bool) {
	labels := nested(workload.Object, "spec", "selector", "matchLabels")
	for _, key := range selectorKeys {
		if value, ok := labels[key].(string); ok {
			return Label{Key: key, Value: value}, len(value+primarySuffix) <= validation.LabelValueMaxLength
		}
	}
	return Label{}, false
}

// selector returns the labels that select the version's pods, with a suffix added to the value of Label.
func (v Version) selector(podSuffix string) fields {
	labels := fields{}
	maps.Copy(labels, v.Selector)
	labels[v.Label.Key] = v.Label.Value + podSuffix
	return labels
}

// Identity is the same for equal templates with equal configuration.
func (v Version) Identity() []byte {
	data, _ := json.Marshal([]any{v.Template, v.Configs}) // Both came from JSON, so this cannot fail.
	return data
}

// Parts lists the objects that a version of the canary's workload is made of.
func Parts(c *flagger.Canary, v Version) []model.ResourceKey {
	parts := []model.ResourceKey{c.Target()}
	for _, id := range slices.Sorted(maps.Keys(v.Configs)) {
		kind, name, _ := strings.Cut(id, "/")
		parts = append(parts, c.Key("", kind, name))
	}
	return parts
}

// Read returns a ConfigMap or a Secret in the workload's namespace, or nil if it does not exist.
type Read func(kind, name string) (*manifest.Object, error)

// ErrMissingConfig means that a pod could not start for lack of a ConfigMap or a Secret.
var ErrMissingConfig = errors.New("does not exist; add it, or mark the reference optional")

// VersionOf reads the version that a target holds.
func VersionOf(target *manifest.Object, read Read) (Version, error) {
	v := versionWithoutConfigs(target)
	err := v.addConfigs(read, func(name string) (string, bool) { return name, true })
	return v, err
}

// VersionOfPrimary reads the version that a primary holds, with the names and labels that it had in the target.
func VersionOfPrimary(primary *manifest.Object, read Read) (Version, error) {
	v := versionWithoutConfigs(primary)
	targetName := strings.TrimSuffix(primary.GetName(), primarySuffix)
	err := v.addConfigs(read, func(name string) (string, bool) {
		original, isCopy := strings.CutSuffix(name, primarySuffix)
		return strings.TrimSuffix(original, sharedInfix+targetName), isCopy
	})

	v.Label.Value = strings.TrimSuffix(v.Label.Value, primarySuffix)
	relabel(v.Template, v.Label, func(value string) string {
		if value == primary.GetName() || value == v.Label.Value+primarySuffix {
			return strings.TrimSuffix(value, primarySuffix)
		}
		return value
	})
	return v, err
}

func versionWithoutConfigs(workload *manifest.Object) Version {
	spec := runtime.DeepCopyJSON(nested(workload.Object, "spec"))
	v := Version{
		Template:     nested(spec, "template"),
		Configs:      map[string]fields{},
		Selector:     nested(spec, "selector", "matchLabels"),
		Settings:     fields{},
		Labels:       withoutTracking(workload.GetLabels()),
		Annotations:  withoutTracking(workload.GetAnnotations()),
		SecretFields: map[string]string{},
	}
	v.Label, _ = LabelOf(workload)
	for _, key := range settingKeys {
		if value, ok := spec[key]; ok {
			v.Settings[key] = value
		}
	}

	// What reckon, Flagger and the server add to a template is not part of the version.
	deleteEntries(nested(v.Template, "spec"), "nodeSelector", flagger.ParkingSelector)
	deleteEntries(nested(v.Template, "metadata"), "annotations", versionAnnotation, flaggerIDAnnotation)
	delete(nested(v.Template, "metadata"), "creationTimestamp")
	return v
}

// addConfigs reads the ConfigMaps and Secrets that the template refers to. originalName returns the name that one of
// them has in the target, or false if it is to be left out.
func (v *Version) addConfigs(read Read, originalName func(string) (string, bool)) error {
	cache := map[string]*manifest.Object{}
	for _, ref := range configRefs(v.Template) {
		name := ref.name()
		original, wanted := originalName(name)
		if !wanted {
			continue
		}

		config, cached := cache[configID(ref.kind, name)]
		if !cached {
			var err error
			if config, err = read(ref.kind, name); err != nil {
				return err
			}
			cache[configID(ref.kind, name)] = config
		}
		if config == nil && !ref.optional() {
			return fmt.Errorf("its %s %s %w", ref.kind, name, ErrMissingConfig)
		}
		if config == nil || !isTracked(config) {
			continue
		}

		ref.setName(original)
		id, content := configID(ref.kind, original), config.Object
		v.Configs[id] = fields{"data": content["data"], "binaryData": content["binaryData"], "type": content["type"]}
		v.SecretFields[id] = manifest.Annotation(config, manifest.SecretFieldsAnnotation)
	}
	return nil
}

// trackedTypes are the types of Secret that belong to a version. A ConfigMap has no type, which is the nil.
var trackedTypes = []any{nil, "Opaque", "kubernetes.io/basic-auth", "kubernetes.io/ssh-auth", "kubernetes.io/tls"}

// isTracked reports whether a change in a ConfigMap or a Secret makes a new version.
func isTracked(config *manifest.Object) bool {
	disabled := strings.HasPrefix(manifest.Annotation(config, "flagger.app/config-tracking"), "disable")
	return !disabled && slices.Contains(trackedTypes, config.Object["type"])
}

// trackingKey matches the labels and annotations that would make a deployment tool treat a copy as its own object.
var trackingKey = regexp.MustCompile(`^(reckon/|app\.kubernetes\.io/(instance|managed-by)$)|` +
	`(argoproj\.io|fluxcd\.io|helm\.sh|kubectl\.kubernetes\.io|deployment\.kubernetes\.io)/|^deprecated\.`)

// withoutTracking deletes the tracking labels or annotations, and returns the same map.
func withoutTracking(entries map[string]string) map[string]string {
	maps.DeleteFunc(entries, func(key, _ string) bool {
		return trackingKey.MatchString(key) && key != manifest.SecretFieldsAnnotation
	})
	return entries
}

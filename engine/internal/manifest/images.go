package manifest

import (
	"regexp"
	"slices"
	"strings"
)

// Images lists the container images that an object is certain to run, wherever its kind keeps its pods.
func Images(o *Object) (images []string) {
	walkForImages(o, func(field textField) {
		if field.isImage() {
			images = append(images, field.value)
		}
	})
	return images
}

// MentionedImages lists the images that an object only passes on, as an operator's Deployment does with those of the
// pods that the operator will make. They are in arguments, in variables, and in fields whose names speak of images.
func MentionedImages(o *Object) (images []string) {
	if IsSecret(o) {
		return nil
	}
	walkForImages(o, func(field textField) {
		label, value := field.labelAndValue()
		if !field.isImage() && looksLikeImage(label, value, field.isArgumentOrVariable()) {
			images = append(images, value)
		}
	})
	return images
}

// textField is a string somewhere in an object.
type textField struct {
	value string
	// key is the field's name, or that of the list that it is in. parentKey is the name of the field around that.
	key, parentKey string
	// neighbour is the item before it in a list, or else the field "name" beside it.
	neighbour string
}

func walkForImages(o *Object, visit func(textField)) {
	// In these kinds a field called image is a Helm value or part of a schema.
	if strings.HasPrefix(o.GetKind(), "Application") || o.GetKind() == "CustomResourceDefinition" {
		return
	}
	if hook := HookOf(o); hook != nil && len(hook.Stages) == 0 {
		// A chart's tests, for example, never run.
		return
	}
	for key, value := range o.Object {
		if key != "metadata" && key != "status" {
			walkTexts(value, textField{key: key}, visit)
		}
	}
}

// walkTexts visits every string in a value. at says where the value is.
func walkTexts(value any, at textField, visit func(textField)) {
	switch value := value.(type) {
	case string:
		at.value = value
		visit(at)
	case []any:
		at.neighbour = ""
		for _, item := range value {
			walkTexts(item, at, visit)
			at.neighbour, _ = item.(string)
		}
	case map[string]any:
		name, _ := value["name"].(string)
		for key, child := range value {
			walkTexts(child, textField{key: key, parentKey: at.key, neighbour: name}, visit)
		}
	}
}

func (f textField) isImage() bool {
	// Istio's webhook replaces the image "auto" with that of its proxy.
	if f.value == "" || f.value == "auto" {
		return false
	}
	switch f.key {
	case "image":
		inContainerList := strings.HasSuffix(strings.ToLower(f.parentKey), "containers")
		return inContainerList || f.parentKey == "container" || f.parentKey == "spec"
	case "imageName":
		// This is the form of CloudNativePG's Cluster.
		return f.parentKey == "spec"
	case "reference":
		// This is the form of an image volume.
		return f.parentKey == "image"
	}
	return false
}

func (f textField) isArgument() bool { return f.key == "args" || f.key == "command" }

func (f textField) isArgumentOrVariable() bool {
	return f.isArgument() || f.key == "value" && f.parentKey == "env"
}

// labelAndValue returns what a text is called, and the text without that. An argument is called by its flag.
func (f textField) labelAndValue() (label, value string) {
	flag, rest, hasValue := strings.Cut(f.value, "=")
	switch {
	case f.isArgument() && hasValue:
		return flag, rest
	case f.isArgument() && !strings.HasPrefix(f.neighbour, "-"):
		return "", f.value
	case f.isArgument(), f.key == "value":
		return f.neighbour, f.value
	}
	return f.key, f.value
}

var (
	// versionedImage matches a name that has a tag or a digest. Too many words would pass for one that has neither.
	versionedImage = regexp.MustCompile(
		`^([\w.-]+(:\d+)?/)?[a-z][a-z0-9._/-]*(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})$`)
	// registryHost matches the start of a name that says which registry it is in.
	registryHost = regexp.MustCompile(`^(localhost(:\d+)?|[\w-]+(\.[\w-]+)+(:\d+)?|[\w-]+:\d+)/`)
	// hostAndPort matches an address such as image-service:8080.
	hostAndPort = regexp.MustCompile(`^[^/]+:\d{4,5}$|^[^/]+:(80|443)$`)
	// taintEffects end a taint, which has the form of an image.
	taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
)

// looksLikeImage accepts a text that its label calls an image. With anyLabel it also accepts one that names a registry.
func looksLikeImage(label, value string, anyLabel bool) bool {
	calledImage := strings.Contains(strings.ToLower(label), "image")
	if !calledImage && !anyLabel || !versionedImage.MatchString(value) || hostAndPort.MatchString(value) {
		return false
	}
	tag := value[strings.LastIndex(value, ":")+1:]
	return !slices.Contains(taintEffects, tag) && (calledImage || registryHost.MatchString(value))
}

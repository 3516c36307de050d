package manifest

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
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
		if !field.isImage() {
			images = append(images, field.mentions()...)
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
	// In these kinds a field called image is a Helm value, part of a schema, or a repository to scan.
	kind := o.GetKind()
	if strings.HasPrefix(kind, "Application") || kind == "CustomResourceDefinition" || kind == "ImageRepository" {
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

// imageParents are the fields, besides lists of containers, whose "image" is certain to be one.
var imageParents = []string{"container", "steps", "sidecars", "containerDisk"}

func (f textField) isImage() bool {
	// Istio's webhook replaces the image "auto" with its proxy. A policy has patterns, and a workflow has templates.
	if f.value == "" || f.value == "auto" || strings.ContainsAny(f.value, "*?!|{$") {
		return false
	}
	switch f.key {
	case "image", "imageName":
		if f.parentKey == "spec" {
			// Other kinds use the same words for the image of a machine, or for one part of a name.
			return strings.ContainsAny(f.value, "/:")
		}
		inContainerList := strings.HasSuffix(strings.ToLower(f.parentKey), "containers")
		return f.key == "image" && (inContainerList || slices.Contains(imageParents, f.parentKey))
	case "reference":
		// This is the form of an image volume.
		return f.parentKey == "image"
	}
	return false
}

// embeddedImage matches a container's image in a manifest that is kept as text.
var embeddedImage = regexp.MustCompile(`(?m)^[ -]*image: *["']?([\w][\w./:@-]*)["']? *$`)

// mentions lists the images that a text passes on. A variable may have several, as in "3.9=kafka:3.9 4.0=kafka:4.0".
func (f textField) mentions() (images []string) {
	if f.parentKey == "data" && strings.Contains(f.value, "kind: Pod\n") {
		// This is how a ConfigMap gives a provisioner its helper pod.
		for _, match := range embeddedImage.FindAllStringSubmatch(f.value, -1) {
			images = append(images, match[1])
		}
		return images
	}

	label, value := f.labelAndValue()
	words := []string{value}
	if f.isArgumentOrVariable() && isCalledImage(label) {
		words = strings.FieldsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == '=' })
	}
	return slices.DeleteFunc(words, func(word string) bool {
		return !looksLikeImage(label, word, f.isArgumentOrVariable())
	})
}

func isCalledImage(label string) bool { return strings.Contains(strings.ToLower(label), "image") }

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
	calledImage := isCalledImage(label)
	if !calledImage && !anyLabel || !versionedImage.MatchString(value) || hostAndPort.MatchString(value) {
		return false
	}
	tag := value[strings.LastIndex(value, ":")+1:]
	return !slices.Contains(taintEffects, tag) && (calledImage || registryHost.MatchString(value))
}

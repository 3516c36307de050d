package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// ReadObjects returns the objects in a file as they are, status included. A List or an array stands for its items.
// An error starts with the file's name, and with the line if it has one.
func ReadObjects(name string, data []byte) ([]*Object, error) {
	objects, err := readObjects(name, data)
	if _, hasLine := errors.AsType[*Error](err); hasLine {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return objects, nil
}

func readObjects(name string, data []byte) (objects []*Object, err error) {
	docs, err := splitByContent(name, data)
	if err != nil {
		return nil, err
	}
	for _, doc := range docs {
		value, err := doc.Value()
		if err != nil {
			return nil, err
		}
		found, err := objectsIn(value)
		if err != nil {
			return nil, errorAt(doc.Line, "%v", err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// splitByContent is Split for input whose name may not tell its format, such as a pipe. JSON values that follow each
// other are not YAML.
func splitByContent(name string, data []byte) ([]Document, error) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		// If this fails, the text may still be YAML in flow style. Split reports the mistake if it is not.
		if docs, err := splitJSON(data); err == nil {
			return docs, nil
		}
	}
	return Split(name, data)
}

func objectsIn(value any) ([]*Object, error) {
	if value == nil {
		return nil, nil
	}
	if items, isArray := value.([]any); isArray {
		return objectsInItems(items)
	}

	fields, _ := value.(map[string]any)
	o := &Object{Object: fields}
	items, hasItems := fields["items"].([]any)
	switch {
	case o.GetKind() == "":
		return nil, errors.New("not a Kubernetes object, since it has no kind; give it one")
	case o.GetKind() == "List", hasItems && strings.HasSuffix(o.GetKind(), "List"):
		inheritKind(o, items)
		return objectsInItems(items)
	case o.GroupVersionKind().Version == "":
		return nil, fmt.Errorf("the %s has no usable apiVersion; give it one, such as v1 or apps/v1", o.GetKind())
	}
	return []*Object{o}, nil
}

// inheritKind completes the items of a list such as PodList, since the API server leaves out their kind.
func inheritKind(list *Object, items []any) {
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap && fields["kind"] == nil {
			fields["apiVersion"], fields["kind"] = list.GetAPIVersion(), strings.TrimSuffix(list.GetKind(), "List")
		}
	}
}

func objectsInItems(items []any) (objects []*Object, err error) {
	for i, item := range items {
		found, err := objectsIn(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

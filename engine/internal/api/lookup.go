package api

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNoAnswer is in the error of a lookup that did not reach the cluster, as opposed to one that was refused.
var ErrNoAnswer = errors.New("the cluster does not answer")

// Lookup is the arguments of Helm's lookup function. With no Name it asks for a list.
type Lookup struct {
	APIVersion, Kind, Namespace, Name string
}

// String returns the call as a template would write it.
func (l Lookup) String() string {
	return fmt.Sprintf("lookup %q %q %q %q", l.APIVersion, l.Kind, l.Namespace, l.Name)
}

// GroupVersionKind returns the kind that is asked for. It refuses arguments that would lead to another API path.
func (l Lookup) GroupVersionKind() (schema.GroupVersionKind, error) {
	version, err := schema.ParseGroupVersion(l.APIVersion)
	if err != nil || version.Version == "" || l.Kind == "" {
		return schema.GroupVersionKind{}, errors.New(`it names no kind; start it like lookup "apps/v1" "Deployment"`)
	}
	for _, segment := range []string{version.Group, version.Version, l.Namespace, l.Name} {
		if segment == "." || segment == ".." || strings.ContainsAny(segment, "/%") {
			return schema.GroupVersionKind{}, fmt.Errorf("%q is not a name; correct the template", segment)
		}
	}
	return version.WithKind(l.Kind), nil
}

// Found is the answer to a Lookup. The zero value is a miss.
type Found struct {
	// Objects are JSON.
	Objects [][]byte
	// IsList is set if Objects are the items of a list, which may be empty.
	IsList bool
	// Unserved is set if the cluster does not have the kind.
	Unserved bool
	// Version changes whenever one of the objects does.
	Version string
}

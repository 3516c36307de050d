package desired

import (
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Parse reads one object of a render.
func Parse(data []byte) (*manifest.Object, error) {
	o := &manifest.Object{}
	return o, kjson.Unmarshal(data, &o.Object)
}

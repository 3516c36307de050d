package canary

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// versions keeps those that a canary's state names, encrypted with the node's key.
type versions struct {
	dir string
	key *secrets.Key
}

func (v versions) id(version shape.Version) string { return v.key.Hash(version.Identity())[:16] }

func (v versions) put(version shape.Version) error {
	data, err := json.Marshal(version)
	if err == nil {
		err = durable.MkdirAll(v.dir, 0o700)
	}
	if err != nil {
		return err
	}
	return v.key.WriteFile(filepath.Join(v.dir, v.id(version)), data)
}

func (v versions) get(id string) (version shape.Version, err error) {
	data, err := v.key.ReadFile(filepath.Join(v.dir, id))
	if err == nil {
		err = kjson.Unmarshal(data, &version)
	}
	return version, err
}

// sweep removes all but some. One that lingers does no harm.
func (v versions) sweep(keep ...string) {
	entries, _ := os.ReadDir(v.dir)
	for _, entry := range entries {
		if !slices.Contains(keep, entry.Name()) {
			_ = os.Remove(filepath.Join(v.dir, entry.Name()))
		}
	}
	if len(keep) == 0 {
		_ = os.Remove(v.dir)
	}
}

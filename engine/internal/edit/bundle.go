package edit

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// Adoption is what is to become of the objects that a bundle brings for conf.d.
type Adoption struct {
	// File is where they go. If it is empty they are left out, and New names those that the node lacks.
	File string
	New  []string

	objects []byte
}

// PlanAdoption changes nothing. Unless told to, only a node that has nothing in conf.d adopts.
func PlanAdoption(dir string, objects []byte, told bool) (a Adoption, err error) {
	file := filepath.Join(config.Folder(dir), "bundle.yaml")
	present, brought := config.Load(dir, nil), config.Check(file, objects)
	if len(brought.Plugins)+len(brought.Secrets) > 0 {
		return a, errors.New("it defines plugins or Secrets, which 'reckon bundle create' never packs; do not use it")
	}
	there := definitions(present)
	for _, name := range slices.Sorted(maps.Keys(definitions(brought))) {
		if other, has := there[name]; !has {
			a.New = append(a.New, name)
		} else if told && other != file {
			return a, fmt.Errorf("%s is defined in %s already; remove it there, or leave out --apps", name, other)
		}
	}
	if len(objects) > 0 && (told || len(there)+len(present.Projects) == 0 && present.Problems.Err() == nil) {
		a = Adoption{File: file, objects: objects}
	}
	return a, nil
}

// definitions holds the file of each application and set.
func definitions(o *config.Objects) map[string]string {
	files := map[string]string{}
	for _, app := range o.Apps {
		files[app.Name] = app.File
	}
	for _, set := range o.Sets {
		files[set.ID()] = set.File
	}
	return files
}

// Carry writes the file, if there is to be one.
func (a Adoption) Carry() error {
	if a.File == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(a.File), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(a.File, append([]byte("# From a bundle. 'reckon bundle import --apps' replaces this file.\n"), a.objects...), 0o644)
}

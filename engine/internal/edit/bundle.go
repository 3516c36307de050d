package edit

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/config"
)

// Adoption says what happens to the objects that a bundle brings for conf.d.
type Adoption struct {
	// File is where the objects are written. It is empty if they are left out.
	File string
	// New names the applications and sets that are left out, and that the node lacks.
	New []string

	objects []byte
}

// PlanAdoption decides whether a bundle's objects go into conf.d, and changes nothing. They do if the operator has
// requested it, or if conf.d defines no application, set or project yet.
func PlanAdoption(dir string, objects []byte, requested bool) (Adoption, error) {
	file := filepath.Join(config.Folder(dir), "bundle.yaml")
	incoming := config.Check(file, objects)
	if len(incoming.Plugins) > 0 || len(incoming.Secrets) > 0 {
		const message = "it defines plugins or Secrets, which 'reckon bundle create' never packs; do not use it"
		return Adoption{}, errors.New(message)
	}
	if object := config.FirstNotPortable(file, objects); object != "" {
		const format = "it defines the %s, which 'reckon bundle create' never packs; do not use it"
		return Adoption{}, fmt.Errorf(format, object)
	}

	current := config.Load(dir, nil)
	currentFiles := definitionFiles(current)
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(definitionFiles(incoming))) {
		switch other, defined := currentFiles[name]; {
		case !defined:
			missing = append(missing, name)
		case requested && other != file:
			const format = "%s is defined in %s already; remove it there, or leave out --apps"
			return Adoption{}, fmt.Errorf(format, name, other)
		}
	}

	// A file with an error may define anything, so such a conf.d does not count as empty.
	empty := len(currentFiles) == 0 && len(current.Projects) == 0 && current.Problems.Err() == nil
	if len(objects) > 0 && (requested || empty) {
		return Adoption{File: file, objects: objects}, nil
	}
	return Adoption{New: missing}, nil
}

// definitionFiles maps each application and set to its file.
func definitionFiles(o *config.Objects) map[string]string {
	files := map[string]string{}
	for _, app := range o.Apps {
		files[app.Name] = app.File
	}
	for _, set := range o.Sets {
		files[set.ID()] = set.File
	}
	return files
}

// Apply writes the objects into conf.d, unless they are to be left out.
func (a Adoption) Apply() error {
	if a.File == "" {
		return nil
	}
	const header = "# From a bundle. 'reckon bundle import --apps' replaces this file.\n"
	return writeFile(a.File, append([]byte(header), a.objects...), 0o644)
}

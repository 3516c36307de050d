package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/config"
)

// Adoption says what happens to the objects that a bundle brings for conf.d.
type Adoption struct {
	// File is where the objects are written. It is empty if they are left out.
	File string
	// New names the applications and sets that are left out, and that the node lacks.
	New []string
	// Changed lists what the bundle would do to the objects that the node has, had it not been left out.
	Changed []config.Difference

	objects     []byte
	droppedFile string
}

// PlanAdoption decides whether a bundle's objects go into conf.d, and changes nothing. They do if the operator has
// requested it, or if the node has no application, set or project yet. droppedFile is as in config.Objects.
func PlanAdoption(dir, droppedFile string, objects []byte, requested bool) (Adoption, error) {
	if err := config.CheckBundled(dir, objects); err != nil {
		return Adoption{}, err
	}

	file := config.BundleFile(dir)
	current := config.LoadWithDropped(dir, droppedFile)
	currentFiles := definitionFiles(current)
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(definitionFiles(config.Check(file, objects)))) {
		switch other, defined := currentFiles[name]; {
		case !defined:
			missing = append(missing, name)
		case requested && other != file && other != droppedFile:
			const format = "%s is defined in %s already; remove it there, or leave out --apps"
			return Adoption{}, fmt.Errorf(format, name, other)
		}
	}
	if len(objects) == 0 {
		return Adoption{}, nil
	}

	// A file with an error may define anything, so such a conf.d does not count as empty.
	empty := len(currentFiles) == 0 && len(current.Projects) == 0 && current.Problems.Err() == nil
	if requested || empty {
		return Adoption{File: file, objects: objects, droppedFile: droppedFile}, nil
	}
	differences, err := current.Differences(dir, objects)
	isNew := func(d config.Difference) bool { return d.File == "" }
	return Adoption{New: missing, Changed: slices.DeleteFunc(differences, isNew)}, err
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

// Apply writes the objects into conf.d, unless they are to be left out. They replace those of any dropped bundle.
func (a Adoption) Apply() error {
	if a.File == "" {
		return nil
	}
	const header = "# From a bundle. 'reckon bundle import --apps' replaces this file.\n"
	if err := writeFile(a.File, append([]byte(header), a.objects...), 0o644); err != nil {
		return err
	}
	if err := os.Remove(a.droppedFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

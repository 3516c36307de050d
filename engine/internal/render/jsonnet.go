package render

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/google/go-jsonnet"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// importer finds a file beside the one that imports it, then in the libraries and the source's folder.
type importer struct {
	files   *files
	folders []string
	// contents must be the very same value each time that a file is asked for.
	contents map[string]jsonnet.Contents
}

func (i *importer) Import(from, name string) (jsonnet.Contents, string, error) {
	if path.IsAbs(name) {
		return jsonnet.Contents{}, "", fmt.Errorf("%s is outside the repository; import it by a relative path", name)
	}
	for _, folder := range append([]string{path.Dir(from)}, i.folders...) {
		found := path.Join(folder, name)
		if contents, known := i.contents[found]; known {
			return contents, found, nil
		}
		if data, err := i.files.read(found); !errors.Is(err, fs.ErrNotExist) {
			i.contents[found] = jsonnet.MakeContentsRaw(data)
			return i.contents[found], found, err
		}
	}
	return jsonnet.Contents{}, "", fmt.Errorf("%s is neither beside it nor in a library; check the path, and directory.jsonnet.libs", name)
}

func renderJsonnet(t task, name string, files *files, out *collector) error {
	settings, vm := t.Directory.Jsonnet, jsonnet.MakeVM()
	imports := &importer{files: files, folders: []string{t.Path}, contents: map[string]jsonnet.Contents{}}
	for _, library := range settings.Libs {
		// The last library wins, as on jsonnet's command line.
		imports.folders = slices.Insert(imports.folders, 0, path.Join(".", library))
	}
	vm.Importer(imports)
	bind := func(variables []api.JsonnetVar, text, code func(name, value string)) {
		for _, v := range variables {
			if v.Code {
				code(v.Name, files.expand(v.Value))
			} else {
				text(v.Name, files.expand(v.Value))
			}
		}
	}
	bind(settings.ExtVars, vm.ExtVar, vm.ExtCode)
	bind(settings.TLAs, vm.TLAVar, vm.TLACode)
	vm.ErrorFormatter = briefErrors{vm.ErrorFormatter}
	text, err := vm.EvaluateFile(name)
	var value any
	if err == nil {
		err = kjson.Unmarshal([]byte(text), &value)
	}
	if err != nil {
		return fmt.Errorf("%w; try 'jsonnet %s'", err, name)
	}
	items, isArray := value.([]any)
	if !isArray {
		return out.add(name, value)
	}
	for i, item := range items {
		if err := out.add(fmt.Sprintf("%s: item %d", name, i), item); err != nil {
			return err
		}
	}
	return nil
}

// briefErrors gives a place and a cause, where the library would quote the file and the whole stack.
type briefErrors struct{ jsonnet.ErrorFormatter }

func (briefErrors) Format(err error) string {
	if failure, ok := errors.AsType[jsonnet.RuntimeError](err); ok {
		for _, frame := range slices.Backward(failure.StackTrace) {
			if frame.Loc.IsSet() && frame.Loc.FileName != "" {
				return fmt.Sprintf("%s:%d: %s", frame.Loc.FileName, frame.Loc.Begin.Line, failure.Msg)
			}
		}
	}
	return strings.Join(strings.Fields(err.Error()), " ")
}

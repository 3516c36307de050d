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

// renderJsonnet evaluates a file, which gives an object or an array of them.
// A null, which is what an 'if' with no 'else' gives, stands for no object.
func renderJsonnet(t task, name string, files *files, out *collector) error {
	vm, imports := newJsonnetVM(t, files)
	value, err := evaluateJsonnet(vm, name)
	if err != nil {
		return fmt.Errorf("%s; try 'jsonnet %s'", maskJsonnetError(err, t.Directory.Jsonnet, imports), name)
	}
	if value == nil {
		return nil
	}

	items, isArray := value.([]any)
	if !isArray {
		return out.add(name, value)
	}
	for i, item := range items {
		if item == nil {
			continue
		}
		if err := out.add(fmt.Sprintf("%s: item %d", name, i), item); err != nil {
			return err
		}
	}
	return nil
}

func evaluateJsonnet(vm *jsonnet.VM, name string) (any, error) {
	text, err := vm.EvaluateFile(name)
	if err != nil {
		return nil, err
	}
	var value any
	err = kjson.Unmarshal([]byte(text), &value)
	return value, err
}

func newJsonnetVM(t task, files *files) (*jsonnet.VM, *importer) {
	settings := t.Directory.Jsonnet
	folders := []string{t.Path}
	for _, library := range settings.Libs {
		// The last library wins, as on jsonnet's command line.
		folders = slices.Insert(folders, 0, path.Join(".", library))
	}

	imports := &importer{files: files, folders: folders, contents: map[string]jsonnet.Contents{}}
	vm := jsonnet.MakeVM()
	vm.Importer(imports)
	vm.ErrorFormatter = briefErrors{ErrorFormatter: vm.ErrorFormatter}

	bind := func(variables []api.JsonnetVar, setText, setCode func(name, value string)) {
		for _, v := range variables {
			if v.Code {
				setCode(v.Name, files.expand(v.Value))
			} else {
				setText(v.Name, files.expand(v.Value))
			}
		}
	}
	bind(settings.ExtVars, vm.ExtVar, vm.ExtCode)
	bind(settings.TLAs, vm.TLAVar, vm.TLACode)
	return vm, imports
}

// importer finds a file beside the one that imports it, then in the libraries and the source's folder.
type importer struct {
	files   *files
	folders []string
	// contents is a cache, because Jsonnet requires the very same value each time that it asks for a file.
	contents map[string]jsonnet.Contents
}

func (i *importer) Import(from, name string) (jsonnet.Contents, string, error) {
	if path.IsAbs(name) {
		return jsonnet.Contents{}, "", fmt.Errorf("%s is outside the repository; import it by a relative path", name)
	}

	for _, folder := range append([]string{path.Dir(from)}, i.folders...) {
		candidate := path.Join(folder, name)
		if contents, known := i.contents[candidate]; known {
			return contents, candidate, nil
		}

		data, err := i.files.read(candidate)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return jsonnet.Contents{}, "", err
		}
		i.contents[candidate] = jsonnet.MakeContentsRaw(data)
		return i.contents[candidate], candidate, nil
	}

	const format = "%s is neither beside it nor in a library; check the path, and directory.jsonnet.libs"
	return jsonnet.Contents{}, "", fmt.Errorf(format, name)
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
	return oneLine(err.Error())
}

// oneLine replaces each run of white space in a library's message by one space.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

package render

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// build chooses the tool for a folder, and runs it.
func build(job Job, files *files) (Output, error) {
	if err := checkFolder(job.Path, files); err != nil {
		return Output{}, err
	}
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + job.App + ".yaml"} {
		if files.exists(path.Join(job.Path, name)) {
			return Output{}, fmt.Errorf("%s is not supported; move its settings into the Application", name)
		}
	}
	out := &collector{job: job}
	var err error
	switch {
	case job.Directory != spec.Directory{}:
		err = renderDirectory(job, files, out)
	case job.Kustomize.IsSet() || kustomizationIn(job.Path, files) != "":
		err = renderKustomize(job, files, out)
	case files.exists(path.Join(job.Path, "Chart.yaml")):
		err = errors.New("the folder is a Helm chart, which is not supported; commit the output of 'helm template'")
	default:
		err = renderDirectory(job, files, out)
	}
	if files.refusal != nil {
		return Output{}, files.refusal
	}
	return out.Output, err
}

func checkFolder(name string, files *files) error {
	_, mode, err := files.stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the path does not exist at this revision; check spec.source.path%s", nearestFolder(name, files))
	case err == nil && !mode.IsDir():
		return errors.New("the path is a file; set spec.source.path to its folder, and choose it with directory.include")
	}
	return err
}

// nearestFolder hints at the first step of a path that is wrong.
func nearestFolder(name string, files *files) string {
	for name != "." && !files.exists(path.Dir(name)) {
		name = path.Dir(name)
	}
	siblings, _ := files.list(path.Dir(name))
	var folders []string
	for sibling, mode := range siblings {
		if mode.IsDir() {
			folders = append(folders, sibling)
		}
	}
	slices.Sort(folders)
	if nearest, ok := suggest.Nearest(path.Base(name), folders); ok {
		return fmt.Sprintf(" (did you mean %q?)", path.Join(path.Dir(name), nearest))
	}
	return ""
}

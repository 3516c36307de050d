package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// task is the render of one source.
type task struct {
	Job
	Path string
	api.Tool
}

// build renders each source in turn.
func build(job Job, all *files) (Output, error) {
	if job.Set != nil {
		return buildSet(job.Set, all)
	}
	out := &collector{job: job, Output: Output{Plugins: map[int]string{}}}
	for i, src := range job.Sources {
		if src.Path == "" && src.Chart == "" {
			continue
		}
		first := len(out.Objects)
		if out.pending, out.opaque = nil, job.Opaque; job.Resolve {
			out.pending = &Pending{Source: i, Folder: src.Path}
		}
		if err := cmp.Or(buildSource(job, src, all.at(Place{Source: i}), out), all.refusal); err != nil {
			return Output{}, fmt.Errorf("render %s: %w", cmp.Or(src.Chart, src.Path), cmp.Or(all.refusal, err))
		}
		if p := out.pending; p != nil {
			p.First, p.End = first, len(out.Objects)
			out.Pending = append(out.Pending, *p)
		}
	}
	out.opaque = false
	err := errors.Join(out.addNamespace(), out.noteReplicas())
	return out.Output, err
}

// buildSource chooses the tool for a source, and runs it.
func buildSource(job Job, src Source, files *files, out *collector) (err error) {
	t := task{Job: job, Path: src.Path}
	if src.Chart != "" {
		t.Tool, err = argocd.DecodeTool("spec.source", []byte(src.Tool))
	} else if err = checkFolder(t.Path, files); err == nil {
		t.Tool, err = overridden(t, src.Tool, files)
	}
	if err != nil {
		return err
	}
	if untyped := src.Chart == "" && !api.IsSet(t.Directory) && !api.IsSet(t.Helm) && !api.IsSet(t.Kustomize); untyped || t.Plugin != nil {
		if done, err := renderByPlugin(t, files, out); done || err != nil {
			return err
		}
	}
	if t.Plugin != nil {
		if t.Tool, err = builtIn(t, files, out); err != nil {
			return err
		}
	}
	switch {
	case src.Chart != "":
		return renderPackagedChart(t, files, out)
	case api.IsSet(t.Directory):
	case api.IsSet(t.Helm):
		return renderChartFolder(t, files, out)
	case api.IsSet(t.Kustomize) || kustomizationIn(t.Path, files) != "":
		return renderKustomize(t, files, out)
	case files.exists(path.Join(t.Path, "Chart.yaml")):
		return renderChartFolder(t, files, out)
	}
	return renderDirectory(t, files, out)
}

// overridden lays the folder's .argocd-source files over a source's tool.
func overridden(t task, tool string, files *files) (api.Tool, error) {
	merged, last := []byte(tool), "spec.source"
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + t.App + ".yaml"} {
		name = path.Join(t.Path, name)
		data, err := files.read(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var patch []byte
		if err == nil {
			patch, err = yaml.YAMLToJSON(data)
		}
		if err == nil && string(patch) != "null" {
			merged, err = jsonpatch.MergePatch(merged, patch)
		}
		if last = name; err != nil {
			return api.Tool{}, cmp.Or(files.syntaxError(), fmt.Errorf("%s: %w; give it the keys of spec.source", name, err))
		}
	}
	return argocd.DecodeTool(last, merged)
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

package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// task is the render of one source.
type task struct {
	Job
	Path string
	api.Tool
}

// build renders each source of a job in turn.
func build(job Job, files *files) (Output, error) {
	if job.Set != nil {
		return buildSet(job.Set, files)
	}
	if job.Flux != nil {
		return buildFlux(job, files)
	}

	out := newCollector(job)
	for i, src := range job.Sources {
		if src.Path == "" && src.Chart == "" {
			// Such a source only supplies value files to the others.
			continue
		}
		out.beginSource(i, src)
		err := buildSource(job, src, files.at(Place{Source: i}), out)
		if err := cmp.Or(files.failure, err, files.checkPointers(out.Objects)); err != nil {
			return Output{}, fmt.Errorf("render %s: %w", cmp.Or(src.Chart, src.Path), err)
		}
		out.endSource()
	}

	err := errors.Join(out.addNamespace(), out.annotateCanaryTargets())
	return out.Output, err
}

// buildSource renders a source with an installed plugin if there is one for it, and otherwise with a built-in tool.
func buildSource(job Job, src Source, files *files, out *collector) error {
	src, isArtifact, err := mountIfArtifact(src, files)
	if err != nil {
		return err
	}
	tool, err := loadTool(job, src, files, out)
	if err != nil {
		return err
	}
	if isArtifact && tool.Plugin != nil {
		return errors.New("a plugin cannot render an OCI artifact; remove spec.source.plugin, or use git")
	}
	t := task{Job: job, Path: src.Path, Tool: tool}

	namesTool := src.Chart != "" || api.IsSet(t.Directory) || api.IsSet(t.Helm) || api.IsSet(t.Kustomize)
	if t.Plugin != nil || !namesTool && !isArtifact {
		handled, err := renderByPlugin(t, files, out)
		if handled || err != nil {
			return err
		}
	}
	if t.Plugin != nil {
		t.Tool, err = toolForVaultPlugin(t, files, out)
		if err != nil {
			return err
		}
	}

	switch {
	case src.Chart != "":
		return renderPackagedChart(t, files, out)
	case api.IsSet(t.Directory):
		return renderDirectory(t, files, out)
	case api.IsSet(t.Helm):
		return renderChartFolder(t, files, out)
	case api.IsSet(t.Kustomize) || kustomizationIn(t.Path, files) != "":
		return renderKustomize(t, files, out)
	case files.exists(path.Join(t.Path, chartFileName)):
		return renderChartFolder(t, files, out)
	default:
		return renderDirectory(t, files, out)
	}
}

// loadTool returns a source's tool settings, with the overrides of its folder's .argocd-source files.
func loadTool(job Job, src Source, files *files, out *collector) (api.Tool, error) {
	settings := []byte(src.Tool)
	tool, _, invalid := argocd.DecodeTool("spec.source", settings)
	if src.Chart != "" {
		return tool, invalid
	}
	if err := checkFolder(src.Path, files); err != nil {
		return api.Tool{}, err
	}

	warned := map[string]bool{}
	for _, base := range []string{".argocd-source.yaml", ".argocd-source-" + job.App + ".yaml"} {
		name := path.Join(src.Path, base)
		merged, err := applyOverrideFile(settings, name, files)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			err = fmt.Errorf("%s: %w; give it the keys of spec.source", name, err)
			return api.Tool{}, cmp.Or(files.syntaxError(), err)
		}
		settings = merged

		// Only the last result has to be valid, since a later file may mend an earlier one.
		var unknown api.Problems
		tool, unknown, invalid = argocd.DecodeTool(name, settings)
		for _, key := range unknown {
			if !warned[key.Field] {
				out.warn(model.RenderWarning, "ignored %s", key)
			}
			warned[key.Field] = true
		}
	}
	return tool, invalid
}

// applyOverrideFile applies a YAML file to JSON settings as a merge patch.
func applyOverrideFile(settings []byte, name string, files *files) ([]byte, error) {
	data, err := files.read(name)
	if err != nil {
		return nil, err
	}
	patch, err := yaml.YAMLToJSON(manifest.OnlyDocument(data))
	if err != nil {
		return nil, err
	}
	if string(patch) == "null" {
		return settings, nil
	}
	return jsonpatch.MergePatch(settings, patch)
}

func checkFolder(name string, files *files) error {
	_, mode, err := files.stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		const format = "the path does not exist at this revision; check spec.source.path%s"
		return fmt.Errorf(format, suggestFolder(name, files))
	case err != nil:
		return err
	case !mode.IsDir():
		return errors.New("the path is a file; " +
			"set spec.source.path to its folder, and choose it with directory.include")
	}
	return nil
}

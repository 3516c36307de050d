package edit

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// App describes an Application to write.
type App struct {
	Name, Repo, Revision, Namespace string
	// Path is a folder of a git repository. Chart takes its place for a chart repository or a registry.
	Path, Chart string
	// ValuesFile names a file of Helm values, which are copied into the Application. It may be empty.
	ValuesFile string
	// Recurse includes the folders under Path. Auto turns on automated sync with pruning and self-healing.
	Recurse, Auto bool
}

type applicationFile struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       struct {
		Project string `yaml:"project"`
		Source  struct {
			RepoURL        string            `yaml:"repoURL"`
			TargetRevision string            `yaml:"targetRevision"`
			Path           string            `yaml:"path,omitempty"`
			Chart          string            `yaml:"chart,omitempty"`
			Directory      map[string]bool   `yaml:"directory,omitempty"`
			Helm           map[string]string `yaml:"helm,omitempty"`
		} `yaml:"source"`
		Destination map[string]string `yaml:"destination"`
		SyncPolicy  struct {
			Automated   map[string]bool `yaml:"automated,omitempty"`
			SyncOptions []string        `yaml:"syncOptions,omitempty"`
		} `yaml:"syncPolicy,omitempty"`
	} `yaml:"spec"`
}

// AddApp writes an Application, and returns its file.
func AddApp(dir string, a App) (string, error) {
	if err := api.CheckName(a.Name); err != nil {
		return "", err
	}
	repo, err := Repo{URL: a.Repo, Helm: a.Chart != ""}.parseURL()
	if err != nil {
		return "", fmt.Errorf("--repo: %w", err)
	}
	values, err := readValues(a.ValuesFile)
	if err != nil {
		return "", fmt.Errorf("--values: %w", err)
	}

	if existing := config.Load(dir).App(a.Name); existing != nil {
		const format = "%s is already defined at %s:%d; edit it there, or run 'reckon app remove %[1]s' first"
		return "", fmt.Errorf(format, a.Name, existing.File, existing.Line)
	}
	file := filepath.Join(config.Folder(dir), a.Name+".yaml")
	if _, err := os.Lstat(file); err == nil {
		return "", fmt.Errorf("%s already exists; move it, or choose another name", file)
	}
	mode := fs.FileMode(0o644)
	if values != "" {
		// A chart's values often hold a password.
		mode = 0o600
	}
	return file, writeDocument(file, a.document(repo, values), mode)
}

// readValues returns the text of a file of Helm values, or "" for no file.
func readValues(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	text, err := manifest.Text(data)
	if err != nil {
		return "", fmt.Errorf("%s:%w", file, err)
	}
	var values map[string]yaml.Node
	if err := yaml.Unmarshal(text, &values); err != nil {
		return "", fmt.Errorf("%s is not a YAML map of values: %w", file, err)
	}
	return string(text), nil
}

func (a App) document(repo api.RepoURL, values string) applicationFile {
	doc := applicationFile{APIVersion: "argoproj.io/v1alpha1", Kind: "Application", Metadata: metadata{Name: a.Name}}
	s := &doc.Spec
	s.Project = "default"
	s.Source.RepoURL = repo.Address()
	s.Source.TargetRevision = a.Revision
	s.Source.Path, s.Source.Chart = a.Path, a.Chart
	s.Destination = map[string]string{"server": api.DefaultServer, "namespace": a.Namespace}

	if a.Recurse {
		s.Source.Directory = map[string]bool{"recurse": true}
	}
	if values != "" {
		s.Source.Helm = map[string]string{"values": values}
	}
	if a.Auto {
		s.SyncPolicy.Automated = map[string]bool{"prune": true, "selfHeal": true}
	}
	if a.Namespace != "default" {
		s.SyncPolicy.SyncOptions = []string{"CreateNamespace=true"}
	}
	return doc
}

// RemoveApp removes the file that defines an application or a set, and returns the file's name. It returns "" if no
// file defines it.
func RemoveApp(dir, name string) (string, error) {
	objects := config.Load(dir)
	file, line := findDefinition(objects, name)
	if file == "" {
		return "", nil
	}

	count, err := config.Count(file, objects.Good[file])
	if err != nil {
		return "", err
	}
	if count > 1 {
		const format = "%s defines other objects too, so nothing was removed; " +
			"take the definition of %s, at line %d, out of it by hand, and then run this command again"
		return "", fmt.Errorf(format, file, name, line)
	}

	if err := os.Remove(file); err != nil {
		return "", err
	}
	return file, durable.SyncDir(filepath.Dir(file))
}

func findDefinition(objects *config.Objects, name string) (file string, line int) {
	if app := objects.App(name); app != nil {
		return app.File, app.Line
	}
	if set := objects.Set(name); set != nil {
		return set.File, set.Line
	}
	return "", 0
}

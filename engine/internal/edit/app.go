package edit

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// App describes an Application to write.
type App struct {
	Name, Repo, Path, Revision, Namespace string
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
			RepoURL        string          `yaml:"repoURL"`
			TargetRevision string          `yaml:"targetRevision"`
			Path           string          `yaml:"path"`
			Directory      map[string]bool `yaml:"directory,omitempty"`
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
	repo, err := parseRepo(a.Repo)
	if err != nil {
		return "", fmt.Errorf("--repo: %w", err)
	}

	if existing := config.Load(dir, nil).App(a.Name); existing != nil {
		const format = "%s is already defined at %s:%d; edit it there, or run 'reckon app remove %[1]s' first"
		return "", fmt.Errorf(format, a.Name, existing.File, existing.Line)
	}
	file := filepath.Join(config.Folder(dir), a.Name+".yaml")
	if _, err := os.Lstat(file); err == nil {
		return "", fmt.Errorf("%s already exists; move it, or choose another name", file)
	}
	return file, writeDocument(file, a.document(repo), 0o644)
}

func (a App) document(repo api.RepoURL) applicationFile {
	doc := applicationFile{APIVersion: "argoproj.io/v1alpha1", Kind: "Application", Metadata: metadata{Name: a.Name}}
	s := &doc.Spec
	s.Project = "default"
	s.Source.RepoURL = repo.Address()
	s.Source.TargetRevision = a.Revision
	s.Source.Path = a.Path
	s.Destination = map[string]string{"server": api.DefaultServer, "namespace": a.Namespace}

	if a.Recurse {
		s.Source.Directory = map[string]bool{"recurse": true}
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
	objects := config.Load(dir, nil)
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

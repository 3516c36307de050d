// Package edit writes and removes files in conf.d on an operator's behalf. What
// it writes is what a person would, and may be edited by hand afterwards.
package edit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// App describes an Application to write.
type App struct {
	Name, Repo, Path, Revision, Namespace string
	Recurse, Auto                         bool
}

type metadata struct {
	Name   string            `yaml:"name"`
	Labels map[string]string `yaml:"labels,omitempty"`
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
	file := filepath.Join(config.Folder(dir), a.Name+".yaml")
	if existing := config.Load(dir, nil).App(a.Name); existing != nil {
		return "", fmt.Errorf("%s is already defined at %s:%d; edit it there, or run 'reckon app remove %[1]s' first", a.Name, existing.File, existing.Line)
	}
	if _, err := os.Lstat(file); err == nil {
		return "", fmt.Errorf("%s already exists; move it, or choose another name", file)
	}
	return file, write(file, a.document(repo), 0o644)
}

func (a App) document(repo api.RepoURL) applicationFile {
	doc := applicationFile{APIVersion: "argoproj.io/v1alpha1", Kind: "Application", Metadata: metadata{Name: a.Name}}
	s := &doc.Spec
	s.Project, s.Source.RepoURL, s.Source.TargetRevision, s.Source.Path = "default", repo.String(), a.Revision, a.Path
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

// parseRepo reads an address from the command line, where a path may be relative.
func parseRepo(text string) (api.RepoURL, error) {
	if _, err := os.Stat(text); err == nil || strings.HasPrefix(text, ".") {
		if absolute, err := filepath.Abs(text); err == nil {
			text = absolute
		}
	}
	repo, err := api.ParseRepoURL(text)
	if err == nil && repo.HasCredentials() {
		err = fmt.Errorf("the address holds credentials; leave them out, and give them with 'reckon repo add %s --username NAME --token-file FILE'", repo)
	}
	return repo, err
}

// write stores a document, unless the loader would find fault with it.
func write[T applicationFile | secretFile](file string, doc T, mode fs.FileMode) error {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(doc), encoder.Close()); err != nil {
		return err
	}
	for _, problem := range config.Check(file, text.Bytes()).Problems.Of(api.Error) {
		return fmt.Errorf("%s: %s", problem.Field, problem.Message)
	}
	err := os.MkdirAll(filepath.Dir(file), 0o755)
	if err == nil {
		err = durable.WriteFile(file, text.Bytes(), mode)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; use sudo, or choose another folder with --config", err)
	}
	return err
}

// RemoveApp removes the file that defines an application, and returns its name.
// That is empty if no file defines it.
func RemoveApp(dir, name string) (string, error) {
	objects := config.Load(dir, nil)
	a := objects.App(name)
	if set := objects.Set(name); a == nil && set != nil {
		a = &api.App{File: set.File, Line: set.Line}
	} else if a == nil {
		return "", nil
	}
	count, err := config.Count(a.File, objects.Good[a.File])
	if err != nil {
		return "", err
	}
	if count > 1 {
		return "", fmt.Errorf("%s defines other objects too; take out the document at line %d by hand, "+
			"and then, to delete the application's objects, run 'reckon app remove %s --cascade'", a.File, a.Line, name)
	}
	if err := os.Remove(a.File); err != nil {
		return "", err
	}
	return a.File, durable.SyncDir(filepath.Dir(a.File))
}

// Package edit writes and removes files in conf.d for an operator. The files look like those that a person would
// write, and may be edited by hand afterwards.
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

type metadata struct {
	Name   string            `yaml:"name"`
	Labels map[string]string `yaml:"labels,omitempty"`
}

// parseRepo reads a repository's address from the command line, where it may be a relative path.
func parseRepo(text string) (api.RepoURL, error) {
	if _, err := os.Stat(text); err == nil || strings.HasPrefix(text, ".") {
		if text, err = filepath.Abs(text); err != nil {
			return api.RepoURL{}, err
		}
	}

	repo, err := api.ParseRepoURL(text)
	if err != nil {
		return api.RepoURL{}, err
	}
	if repo.HasCredentials() {
		return api.RepoURL{}, fmt.Errorf("the address holds credentials; leave them out, "+
			"and give them with 'reckon repo add %s --username NAME --token-file FILE'", repo)
	}
	return repo, nil
}

// writeDocument writes a document as YAML, unless loading it would give an error.
func writeDocument(file string, doc any, mode fs.FileMode) error {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(doc), encoder.Close()); err != nil {
		return err
	}
	if problems := config.Check(file, text.Bytes()).Problems.Of(api.Error); len(problems) > 0 {
		return fmt.Errorf("%s: %s", problems[0].Field, problems[0].Message)
	}

	err := writeFile(file, text.Bytes(), mode)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; use sudo, or choose another folder with --config", err)
	}
	return err
}

// writeFile creates the file's folder if that is missing.
func writeFile(file string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(file, data, mode)
}

package inputs

import (
	"errors"
	"path"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
)

// Unseal decrypts a SOPS file, and lists the secret values in it.
func (s *Set) Unseal(name string, data []byte) (plain []byte, values []string, err error) {
	if s.Packing {
		blank, err := sops.Blank(name, data)
		return blank.Data, nil, err
	}
	file, err := resolve.Unseal(s.Settings.Secrets, name, data)
	// The key may yet come.
	s.Unreachable = s.Unreachable || err != nil
	return file.Data, file.Values, err
}

// ResolveSecrets replaces the placeholders of a render.
func (s *Set) ResolveSecrets(
	resolver *resolve.Resolver, project *api.Project, objects [][]byte, pending []render.Pending,
) ([][]byte, error) {
	return render.Resolve(objects, pending, func(p render.Pending) avp.Read {
		return resolver.Reader(s.ctx, resolve.Request{
			Settings: s.Settings, Project: project, Env: p.Env,
			ReadFile: func(name string) ([]byte, error) { return s.readBeside(p, name) },
		})
	})
}

// readBeside reads a file that a placeholder names, relative to its source's folder.
func (s *Set) readBeside(p render.Pending, name string) ([]byte, error) {
	if p.Folder == "" || path.IsAbs(name) {
		return nil, errors.New("it is outside the repository")
	}
	tree, err := s.Tree(render.Place{Source: p.Source})
	if err != nil {
		return nil, err
	}
	return render.ReadFile(tree, path.Join(p.Folder, name))
}

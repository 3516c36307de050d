package inputs

import (
	"errors"
	"fmt"
	"path"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
	"github.com/reckon-cd/reckon/store/model"
)

// Unseal decrypts a SOPS file, and lists the secret values in it.
func (s *Set) Unseal(name string, data []byte) (plain []byte, values []string, err error) {
	return s.unseal(name, data, s.Settings.Secrets, sops.Decrypt)
}

// UnsealEdited is Unseal with no check of the MAC. If the node's keys do not fit, it tries those in a Secret.
func (s *Set) UnsealEdited(
	name string, data []byte, keys model.ResourceKey,
) (plain []byte, values []string, err error) {
	settings, wasUnreachable := s.Settings.Secrets, s.Unreachable
	plain, values, err = s.unseal(name, data, settings, sops.DecryptEdited)
	if err == nil || keys.Name == "" || s.Packing {
		return plain, values, err
	}

	secret, readErr := s.ReadValues(s.ctx, keys)
	if readErr != nil {
		return nil, nil, fmt.Errorf("%s: read the %s: %w", name, keys, readErr)
	}
	if settings.AgeKeys = api.AgeKeysIn(secret.Data); len(settings.AgeKeys) == 0 {
		return nil, nil, fmt.Errorf("%w, or create the %s with a key named *.agekey", err, keys)
	}
	s.Unreachable = wasUnreachable
	return s.unseal(name, data, settings, sops.DecryptEdited)
}

func (s *Set) unseal(
	name string, data []byte, settings api.Secrets, decrypt sops.Decrypter,
) (plain []byte, values []string, err error) {
	if s.Packing {
		blank, err := sops.Blank(name, data)
		return blank.Data, nil, err
	}
	file, err := resolve.Unseal(settings, name, data, decrypt)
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

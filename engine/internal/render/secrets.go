package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
)

// unsealSeparator divides the file's name from its content in an opUnseal question.
const unsealSeparator = "\x00"

// Pending is a source whose objects may hold placeholders. It is stored as JSON under its field names.
type Pending struct {
	Source int
	Folder string
	Env    map[string]string
	// The source's objects are Output.Objects[First:End].
	First, End int
}

// Resolve returns a render's objects with their placeholders replaced.
// readerFor returns the function that reads one source's secrets.
func Resolve(objects [][]byte, pending []Pending, readerFor func(Pending) avp.Read) ([][]byte, error) {
	objects = slices.Clone(objects)
	for _, p := range pending {
		read := readerFor(p)
		err := rewriteObjects(objects[p.First:p.End], func(o *manifest.Object) error { return resolveObject(o, read) })
		if err != nil {
			return nil, fmt.Errorf("resolve secrets: %w", err)
		}
	}
	return objects, nil
}

func resolveObject(o *manifest.Object, read avp.Read) error {
	if err := avp.Replace(o, read); err != nil {
		return err
	}
	if !manifest.IsSecret(o) {
		return nil
	}
	if err := foldSecret(o.Object); err != nil {
		return fmt.Errorf("%s %s: %w, or give its placeholder '| base64encode'", o.GetKind(), o.GetName(), err)
	}
	return nil
}

// readDecrypted reads a file, and decrypts it if SOPS has encrypted it.
func (f *files) readDecrypted(name string) ([]byte, error) {
	data, err := f.read(name)
	if err != nil || !sops.Encrypted(data) {
		return data, err
	}

	// The content is sent along, because the daemon cannot read a file inside a chart's archive.
	daemon := cmp.Or(f.outer, f)
	a, err := daemon.get(opUnseal, name+unsealSeparator+string(data))
	return a.Data, err
}

// secretValues gathers what an error about these files must not quote.
func (f *files) secretValues(job Job) []string {
	values := slices.Clone(f.secretInputs)
	for q, a := range f.answers {
		if q.Op == opRead && !isTemplate(q.Path, a.Data) {
			values = append(values, secrets.Sniff(q.Path, string(a.Data))...)
		}
	}

	for _, spellings := range f.unreadPaths {
		values = append(values, spellings...)
	}

	if job.Flux != nil && job.Flux.Kustomization != nil {
		for _, patch := range job.Flux.Kustomization.Patches {
			values = append(values, secrets.Sniff("kustomization", patch.Patch)...)
		}
	}
	for _, src := range job.Sources {
		tool, _, _ := argocd.DecodeTool("", []byte(src.Tool)) // Settings that do not decode never reach a tool.
		for _, patch := range tool.Kustomize.Patches {
			values = append(values, secrets.Sniff("kustomization", patch.Patch)...)
		}
	}
	return values
}

// isTemplate reports whether a file is code, whose every word Sniff would take for a value.
// A manifest outside a chart's templates is not, even if one of its values has braces.
func isTemplate(name string, data []byte) bool {
	isManifest := bytes.Contains(data, []byte("apiVersion")) && !strings.Contains(name, "templates/")
	return bytes.Contains(data, []byte("{{")) && !isManifest || strings.HasSuffix(name, "sonnet")
}

// concealSecrets marks the fields of the objects that hold one of the decrypted values.
func concealSecrets(objects [][]byte, values []string) error {
	if len(values) == 0 {
		return nil
	}
	return rewriteObjects(objects, func(o *manifest.Object) error {
		secrets.ConcealValues(o, values)
		return nil
	})
}

// redactError keeps the decrypted values out of an error's message.
func redactError(err error, values []string) error {
	if len(values) == 0 {
		return err
	}
	return errors.New(secrets.Redact(err.Error(), values))
}

package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
)

// Pending is a source whose objects may hold placeholders.
type Pending struct {
	Source int
	Folder string
	Env    map[string]string
	// First and End bound its objects in the render.
	First, End int
}

// readPlain is read for a file that SOPS may have encrypted.
func (f *files) readPlain(name string) ([]byte, error) {
	data, err := f.read(name)
	if err != nil || !sops.Encrypted(data) {
		return data, err
	}
	// It is sent along, since it may be out of a chart's archive.
	a, err := f.host().get(opUnseal, name+"\x00"+string(data))
	return a.Data, err
}

func rewriteObjects(objects [][]byte, change func(*manifest.Object) error) error {
	for i, data := range objects {
		o := &manifest.Object{}
		err := kjson.Unmarshal(data, &o.Object)
		if err == nil {
			err = change(o)
		}
		if err == nil {
			objects[i], err = json.Marshal(o.Object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// conceal notes on a render's objects where decrypted values have landed, and keeps those out of its messages.
func conceal(output Output, failure error, values []string) (Output, error) {
	if len(values) == 0 {
		return output, failure
	} else if failure != nil {
		return output, errors.New(secrets.Redact(failure.Error(), values))
	}
	return output, rewriteObjects(output.Objects, func(o *manifest.Object) error {
		secrets.ConcealValues(o, values)
		return nil
	})
}

// Resolve returns a render's objects with their placeholders replaced. reader gives what reads one source's secrets.
func Resolve(objects [][]byte, pending []Pending, reader func(Pending) avp.Read) ([][]byte, error) {
	objects = slices.Clone(objects)
	for _, p := range pending {
		read := reader(p)
		err := rewriteObjects(objects[p.First:p.End], func(o *manifest.Object) error {
			if err := avp.Replace(o, read); err != nil || !manifest.IsSecret(o) {
				return err
			}
			if err := foldSecret(o.Object); err != nil {
				return fmt.Errorf("%s %s: %w, or give its placeholder '| base64encode'", o.GetKind(), o.GetName(), err)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("resolve secrets: %w", err)
		}
	}
	return objects, nil
}

// ReadFile reads a path of a tree, and follows the links that stay inside it.
func ReadFile(tree Tree, name string) ([]byte, error) {
	a, err := walker{tree, func(Op, string) {}}.answer(question{Op: opRead, Path: name})
	return a.Data, err
}

package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// FluxHost is implemented by Inputs that can answer what only the render of a Flux object asks.
type FluxHost interface {
	// Values returns the data of a ConfigMap or a Secret, or with a key only that entry.
	Values(object model.ResourceKey, key string) (Values, error)
	// UnsealEdited is Host.Unseal with no check of the MAC. It also tries the keys in a Secret, unless that is zero.
	UnsealEdited(name string, data []byte, keys model.ResourceKey) (plain []byte, secrets []string, err error)
}

// Values is the answer to a question about a ConfigMap or a Secret.
type Values struct {
	api.Values
	// Sum changes with the answer, and gives nothing of it away.
	Sum string
	// Unknown is set in making a bundle, if only the node can tell whether the object exists.
	Unknown bool
}

// valuesQuestion is the argument of opValues. Its JSON form is stored in cache keys.
type valuesQuestion struct {
	Object model.ResourceKey
	Key    string
}

// unsealQuestion is the argument of opUnsealEdited.
type unsealQuestion struct {
	Name string
	Data []byte
	Keys model.ResourceKey
}

var errNoFluxHost = errors.New("this render can neither read ConfigMaps nor decrypt files")

// readValues asks the daemon for a ConfigMap or a Secret. It is an error if one that is needed does not exist.
func (f *files) readValues(ref api.ValuesRef) (Values, error) {
	encoded, _ := json.Marshal(valuesQuestion{Object: ref.Object, Key: ref.Key}) // It holds only text.
	a, err := f.get(opValues, string(encoded))
	switch {
	case err != nil || a.Values.Found || a.Values.Unknown || ref.Optional:
		return a.Values, err
	case ref.Key != "":
		const format = "the %s does not exist, or has no key %s; create it, or set 'optional: true'"
		return Values{}, fmt.Errorf(format, ref.Object, ref.Key)
	}
	return Values{}, fmt.Errorf("the %s does not exist; create it, or set 'optional: true'", ref.Object)
}

// unsealEdited has the daemon decrypt a text. The answer's Secrets are the values that were encrypted.
func (f *files) unsealEdited(q unsealQuestion) (answer, error) {
	encoded, _ := json.Marshal(q) // It holds only plain values.
	return f.get(opUnsealEdited, string(encoded))
}

func askValues(inputs Inputs, encoded string) (Values, error) {
	var q valuesQuestion
	host, isHost := inputs.(FluxHost)
	if !isHost {
		return Values{}, errNoFluxHost
	}
	if err := json.Unmarshal([]byte(encoded), &q); err != nil {
		return Values{}, err
	}
	values, err := host.Values(q.Object, q.Key)
	if err != nil {
		return Values{}, fmt.Errorf("read the %s: %w", q.Object, err)
	}
	return values, nil
}

// valuesSum digests the answer to opValues. While the cluster is away the recorded answer stands, so that an outage
// causes no render.
func (in Input) valuesSum(inputs Inputs) string {
	values, err := askValues(inputs, in.Path)
	switch {
	case errors.Is(err, api.ErrNoAnswer):
		return in.Sum
	case err != nil:
		return err.Error()
	case !values.Found:
		return absentSum
	}
	return values.Sum
}

// NoteLosses records in a key the ConfigMaps and Secrets that an earlier render found, and this one has not.
// That the cluster has lost an optional one is no change of the source, and so must not take anything away.
func (k *CacheKey) NoteLosses(earlier CacheKey) {
	k.Lost = nil
	for _, was := range earlier.Inputs {
		sum := cmp.Or(earlier.Lost[was.Path], was.Sum)
		was.Sum = absentSum
		if was.Op != opValues || sum == absentSum || !slices.Contains(k.Inputs, was) {
			continue
		}
		if k.Lost == nil {
			k.Lost = map[string]string{}
		}
		k.Lost[was.Path] = sum
	}
}

// askFluxHost answers opValues and opUnsealEdited. The worker marks the fields that come to hold the secret values.
func (r *recorder) askFluxHost(q question) (answer, error) {
	if q.Op == opValues {
		r.record(q)
		values, err := askValues(r.inputs, q.Path)
		for key, value := range values.Data {
			if values.IsSecret[key] {
				r.unquotable = append(r.unquotable, value)
			}
		}
		return answer{Values: values}, err
	}

	host, isHost := r.inputs.(FluxHost)
	if !isHost {
		return answer{}, errNoFluxHost
	}
	var asked unsealQuestion
	if err := json.Unmarshal([]byte(q.Path), &asked); err != nil {
		return answer{}, err
	}
	// Decrypting is not recorded, because reading the encrypted file was.
	plain, values, err := host.UnsealEdited(asked.Name, asked.Data, asked.Keys)
	r.unquotable = append(r.unquotable, values...)
	return answer{Data: plain, Secrets: values}, err
}

package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

var variableName = regexp.MustCompile(`^[_A-Za-z][_A-Za-z0-9]*$`)

// variables are those of a Kustomization's postBuild.
type variables struct {
	values map[string]string
	// secret holds the names of those that come from Secrets.
	secret map[string]bool
	// incomplete is set in making a bundle, if the node will have more of them.
	incomplete bool
	strict     bool
}

// substitute replaces the variables in each object. As in Flux, it works on an object's text in YAML.
func (r fluxRender) substitute(k *api.FluxKustomization, objects []*manifest.Object) error {
	v, err := r.readVariables(k, objects)
	if err != nil {
		return fmt.Errorf("postBuild: %w", err)
	}
	if len(v.values) == 0 && !v.incomplete && !k.AlwaysSubstitute {
		return nil
	}

	for _, o := range objects {
		written := describe(o)
		if err := v.replaceIn(o); err != nil {
			return fmt.Errorf("substitute in %s: %w", written, err)
		}
		if v.hasSecretIn(written) {
			const format = "the name of %s has a secret variable in it, and a name cannot be masked; " +
				"if the value must stay secret, rename the object"
			r.out.warn(model.RenderWarning, format, written)
		}
	}
	return nil
}

// hasSecretIn reports whether a text uses a secret variable.
func (v variables) hasSecretIn(text string) (found bool) {
	// A text that is not well formed has failed with its object.
	_, _ = envsubst.Eval(text, func(name string) (string, bool) {
		found = found || v.secret[name]
		return "", true
	})
	return found
}

// readVariables prefers a ConfigMap or a Secret of the same build to the cluster's, which is that of the last commit.
// Flux would read such an object once it has been substituted and applied, so it is substituted here first.
func (r fluxRender) readVariables(k *api.FluxKustomization, built []*manifest.Object) (variables, error) {
	// maxRounds is how deeply the values of such objects may refer to each other.
	const maxRounds = 5
	sources := make([]Values, len(k.SubstituteFrom))
	own := map[int]*manifest.Object{}
	for i, ref := range k.SubstituteFrom {
		var o *manifest.Object
		var err error
		if sources[i], o, err = r.findVariables(ref, built); err != nil {
			return variables{}, err
		}
		if o != nil {
			own[i] = o
		}
	}

	for range maxRounds {
		v, err := r.mergeVariables(k, sources)
		if err != nil {
			return v, err
		}
		settled := true
		for i, o := range own {
			substituted := o.DeepCopy()
			if err := v.replaceIn(substituted); err != nil {
				return v, fmt.Errorf("substitute in %s: %w", describe(o), err)
			}
			values := secrets.DataOf(substituted)
			settled = settled && reflect.DeepEqual(values, sources[i].Values)
			sources[i].Values = values
		}
		if settled {
			return v, nil
		}
	}
	return variables{}, errors.New("the variables of substituteFrom refer to each other in a loop; remove it")
}

// findVariables returns the data of a ConfigMap or a Secret, and the object itself if it is taken from the build.
func (r fluxRender) findVariables(ref api.ValuesRef, built []*manifest.Object) (Values, *manifest.Object, error) {
	i := slices.IndexFunc(built, func(o *manifest.Object) bool {
		return o.GetAPIVersion() == "v1" && describe(o) == ref.Object.String()
	})
	if i < 0 || manifest.HandsOffMark(built[i]) != "" {
		live, err := r.inputs.readValues(ref)
		return live, nil, err
	}
	if manifest.FluxCreateOnly.On(built[i]) {
		// Git has only its first content.
		ref.Optional = true
		if live, err := r.inputs.readValues(ref); err != nil || live.Found {
			return live, nil, err
		}
	}
	return Values{Values: secrets.DataOf(built[i])}, built[i], nil
}

// mergeVariables lays the data of substituteFrom, and then the inline variables, over each other.
func (r fluxRender) mergeVariables(k *api.FluxKustomization, sources []Values) (variables, error) {
	v := variables{values: map[string]string{}, secret: map[string]bool{}, strict: r.Strict}
	for i, from := range sources {
		v.incomplete = v.incomplete || from.Unknown
		if err := v.add(from.Values); err != nil {
			return v, fmt.Errorf("the %s: %w", k.SubstituteFrom[i].Object, err)
		}
	}
	return v, v.add(api.Values{Data: k.Substitute})
}

func (v variables) add(from api.Values) error {
	for _, name := range slices.Sorted(maps.Keys(from.Data)) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("%q cannot name a variable; use letters, digits and '_', and no digit first", name)
		}
		v.values[name] = strings.ReplaceAll(from.Data[name], "\n", "")
		v.secret[name] = from.IsSecret[name]
	}
	return nil
}

// replaceIn substitutes in one object, and marks the fields that a secret variable has gone into.
func (v variables) replaceIn(o *manifest.Object) error {
	if manifest.SkipsSubstitution(o) {
		return nil
	}
	text, err := yaml.Marshal(o.Object)
	if err != nil || !bytes.Contains(text, []byte("$")) {
		return err
	}
	replaced, usedSecrets, err := v.expand(string(text))
	if err != nil {
		return err
	}
	*o = *replaced
	if len(usedSecrets) == 0 {
		return nil
	}

	// A second run with other secrets finds those fields, whatever a form such as ${name^^} has made of a value.
	other := v
	other.values = maps.Clone(v.values)
	for _, name := range usedSecrets {
		other.values[name] = differentWord(v.values[name])
	}
	reference, _, err := other.expand(string(text))
	if err != nil {
		// The secret is a piece of YAML, so there is no telling where it has gone.
		secrets.Conceal(o, secrets.Everything)
		return nil //nolint:nilerr // The substitution itself has succeeded.
	}
	secrets.Conceal(o, secrets.DifferingFields(o, reference)...)
	return nil
}

// differentWord returns a plain word that differs from a value at each position and in its length.
func differentWord(value string) string {
	word := []byte(strings.Repeat("x", len(value)+1))
	for i := range len(value) {
		if value[i] == 'x' || value[i] == 'X' {
			word[i] = 'q'
		}
	}
	return string(word)
}

// expand replaces the variables in an object's text, and parses the result.
func (v variables) expand(text string) (o *manifest.Object, usedSecrets []string, err error) {
	template, err := envsubst.Parse(text)
	if err != nil {
		return nil, nil, fmt.Errorf("a ${...} is not well formed (%w); %s", err, keepDollarRemedy)
	}

	// kept holds the variables that only the node can fill in.
	kept := map[string]bool{}
	var last string
	lookUp := func(name string) (string, bool) {
		last = name
		if v.secret[name] {
			usedSecrets = append(usedSecrets, name)
		}
		if kept[name] {
			return "${" + name + "}", true
		}
		value, isSet := v.values[name]
		return value, isSet || !v.strict && !v.incomplete
	}
	// The template stops at the first variable that it needs, and that is not set.
	expanded, err := template.Execute(lookUp)
	for err != nil && v.incomplete && !kept[last] {
		kept[last] = true
		expanded, err = template.Execute(lookUp)
	}
	if err != nil {
		const format = "the variable %s is not set; set it, give it a default as in ${%[1]s:=value}, or %s. " +
			"To leave such a variable empty as Flux before 2.9 does, set flux.strictSubstitution to false"
		return nil, nil, fmt.Errorf(format, last, keepDollarRemedy)
	}

	o = &manifest.Object{}
	data, err := yaml.YAMLToJSON([]byte(expanded))
	if err != nil || kjson.Unmarshal(data, &o.Object) != nil || !isObject(o.Object) || checkMetadataMaps(o) != nil {
		// The parser's own message may quote a secret.
		return nil, nil, errors.New("the result is not valid YAML; look for a value with a colon, a quote or a bracket")
	}
	return o, usedSecrets, nil
}

const keepDollarRemedy = "write $${...} to keep it, or give the object the annotation '" +
	manifest.FluxPrefix + "substitute: disabled'"

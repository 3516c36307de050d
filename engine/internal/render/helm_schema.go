package render

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/reckon-cd/reckon/store/model"
)

// validateValues checks a chart's values, and its dependencies', against their schemas.
func validateValues(c *chart.Chart, values any, out *collector) error {
	table, _ := values.(map[string]any)
	if top, ok := values.(common.Values); ok {
		table = top
	}

	if len(c.Schema) > 0 {
		if err := validateAgainstSchema(c, table, out); err != nil {
			return err
		}
	}
	for _, dependency := range c.Dependencies() {
		own := table[dependency.Name()]
		if own == nil {
			continue
		}
		if err := validateValues(dependency, own, out); err != nil {
			return err
		}
	}
	return nil
}

func validateAgainstSchema(c *chart.Chart, values map[string]any, out *collector) error {
	external := &permissiveLoader{}
	schema, err := compileSchema(c.Schema, external)
	if external.used {
		const format = "the values schema of %s refers to another, which reckon does not fetch; " +
			"those values are not checked"
		out.warn(model.RenderWarning, format, c.Name())
	}
	switch {
	case err != nil && external.used:
		// A reference to a part of the other schema cannot be resolved. The warning covers that.
		return nil
	case err != nil:
		const format = "%s/values.schema.json: %w; correct it, or set helm.skipSchemaValidation"
		return fmt.Errorf(format, c.ChartFullPath(), err)
	}

	failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values))
	if !failed {
		return nil
	}
	messages := violations(failure)
	slices.Sort(messages)
	const format = "its values do not fit %s/values.schema.json: %s; correct them, or set helm.skipSchemaValidation"
	return fmt.Errorf(format, c.ChartFullPath(), strings.Join(slices.Compact(messages), ", "))
}

func compileSchema(data []byte, loader jsonschema.URLLoader) (*jsonschema.Schema, error) {
	const name = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}

	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(loader)
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
}

// keywordsWithoutValue are those for which the library's message is known to say nothing of what a value holds.
var keywordsWithoutValue = []string{
	"type", "enum", "const", "required", "dependency", "dependentRequired", "additionalProperties",
	"minItems", "maxItems", "minProperties", "maxProperties",
}

// violations describes each mistake without the value, which may be a secret.
func violations(failure *jsonschema.ValidationError) []string {
	var messages []string
	for _, cause := range failure.Causes {
		messages = append(messages, violations(cause)...)
	}
	if len(messages) > 0 {
		return messages
	}

	keywords := failure.ErrorKind.KeywordPath()
	if len(keywords) > 0 && !slices.Contains(keywordsWithoutValue, keywords[0]) {
		location := strings.Join(failure.InstanceLocation, "/")
		return []string{fmt.Sprintf("at '/%s': does not fit its %s", location, keywords[0])}
	}
	return []string{failure.Error()}
}

// permissiveLoader answers every reference to another schema with one that allows anything.
type permissiveLoader struct{ used bool }

func (l *permissiveLoader) Load(string) (any, error) {
	l.used = true
	return true, nil
}
